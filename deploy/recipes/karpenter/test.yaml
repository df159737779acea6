apiVersion: kube-admit.io/v1
kind: PolicyTest
policy: policy.yaml
facts:
  - apiVersion: v1
    kind: Node
    metadata: {name: small, labels: {karpenter.sh/nodepool: general}}
    status: {allocatable: {cpu: 2, memory: 8Gi}}
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata: {name: general}
    spec:
      limits: {cpu: 1000}
      template:
        spec:
          requirements: [{key: karpenter.k8s.aws/instance-cpu, operator: Lt, values: ["33"]}]
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: logs, namespace: monitoring}
    spec: {template: {spec: {containers: [{name: a, resources: {requests: {cpu: 200m}}}]}}}
cases:
  - name: a pod that needs a new node passes
    object:
      {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, resources: {requests: {cpu: 30}}}]}}
    expect: {allowed: true, warnings: []}
  - name: one that probably leaves no room for the DaemonSet is warned
    object:
      {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, resources: {requests: {cpu: 31.5}}}]}}
    expect: {allowed: true, warnings: [DoesNotFitBesideDaemonSets]}
  - name: one that wants all of the largest instance is denied
    object:
      {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, resources: {requests: {cpu: 32}}}]}}
    expect: {reasons: [DoesNotFit]}
