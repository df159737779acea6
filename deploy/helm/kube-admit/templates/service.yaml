apiVersion: v1
kind: Service
metadata:
  name: kube-admit
  {{- include "kube-admit.placement" . | nindent 2 }}
spec:
  selector:
    {{- include "kube-admit.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: {{ .Values.ports.service }}, targetPort: webhook}
    - {name: ops, port: {{ .Values.ports.ops }}, targetPort: ops}
