{{/* Names are fixed: a cluster has one kube-admit, and its commands find it by them. */}}
{{- define "kube-admit.selector" -}}
app.kubernetes.io/name: kube-admit
{{- end }}

{{- define "kube-admit.labels" -}}
{{ include "kube-admit.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "kube-admit.placement" -}}
namespace: {{ .Release.Namespace }}
labels:
  {{- include "kube-admit.labels" . | nindent 2 }}
{{- end }}

{{- define "kube-admit.policy" -}}
{{- if not .Values.policy -}}
apiVersion: kube-admit.io/v1
kind: Policy
mode: warn
fit: {}
{{- else if kindIs "string" .Values.policy -}}
{{ .Values.policy | trimPrefix "\ufeff" | replace "\r\n" "\n" | trim }}
{{- else -}}
{{ toYaml .Values.policy }}
{{- end -}}
{{- end }}

{{- define "kube-admit.tolerations" -}}
{{- $policy := include "kube-admit.policy" . | fromYaml }}
{{- if ne (toString $policy.kind) "Policy" }}
{{- fail (printf "policy is not a kube-admit Policy. Pass the file with --set-file, not --set. %s" ($policy.Error | default "")) }}
{{- end }}
{{- $all := .Values.tolerations }}
{{- if .Values.tolerateQuarantine }}
{{- $all = append $all (dict "key" "kube-admit.io/unverified" "operator" "Exists" "effect" "NoSchedule") }}
{{- end }}
{{- range dig "nodeIdentity" "rules" list $policy }}
{{- range .startupTaints }}
{{- $all = append $all (dict "key" .key "operator" "Exists" "effect" .effect) }}
{{- end }}
{{- end }}
{{- toYaml (uniq $all) }}
{{- end }}
