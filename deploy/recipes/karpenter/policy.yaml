# Karpenter's NodePools are read from the cluster, so no pool is declared here.
apiVersion: kube-admit.io/v1
kind: Policy
exemptNamespaces: [karpenter]
fit:
  mode: enforce
  countDaemonSets: true
