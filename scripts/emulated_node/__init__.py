"""A real kubelet, containerd and kube-proxy in an emulated machine, with the image built from the Dockerfile."""
