apiVersion: v1
kind: Pod
metadata:
  name: hello
  namespace: guests
spec:
  containers:
    - name: hello
      image: hello
      resources:
        requests: {cpu: 100m, memory: 64Mi}
