# As `kube-admit snapshot` prints it. Users have files like this, so it must load unedited for good.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Namespace
  metadata:
    name: guest-1
    labels:
      kubernetes.io/metadata.name: guest-1
      trust: none
- apiVersion: v1
  kind: Node
  metadata:
    name: worker-1
    labels:
      sandbox: "yes"
  spec:
    taints:
    - key: sandbox
      value: "yes"
      effect: NoSchedule
  status:
    allocatable:
      cpu: 7910m
      memory: 31Gi
      pods: "110"
- apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata:
    name: normal
  value: 1000
  globalDefault: true
  preemptionPolicy: Never
- apiVersion: node.k8s.io/v1
  kind: RuntimeClass
  metadata:
    name: sandboxed
  handler: runsc
  overhead:
    podFixed:
      cpu: 250m
  scheduling:
    nodeSelector:
      sandbox: "yes"
    tolerations:
    - key: sandbox
      operator: Exists
- apiVersion: v1
  kind: LimitRange
  metadata:
    name: limits
    namespace: guest-1
  spec:
    limits:
    - type: Container
      defaultRequest:
        memory: 64Mi
