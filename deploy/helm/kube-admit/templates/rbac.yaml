apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-admit
  {{- include "kube-admit.placement" . | nindent 2 }}
---
# It owns both webhook configurations, so deleting it removes them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-admit
  labels:
    {{- include "kube-admit.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [namespaces, nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [limitranges], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get, list, watch]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [kube-admit], verbs: [get]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [kube-admit]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [kube-admit-probe]
    verbs: [create, patch, delete]
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- if .Values.nodeController }}
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-admit
  labels:
    {{- include "kube-admit.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kube-admit}
subjects:
  - {kind: ServiceAccount, name: kube-admit, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-admit
  {{- include "kube-admit.placement" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [kube-admit-paused], verbs: [get, list, watch]}
  # Only ever a dry run, which proves that the API server can call us.
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  {{- if not .Values.certManager.enabled }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [kube-admit-tls], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-admit
  {{- include "kube-admit.placement" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kube-admit}
subjects:
  - {kind: ServiceAccount, name: kube-admit, namespace: {{ .Release.Namespace | quote }}}
