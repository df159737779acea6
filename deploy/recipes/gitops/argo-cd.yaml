# Replace the URL, the revision and the image with your own.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: kube-admit, namespace: argocd}
spec:
  project: default
  destination: {name: in-cluster, namespace: kube-admit}
  syncPolicy:
    automated: {selfHeal: true}
    syncOptions: [CreateNamespace=true]
  sources:
    - repoURL: https://git.example.com/platform/kube-admit.git
      targetRevision: main
      path: deploy/helm/kube-admit
      helm:
        valuesObject:
          image: {repository: example.com/kube-admit}
          existingPolicyConfigMap: cluster-policy
          podFailurePolicy: guarded
    - repoURL: https://git.example.com/platform/kube-admit.git
      targetRevision: main
      path: deploy/recipes/gitops
