apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: training
  namespace: guests
spec:
  headGroupSpec:
    template:
      spec:
        containers:
          - name: head
            image: ray
            resources:
              requests: {cpu: 2, memory: 4Gi}
  workerGroupSpecs:
    - groupName: large
      replicas: 2
      template:
        spec:
          containers:
            - name: worker
              image: ray
              resources:
                requests: {cpu: 100, memory: 8Gi}
