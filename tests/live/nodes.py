"""Playing the DaemonSet controller and the kubelet."""

from tests.support.objects import NOT_READY, pod, taints_of, workload


def daemon_set(name, namespace, **spec):
    return workload("DaemonSet", pod(name=name, namespace=namespace, tolerations=[{"operator": "Exists"}], **spec))


def run_pod(cluster, owner, node_name, *, ready):
    """What the DaemonSet controller, the scheduler and a kubelet would do."""
    name, namespace = owner["metadata"]["name"], owner["metadata"]["namespace"]
    reference = {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "name": name,
        "uid": owner["metadata"]["uid"],
        "controller": True,
    }
    metadata = {"labels": {"app": name}, "ownerReferences": [reference]}
    value = pod(name=f"{name}-{node_name}", namespace=namespace, metadata=metadata, nodeName=node_name)
    cluster.client.create(value)
    conditions = [{"type": "Ready", "status": str(ready)}]
    assert cluster.client.patch(value, {"status": {"conditions": conditions}}, subresource="status").ok


def taints(cluster, name):
    return taints_of(cluster.client.get("Node", name)) - {NOT_READY}
