# Runners keep to their own pool. An oversized build is lowered rather than refused, since nobody would see a refusal.
apiVersion: kube-admit.io/v1
kind: Policy
placement:
  rules:
    - name: runners
      match: {namespaces: [ci]}
      nodeSelector: {example.com/pool: ci}
      tolerations: [{key: example.com/ci, operator: Exists, effect: NoSchedule}]
requests:
  rules:
    - name: builds
      match: {namespaces: [ci]}
      exclude: [{namespaces: [ci], serviceAccounts: [release]}]
      maxPod: {cpu: 4, memory: 8Gi}
      onExcess: clamp
    - name: ceiling
      match: {namespaces: [ci]}
      maxPod: {cpu: 16, memory: 32Gi}
      message: Ask the platform team for a larger runner
reservedTaints:
  rules:
    - {name: runners, key: example.com/ci, allow: {namespaces: [monitoring]}}
