apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kube-admit
  {{- include "kube-admit.placement" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "kube-admit.selector" . | nindent 6 }}
{{- if hasPrefix "system-" .Values.priorityClassName }}
---
# GKE admits pods of a system class only into a namespace that has a quota for it.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: kube-admit-critical-pods
  {{- include "kube-admit.placement" . | nindent 2 }}
spec:
  hard: {pods: "100"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName }}]}
{{- end }}
