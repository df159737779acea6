# The deploying tools are exempt, so that they can always start and undo a mistake in this file.
apiVersion: kube-admit.io/v1
kind: Policy
exemptNamespaces: [argocd, flux-system]
requests:
  rules:
    - {name: ceiling, maxPod: {cpu: 8, memory: 32Gi}}
