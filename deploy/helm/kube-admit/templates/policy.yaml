apiVersion: v1
kind: ConfigMap
metadata:
  name: kube-admit-policy
  {{- include "kube-admit.placement" . | nindent 2 }}
data:
  policy.yaml: |
    {{- include "kube-admit.policy" . | nindent 4 }}
  {{- with .Values.clientCA }}
  client-ca.crt: |
    {{- trim . | nindent 4 }}
  {{- end }}
