apiVersion: kube-admit.io/v1
kind: PolicyTest
policy: policy.yaml
cases:
  - name: a team's pod is capped
    namespace: shop
    object: &large
      {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, resources: {requests: {cpu: 9}}}]}}
    expect: {reasons: [ExceedsMaxPod]}
  - {name: Argo CD is exempt, namespace: argocd, object: *large, expect: {allowed: true}}
  - {name: Flux is exempt, namespace: flux-system, object: *large, expect: {allowed: true}}
