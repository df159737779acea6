{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: kube-admit
  {{- include "kube-admit.placement" . | nindent 2 }}
    {{- with .Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "kube-admit.selector" . | nindent 6 }}
  endpoints:
    - port: ops
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: kube-admit
  {{- include "kube-admit.placement" . | nindent 2 }}
    {{- with .Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: kube-admit
      rules:
        - alert: KubeAdmitDown
          expr: absent(kube_admit_build_info)
          for: 2m
          labels: {severity: critical}
          annotations: {summary: "No replica answers. `kube-admit unregister` lets pods in meanwhile."}
        - alert: KubeAdmitFailingReviews
          expr: sum(rate(kube_admit_failed_requests_total{code="500"}[5m])) > 0
          for: 5m
          labels: {severity: critical}
          annotations: {summary: "Reviews end in an error. The server's log says why."}
        - alert: KubeAdmitCertificateExpiring
          expr: min(kube_admit_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
          for: 15m
          labels: {severity: warning}
          annotations: {summary: "A certificate is overdue for renewal. Run `kube-admit doctor`."}
        - alert: KubeAdmitStaleFacts
          expr: max(kube_admit_cache_age_seconds) > 120
          for: 3m
          labels: {severity: warning}
          annotations: {summary: "A replica cannot watch the API server, and decides on old facts."}
        - alert: KubeAdmitPolicyRefused
          expr: min(kube_admit_policy_current) == 0
          for: 2m
          labels: {severity: warning}
          annotations: {summary: "The policy file is invalid. Replicas keep the last good one, but new ones cannot start."}
        - alert: KubeAdmitNotRegistered
          expr: max(kube_admit_registration{state="registered"}) == 0
          for: 15m
          labels: {severity: warning}
          annotations: {summary: "kube-admit is paused or cannot register. Run `kube-admit doctor`."}
{{- end }}
