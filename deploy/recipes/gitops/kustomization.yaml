# Turns policy.yaml into the ConfigMap that the chart mounts. Its name stays the same, so an edit restarts nothing.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kube-admit
configMapGenerator:
  - {name: cluster-policy, files: [policy.yaml], options: {disableNameSuffixHash: true}}
