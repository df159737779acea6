# A pod that asks for a GPU is sent to the GPU pool, and no other pod can get onto it.
apiVersion: kube-admit.io/v1
kind: Policy
nodeIdentity:
  rules:
    - name: gpu
      match: {groups: [gpu-nodes]}
      taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
placement:
  rules:
    - name: gpu
      match: {requesting: [nvidia.com/gpu]}
      nodeSelector: {example.com/pool: gpu}
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
reservedTaints:
  rules:
    - {name: gpu, key: nvidia.com/gpu, allow: {namespaces: [gpu-operator, monitoring]}}
fit:
  mode: enforce
  nodePools:
    - name: gpu
      labels: {example.com/pool: gpu}
      taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
      allocatable: {cpu: 47, memory: 180Gi, ephemeral-storage: 900Gi, nvidia.com/gpu: 4}
