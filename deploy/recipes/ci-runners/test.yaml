apiVersion: kube-admit.io/v1
kind: PolicyTest
policy: policy.yaml
facts:
  - {apiVersion: v1, kind: Namespace, metadata: {name: ci}}
cases:
  - name: a large build is lowered and placed
    namespace: ci
    object:
      {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, resources: {requests: {cpu: 12}}}]}}
    expect:
      allowed: true
      warnings: [Clamped]
      fields: {"spec.containers[0].resources.requests.cpu": "4", spec.nodeSelector: {example.com/pool: ci}}
  - name: a release build keeps its size
    namespace: ci
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: a}
      spec: {serviceAccountName: release, containers: [{name: a, resources: {requests: {cpu: 12}}}]}
    expect: {allowed: true, warnings: []}
  - name: a runner cannot choose another pool
    namespace: ci
    object:
      {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {nodeSelector: {example.com/pool: web}, containers: [{name: a}]}}
    expect: {reasons: [PlacementConflict]}
