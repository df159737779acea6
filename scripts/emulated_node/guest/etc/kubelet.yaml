apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
enableServer: false
# So that an edited ConfigMap reaches its volume sooner than in a minute.
syncFrequency: 10s
resolvConf: ""
evictionHard: {memory.available: 10Mi}
