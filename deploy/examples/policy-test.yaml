# Run it with `kube-admit policy test policy-test.yaml`.
apiVersion: kube-admit.io/v1
kind: PolicyTest
policy: policy.yaml
cluster: cluster.yaml
cases:
  - name: a guest's pod is sandboxed and gets a priority
    file: manifests/pod.yaml
    expect:
      allowed: true
      fields:
        spec.runtimeClassName: gvisor
        spec.overhead.cpu: 250m
        spec.priorityClassName: normal

  - name: the sandbox's overhead counts against the ceiling
    file: manifests/oversized.yaml
    expect: {allowed: false, reasons: [ExceedsMaxPod]}

  - name: another team may not tolerate the sandbox's taint
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: intruder, namespace: shop}
      spec:
        containers: [{name: app, image: app}]
        tolerations: [{key: example.com/sandbox, operator: Exists}]
    expect: {rules: [reservedTaints/sandbox-nodes]}

  - name: a kubelet of the GPU pool registers a tainted node
    file: manifests/node.yaml
    as: {user: "system:node:gpu-1", groups: ["system:nodes", gpu-nodes]}
    expect:
      fields: {"spec.taints[1].key": nvidia.com/gpu}
