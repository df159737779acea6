# policy.yaml for the Kyverno CLI, which fills in rules for workloads from those for Pods. It does less than
# kube-admit: it patches nothing, computes no fix, and counts neither overhead nor pod-level resources.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: pods}
spec:
  validationFailureAction: Enforce
  rules:
    - name: ceiling
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        cel:
          variables:
            - name: running
              expression: >-
                object.spec.containers
                + object.spec.?initContainers.orValue([]).filter(c, c.?restartPolicy.orValue('') == 'Always')
            - name: all
              expression: object.spec.containers + object.spec.?initContainers.orValue([])
          expressions:
            - message: the pod requests more than 8 cpu or 32Gi of memory
              expression: >-
                [['cpu', '8'], ['memory', '32Gi']].all(cap,
                  variables.running
                  .map(c, dyn(c.?resources.?requests[?cap[0]].orValue(c.?resources.?limits[?cap[0]].orValue('0'))))
                  .map(q, type(q) == string ? quantity(q).asApproximateFloat() : q * 1.0)
                  .sum() <= quantity(cap[1]).asApproximateFloat())
            - message: a container requests more than 6 cpu
              expression: >-
                variables.all
                .map(c, dyn(c.?resources.?requests.?cpu.orValue(c.?resources.?limits.?cpu.orValue('0'))))
                .all(q, (type(q) == string ? quantity(q).asApproximateFloat() : q * 1.0) <= 6.0)
            - message: a toleration covers the reserved taint example.com/sandbox
              expression: >-
                object.spec.?tolerations.orValue([]).all(t, !(t.?key.orValue('') in ['', 'example.com/sandbox'])
                  || (t.?effect.orValue('') == 'NoSchedule' && namespaceObject.metadata.labels.trust == 'untrusted'))
            - message: this runtimeClassName is not allowed
              expression: >-
                object.spec.?runtimeClassName.orValue('gvisor') == 'gvisor'
                || namespaceObject.metadata.labels.trust != 'untrusted'
            - message: this priorityClassName is not allowed
              expression: >-
                object.spec.?priorityClassName.orValue('low') in ['low', 'normal']
                || !request.namespace.startsWith('batch-')
