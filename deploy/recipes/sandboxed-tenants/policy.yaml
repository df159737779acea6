# Pods of untrusted tenants run in gVisor, on nodes that nobody else can reach.
apiVersion: kube-admit.io/v1
kind: Policy
nodeIdentity:
  rules:
    - name: sandbox
      match: {groups: [sandbox-nodes]}
      taints: [{key: example.com/sandbox, effect: NoSchedule}]
runtimeClass:
  rules:
    - name: tenants
      match: {namespaceSelector: {matchLabels: {trust: untrusted}}}
      default: gvisor
      allowed: [gvisor]
    - name: everyone-else
      allowed: [""]
requests:
  rules:
    - name: tenants
      match: {namespaceSelector: {matchLabels: {trust: untrusted}}}
      maxPod: {cpu: 4, memory: 8Gi}
reservedTaints:
  rules:
    - {name: sandbox, key: example.com/sandbox, allow: {namespaces: [monitoring]}}
