{{- with .Values.policyReaders.groups }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-admit-policy-reader
  {{- include "kube-admit.placement" $ | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: {{ list "kube-admit-policy" "kube-admit-last-good-policy" $.Values.existingPolicyConfigMap | compact | toJson }}, verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-admit-policy-reader
  {{- include "kube-admit.placement" $ | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kube-admit-policy-reader}
subjects:
  {{- range . }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ toJson . }}}
  {{- end }}
{{- end }}
