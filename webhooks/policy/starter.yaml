# A kube-admit policy. `kube-admit policy lint` checks it, and `kube-admit schema` prints its JSON Schema.
apiVersion: kube-admit.io/v1
kind: Policy

# warn denies, patches and permits nothing: a warning says what would have happened.
# Run `kube-admit audit`, then change this to enforce. A section or a rule may set its own mode.
mode: warn

# kube-system and kube-admit's own namespace are always exempt. Add those of your network plugin.
# Globs such as "openshift-*" work.
exemptNamespaces: []

# EKS, GKE and AKS run this plugin. `kube-admit doctor` says whether yours does.
# apiServer: {plugins: [ExtendedResourceToleration]}

# Have each patched pod name the rules that patched it, in the annotation kube-admit.io/applied.
annotatePods: false

# Taint nodes by who registers them. A node created by anyone but its kubelet or a manager is quarantined.
nodeIdentity:
  # On a managed cluster, name your admins and your autoscaler here. `kube-admit doctor` checks that you are one.
  managers:
    groups: [system:masters, kubeadm:cluster-admins]
  # What a kubelet that matches no rule gets: allow, quarantine or deny.
  unmatched: allow
  # rules:
  #   - name: gpu
  #     match: {names: ["gpu-*"], groups: [gpu-nodes]}
  #     taints:
  #       - {key: nvidia.com/gpu, value: present, effect: NoSchedule}

# Give pods their RuntimeClass's tolerations, nodeSelector and overhead. The first matching rule applies.
runtimeClass:
  rules: []
  # For example:
  #   - name: sandbox-untrusted
  #     match:
  #       namespaceSelector: {matchLabels: {trust: untrusted}}
  #     default: gvisor
  #     allowed: [gvisor]

# Send pods to their nodes. Every matching rule applies.
# placement:
#   rules:
#     - name: gpu
#       match: {requesting: [nvidia.com/gpu]}
#       nodeSelector: {example.com/pool: gpu}
#       tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]

# Give pods a PriorityClass. The first matching rule applies.
# Pods that already run keep their priority. `kube-admit audit` counts those that a default could preempt.
priority:
  rules: []
  # For example:
  #   - name: batch
  #     match: {namespaces: ["batch-*"]}
  #     default: low
  #     allowed: [low, normal, ""]

# Cap what a pod may request, counted as the scheduler counts it. Every matching rule applies.
requests:
  rules:
    - name: ceiling
      maxPod: {cpu: 8, memory: 32Gi}
      # deny offers a patch that would pass; clamp applies it.
      onExcess: deny
      # require: [cpu, memory]
      # maxLimit: {memory: 64Gi}
      # Every rule takes these two.
      # exclude: [{namespaces: [ci], serviceAccounts: [builder]}]
      # message: See https://wiki.example.com/limits

# Catch pods that no node could hold. Before you enforce this, declare any pools that are not Karpenter's.
fit:
  mode: warn
  # countDaemonSets: true
  # nodePools:
  #   - name: large
  #     allocatable: {cpu: 31, memory: 120Gi, ephemeral-storage: 90Gi}

# Let a pod tolerate a taint only if its RuntimeClass or a placement brings the toleration, or `allow` selects it.
# reservedTaints:
#   rules:
#     - name: gpu-nodes
#       key: nvidia.com/gpu
#       allow: {namespaces: ["ml-*"]}

# Lift a rule for some pods, for a while. With maxPod the cap is raised instead.
# exceptions:
#   - name: migration
#     rules: [requests/ceiling]
#     match: {namespaces: [team-data]}
#     maxPod: {cpu: 16}
#     expires: 2030-01-15
#     reason: One-off reindex

# Ray, JobSet, Kubeflow, Argo and other common kinds are known already. Add your own here.
# workloadKinds:
#   - {group: example.com, kind: Trainer, resource: trainers, templates: ["spec.roles[*].template"]}
