- id: kube-admit
  name: kube-admit check
  description: Dry-run changed manifests against a kube-admit policy. Name it with args, as in [--policy, policy.yaml].
  entry: kube-admit check --allow-empty
  language: python
  types_or: [yaml, json]
  # One run sees every changed file, so that a class in one counts for a pod in another.
  require_serial: true
