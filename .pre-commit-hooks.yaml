- id: kube-admit
  name: kube-admit check
  description: Dry-run changed manifests against a kube-admit policy. Name it with args, as in [--policy, policy.yaml].
  entry: kube-admit check --allow-empty
  language: python
  types_or: [yaml, json]
  # One run sees every changed file, so that a class in one counts for a pod in another.
  require_serial: true
- id: kube-admit-repository
  name: kube-admit check (whole repository)
  description: Dry-run every manifest, chart and kustomization. A changed base or values file affects other files.
  entry: kube-admit check --allow-empty .
  language: python
  files: \.(ya?ml|json|tpl)$
  pass_filenames: false
