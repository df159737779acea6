apiVersion: v1
kind: Node
metadata:
  name: gpu-1
