apiVersion: apps/v1
kind: Deployment
metadata:
  name: render
  namespace: guests
spec:
  selector:
    matchLabels: {app: render}
  template:
    metadata:
      labels: {app: render}
    spec:
      containers:
        - name: app
          image: render
          resources:
            requests: {cpu: 6, memory: 8Gi}
        - name: proxy
          image: proxy
          resources:
            limits: {cpu: 3}
