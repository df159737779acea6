from devcluster.client import User
from tests.live.cluster import kubelet
from tests.support.objects import NOT_READY, QUARANTINE, node, taint, taints_of

POLICY = """
nodeIdentity:
  unmatched: {unmatched}
  rules:
    - name: gpu
      match: {{names: ["gpu-*"], groups: [gpu-nodes]}}
      taints: [{{key: pool, value: b, effect: NoSchedule}}]
    - name: sandbox
      match: {{extra: {{canonicalArn: ["arn:*:role/sandbox"]}}}}
      taints: [{{key: sandbox, effect: NoExecute}}]
"""
REGISTERED_BY = "kube-admit.io/registered-by"
NODES = {"apiGroups": [""], "resources": ["nodes", "nodes/status"], "verbs": ["create", "patch"]}


def test_nodes_are_stored_with_the_taints_that_their_creator_earns(either_cluster):
    either_cluster.serve(POLICY.format(unmatched="quarantine"))
    either_cluster.grant("intern", NODES)
    forged = {REGISTERED_BY: "admin"}
    table = [
        (node("gpu-1", "pool=a:NoSchedule", annotations=forged), kubelet("gpu-1", "gpu-nodes"), {"pool=b:NoSchedule"}),
        (node("gpu-2"), kubelet("gpu-2"), {QUARANTINE}),
        (node("box-1"), kubelet("box-1", canonicalArn="arn:aws:role/sandbox"), {"sandbox:NoExecute"}),
        (node("made-by-a-manager"), None, set()),
        (node("made-by-an-intern"), User("intern"), {QUARANTINE}),
    ]
    for value, user, expected in table:
        stored = either_cluster.stored(value, user)
        assert taints_of(stored) == {NOT_READY, *expected}, value
        assert stored["metadata"]["annotations"] == {REGISTERED_BY: user.name if user else "admin"}


def test_an_unmatched_kubelet_is_denied_unless_its_node_exists(either_cluster):
    either_cluster.serve(POLICY.format(unmatched="deny"))
    client = either_cluster.client
    assert "matches no rule" in client.create(node("stray"), user=kubelet("stray")).message
    client.add(node("stray"))
    assert client.create(node("stray"), user=kubelet("stray")).status == 409
    assert client.create(node("another"), user=kubelet("gpu-1", "gpu-nodes")).status == 403


def test_only_managers_may_touch_protected_taints_and_annotations(either_cluster):
    client, intern, own = either_cluster.client, User("intern"), kubelet("gpu-1", "gpu-nodes")
    older = either_cluster.stored(node("gpu-old"))
    either_cluster.serve(POLICY.format(unmatched="allow"), "--no-node-controller")
    either_cluster.grant("intern", NODES)
    stored = either_cluster.stored(node("gpu-1"), own)
    untaint, rewrite = {"spec": {"taints": None}}, {"metadata": {"annotations": {REGISTERED_BY: "admin"}}}

    assert "may not remove or change the taint pool=b" in client.patch(stored, untaint, user=intern).message
    assert "may not write the annotation" in client.patch(stored, rewrite, subresource="status", user=own).message
    assert client.patch(stored, {"spec": {"taints": [taint("pool=b:NoSchedule")]}}, user=intern).ok
    assert client.patch(stored, untaint).ok

    updated = client.patch(older, {"metadata": {"labels": {"rack": "7"}}}, user=kubelet("gpu-old", "gpu-nodes"))
    assert taints_of(updated.object) == taints_of(older)
