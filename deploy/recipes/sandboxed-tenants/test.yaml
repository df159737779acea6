apiVersion: kube-admit.io/v1
kind: PolicyTest
policy: policy.yaml
facts:
  - {apiVersion: v1, kind: Namespace, metadata: {name: guest, labels: {trust: untrusted}}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
  - apiVersion: node.k8s.io/v1
    kind: RuntimeClass
    metadata: {name: gvisor}
    handler: runsc
    overhead: {podFixed: {cpu: 250m}}
    scheduling:
      nodeSelector: {example.com/sandbox: gvisor}
      tolerations: [{key: example.com/sandbox, operator: Exists, effect: NoSchedule}]
cases:
  - name: a tenant's pod is sandboxed
    namespace: guest
    object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a}]}}
    expect: {allowed: true, fields: {spec.runtimeClassName: gvisor}}
  - name: the sandbox's overhead counts against the cap
    namespace: guest
    object:
      {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, resources: {requests: {cpu: 4}}}]}}
    expect: {reasons: [ExceedsMaxPod]}
  - name: another team cannot reach the nodes by naming the class
    namespace: shop
    object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {runtimeClassName: gvisor, containers: [{name: a}]}}
    expect: {reasons: [ClassNotAllowed]}
  - name: nor by tolerating everything
    namespace: shop
    object:
      {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {tolerations: [{operator: Exists}], containers: [{name: a}]}}
    expect: {reasons: [ReservedTaint]}
  - name: a node of the pool is tainted as it registers
    as: {user: "system:node:a", groups: ["system:nodes", sandbox-nodes]}
    object: {apiVersion: v1, kind: Node, metadata: {name: a}}
    expect: {fields: {"spec.taints[1].key": example.com/sandbox}}
