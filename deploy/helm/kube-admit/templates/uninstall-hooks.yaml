{{- /*
Helm deletes the Service before the garbage collector removes the webhooks, and pods would be refused in between.
So these hooks do what `kube-admit unregister` does, first and with no pod: pause, delete both configurations, and
lift the pause once nothing is left. Helm deletes an object of a hook's name before it makes the hook, and again after.

Only Helm talking to a cluster can look a namespace up. `helm template` must not print these, or applying its output
would switch kube-admit off.
*/}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: kube-admit-paused
  namespace: {{ .Release.Namespace }}
  annotations: {helm.sh/hook: pre-delete, helm.sh/hook-weight: "0"}
data:
  note: kube-admit is being uninstalled. If that failed, `kube-admit register` removes this.
{{- range $index, $kind := list "ValidatingWebhookConfiguration" "MutatingWebhookConfiguration" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: kube-admit
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: {{ add1 $index | quote }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: kube-admit-paused
  namespace: {{ .Release.Namespace }}
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
