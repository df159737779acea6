{{- if .Values.certManager.enabled }}
{{- if not .Values.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: kube-admit-self-signed
  {{- include "kube-admit.placement" . | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: kube-admit-ca
  {{- include "kube-admit.placement" . | nindent 2 }}
spec:
  isCA: true
  commonName: kube-admit CA
  duration: 43800h
  secretName: kube-admit-cert-manager-ca
  # cert-manager would swap a CA's key in one step, which fails handshakes.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {name: kube-admit-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: kube-admit-ca
  {{- include "kube-admit.placement" . | nindent 2 }}
spec:
  ca: {secretName: kube-admit-cert-manager-ca}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: kube-admit
  {{- include "kube-admit.placement" . | nindent 2 }}
spec:
  dnsNames: [kube-admit.{{ .Release.Namespace }}.svc]
  duration: 720h
  secretName: kube-admit-cert-manager-tls
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef:
    {{- .Values.certManager.issuerRef | default (dict "name" "kube-admit-ca") | toYaml | nindent 4 }}
{{- end }}
