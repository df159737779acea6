apiVersion: v1
kind: Pod
metadata:
  name: greedy
spec:
  containers:
    - name: app
      image: app
      resources:
        requests: {cpu: 12}
