# What every benchmark enforces. rego/ says the same for OPA and conftest.
apiVersion: kube-admit.io/v1
kind: Policy
runtimeClass:
  rules:
    - name: untrusted
      match: {namespaceSelector: {matchLabels: {trust: untrusted}}}
      default: gvisor
      allowed: [gvisor]
priority:
  rules:
    - {name: batch, match: {namespaces: ["batch-*"]}, default: low, allowed: [low, normal]}
    - {name: everyone-else, default: normal}
requests:
  rules:
    - {name: ceiling, maxPod: {cpu: 8, memory: 32Gi}, maxContainer: {cpu: 6}}
reservedTaints:
  rules:
    - {name: sandbox, key: example.com/sandbox}
