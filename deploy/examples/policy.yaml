# The policy of scripts/demo: a shared cluster with a GPU pool and a sandbox for untrusted namespaces.
apiVersion: kube-admit.io/v1
kind: Policy
mode: enforce

nodeIdentity:
  rules:
    - name: gpu
      match: {names: ["gpu-*"], groups: [gpu-nodes]}
      taints:
        - {key: nvidia.com/gpu, value: present, effect: NoSchedule}

runtimeClass:
  rules:
    - name: sandbox-untrusted
      match:
        namespaceSelector: {matchLabels: {trust: untrusted}}
      default: gvisor
      allowed: [gvisor]

priority:
  rules:
    - name: everyone
      default: normal

requests:
  rules:
    - name: ceiling
      maxPod: {cpu: 8, memory: 32Gi}

reservedTaints:
  rules:
    - name: sandbox-nodes
      key: example.com/sandbox
      allow: {namespaces: [monitoring]}
