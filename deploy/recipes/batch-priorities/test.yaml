apiVersion: kube-admit.io/v1
kind: PolicyTest
policy: policy.yaml
facts:
  - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 10, preemptionPolicy: Never}
  - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: normal}, value: 1000}
  - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 100000}
cases:
  - name: a Job anywhere starts low, and preempts nothing
    namespace: shop
    object: {apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {template: {spec: {containers: [{name: a}]}}}}
    expect: {allowed: true, fields: {spec.priorityClassName: low, spec.preemptionPolicy: Never}}
  - name: a batch namespace cannot raise itself
    namespace: batch-reports
    object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {priorityClassName: normal, containers: [{name: a}]}}
    expect: {reasons: [ClassNotAllowed]}
  - name: the platform team may use any class
    namespace: platform-ingress
    object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {priorityClassName: high, containers: [{name: a}]}}
    expect: {allowed: true, fields: {spec.priority: 100000}}
  - name: a service may not
    namespace: shop
    object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {priorityClassName: high, containers: [{name: a}]}}
    expect: {rules: [priority/services]}
