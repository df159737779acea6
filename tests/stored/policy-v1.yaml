# Every field of the format kube-admit.io/v1. Users have files like this, so it must load unedited for good.
apiVersion: kube-admit.io/v1
kind: Policy
mode: enforce
exemptNamespaces: [network]
nodeIdentity:
  mode: enforce
  managers: {groups: [admins], users: ["system:serviceaccount:autoscaler:*"]}
  unmatched: quarantine
  rules:
    - name: accelerated
      mode: enforce
      match:
        names: ["gpu-*"]
        users: ["system:node:*"]
        groups: [gpu-nodes]
        extra: {role: ["gpu-*"]}
        selector: {matchLabels: {pool: gpu}}
      taints: [{key: gpu, value: present, effect: NoSchedule}]
      startupTaints: [{key: example.com/driver, value: loading, effect: NoExecute, untilReady: [network/driver]}]
runtimeClass:
  mode: enforce
  rules:
    - name: guests
      match:
        namespaces: ["guest-*"]
        namespaceSelector: {matchExpressions: [{key: trust, operator: NotIn, values: [full]}]}
        podSelector: {matchExpressions: [{key: native, operator: DoesNotExist}]}
      default: sandboxed
      allowed: [sandboxed, ""]
  extraTolerations:
    sandboxed: [{key: box, operator: Equal, value: "yes", effect: NoExecute, tolerationSeconds: 60}]
priority:
  rules:
    - {name: trial, mode: warn, default: low, allowed: [low]}
    - {name: everyone, default: normal}
requests:
  rules:
    - {name: previews, match: {podSelector: {matchLabels: {preview: "yes"}}}, maxPod: {cpu: 1, memory: 2Gi}, onExcess: clamp}
    - {name: ceiling, maxPod: {cpu: 8, memory: 32Gi, example.com/gpu: 2}, maxContainer: {cpu: 6}, onExcess: deny}
fit:
  mode: enforce
  nodePools:
    - name: empty
      labels: {pool: gpu}
      taints: [{key: gpu, value: present, effect: NoSchedule}]
      allocatable: {cpu: 7, memory: 28Gi, ephemeral-storage: 90Gi, example.com/gpu: 2}
reservedTaints:
  rules:
    - {name: boxes, key: sandbox, allow: {namespaces: [monitoring]}}
