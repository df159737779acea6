{{- if .Values.policyObjects }}
{{ .Files.Get "generated/crds.yaml" }}
{{- end }}
