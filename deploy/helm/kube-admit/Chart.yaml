apiVersion: v2
name: kube-admit
description: Admission webhooks that guard how pods reach nodes
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
