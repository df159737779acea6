# What policy.yaml expects of its cluster. It serves both `kubectl apply -f` and `kube-admit check --cluster`.
apiVersion: v1
kind: Namespace
metadata:
  name: guests
  labels: {trust: untrusted}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: normal
value: 1000
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: gvisor
handler: runsc
overhead:
  podFixed: {cpu: 250m}
scheduling:
  tolerations:
    - {key: example.com/sandbox, operator: Exists, effect: NoSchedule}
