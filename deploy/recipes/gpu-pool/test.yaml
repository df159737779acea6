apiVersion: kube-admit.io/v1
kind: PolicyTest
policy: policy.yaml
facts:
  - {apiVersion: v1, kind: Namespace, metadata: {name: default}}
cases:
  - name: a pod that asks for a GPU is placed, even while the pool has no node
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: train}
      spec: {containers: [{name: a, resources: {limits: {nvidia.com/gpu: 4}}}]}
    expect: {allowed: true, warnings: [], fields: {spec.nodeSelector: {example.com/pool: gpu}}}
  - name: one that asks for more than a node has is told so at once
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: train}
      spec: {containers: [{name: a, resources: {limits: {nvidia.com/gpu: 8}}}]}
    expect: {reasons: [DoesNotFit]}
  - name: a pod with no GPU may not tolerate the taint
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: web}
      spec: {tolerations: [{key: nvidia.com/gpu, operator: Exists}], containers: [{name: a}]}
    expect: {reasons: [ReservedTaint]}
  - name: a node of the pool is tainted as it registers
    as: {user: "system:node:a", groups: ["system:nodes", gpu-nodes]}
    object: {apiVersion: v1, kind: Node, metadata: {name: a}}
    expect: {fields: {"spec.taints[1].key": nvidia.com/gpu}}
