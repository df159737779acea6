{{- if eq .Values.existingPolicyConfigMap "kube-admit-policy" }}
{{- if .Values.clientCA }}
{{- fail "with clientCA the chart needs the name kube-admit-policy itself; rename your ConfigMap" }}
{{- end }}
{{- else }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: kube-admit-policy
  {{- include "kube-admit.placement" . | nindent 2 }}
data:
  {{- with .Values.existingPolicyConfigMap }}
  # Tells the commands where the policy is.
  configMap: {{ . | quote }}
  {{- else }}
  policy.yaml: |
    {{- include "kube-admit.policy" . | nindent 4 }}
  {{- end }}
  {{- with .Values.clientCA }}
  client-ca.crt: |
    {{- trim . | nindent 4 }}
  {{- end }}
{{- end }}
