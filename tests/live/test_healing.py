import json

from devcluster.client import User
from devcluster.processes import wait_for
from tests.live.cluster import CONFIGURATIONS, kubelet
from tests.live.nodes import taints
from tests.live.test_node_controller import (
    POOLS,
    REGISTERED_BY,
    annotations,
    events,
    wait_for_a_pass,
    wait_until_enforcing,
)
from tests.live.test_startup import CAP, is_guarded
from tests.support.objects import QUARANTINE, container, exists, manifest, node, pod, policy_text, workload

AKS = {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]}


def first_hook(cluster):
    return cluster.configurations()[1]["webhooks"][0]


def test_a_deleted_or_edited_configuration_is_restored_but_for_a_managed_clusters_additions(cluster):
    client = cluster.client
    cluster.serve(f"{CAP}\nnodeIdentity: {{}}")
    history = cluster.configurations()[0]["metadata"]["annotations"]
    for kind in CONFIGURATIONS:
        client.delete(kind, "kube-admit")
    wait_for(lambda: len(cluster.configurations()) == 2 and is_guarded(cluster), "both to return", 15)
    assert cluster.configurations()[0]["metadata"]["annotations"] == history

    validating, requirements = (
        manifest(CONFIGURATIONS[1], "kube-admit"),
        "/webhooks/0/namespaceSelector/matchExpressions",
    )
    assert client.patch(validating, [{"op": "add", "path": f"{requirements}/-", "value": AKS}]).ok
    expected = first_hook(cluster)
    for edit in (
        {"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Ignore"},
        {"op": "add", "path": f"{requirements}/0/values/-", "value": "default"},
        {"op": "add", "path": "/webhooks/0/matchConditions", "value": [{"name": "never", "expression": "false"}]},
    ):
        assert client.patch(validating, [edit]).ok
        wait_for(lambda: first_hook(cluster) == expected, "the edit to be undone", 15)


def test_replicas_with_different_policies_settle_on_the_later_one(cluster):
    older = cluster.serve("priority: {}")
    (cluster.home / "newer.yaml").write_text(policy_text(f"exemptNamespaces: [newer]\n{CAP}"))
    newer = cluster.start_with(cluster.home / "newer.yaml", url=older.url)
    for _ in range(2):
        wait_for(lambda: len(found := cluster.configurations()) == 2 and "newer" in str(found[1]), "the later policy")
        cluster.client.delete(CONFIGURATIONS[1], "kube-admit")
    wait_for(
        lambda: len(found := cluster.configurations()) == 2 and "newer" in str(found[1]) and "webhooks" not in found[0],
        "it again",
    )
    # Each change wakes both replicas. Were either discontent, its write would show among these.
    before = cluster.configurations()[1]["metadata"]["generation"]
    for count in range(100):
        cluster.client.patch(
            manifest(CONFIGURATIONS[1], "kube-admit"), {"metadata": {"labels": {"touched": str(count)}}}
        )
    assert cluster.configurations()[1]["metadata"]["generation"] == before
    assert len(older.logged("registration restored")) + len(newer.logged("registration restored")) <= 6


def test_after_a_bad_edit_a_new_replica_starts_on_the_last_good_policy(cluster):
    client = cluster.client
    replica = cluster.serve(CAP)
    wait_for(lambda: client.get("ConfigMap", "kube-admit-last-good-policy", "kube-admit"), "the policy to be kept")
    replica.stop()
    bad = cluster.write_policy(CAP.replace("8", "lots")).read_text()
    client.add(manifest("ConfigMap", "kube-admit-policy", "kube-admit", data={"policy.yaml": bad}))
    replica.start()
    replica.registered()
    assert (
        "the most is 8" in client.create(workload("Job", pod(container(cpu=9), namespace="default"))).message,
        replica.metric("policy_current"),
    ) == (True, 0)
    wait_for(lambda: "PolicyRefused" in str(client.items("Event", "kube-admit")), "the Event")
    doctor = cluster.run("doctor")
    assert (doctor.returncode, "replicas use the last good one" in doctor.stdout) == (1, True)
    cluster.write_policy("priority: {}")
    wait_for(lambda: replica.metric("policy_current") == 1, "the corrected policy")


def test_a_node_that_forges_its_record_during_an_outage_is_repaired_once(cluster):
    client = cluster.client
    replica = cluster.serve(POOLS)
    assert client.create(node("gpu-honest", annotations={REGISTERED_BY: "copied"}), user=kubelet("gpu-honest")).ok
    assert (
        cluster.plane.kubectl("annotate", "--overwrite", "node", "gpu-honest", f"{REGISTERED_BY}=confirmed").returncode
        == 0
    )
    replica.stop()
    wait_until_enforcing(cluster)
    forgers = {"plain": "system:node:plain", "modest": "unknown", "careful": "admin"}
    for name, value in forgers.items():
        forged = node(name, annotations={REGISTERED_BY: value})
        forged["metadata"] |= {"managedFields": [{}]} if name == "careful" else {}
        assert client.create(forged, user=kubelet(name)).ok
    assert client.create(node("later"), user=kubelet("later")).ok
    assert not client.patch(
        node("later"), {"metadata": {"annotations": {REGISTERED_BY: "admin"}}}, user=kubelet("later")
    ).ok
    assert not client.patch(node("plain"), {"metadata": {"managedFields": [{}]}}, user=kubelet("plain")).ok
    assert client.patch(node("plain"), {"status": {"phase": "Running"}}, subresource="status", user=kubelet("plain")).ok

    replica.start()
    wait_for(lambda: all(events(cluster, name) == ["NodeRepaired"] for name in forgers), "the repairs")
    assert [(taints(cluster, name), annotations(cluster, name)) for name in forgers] == [
        ({QUARANTINE}, {REGISTERED_BY: "unknown"})
    ] * 3
    assert cluster.plane.kubectl("taint", "node", *forgers, f"{QUARANTINE}-").returncode == 0
    wait_for_a_pass(cluster)
    assert [taints(cluster, name) for name in forgers] == [set()] * 3
    assert (events(cluster, "gpu-honest"), annotations(cluster, "gpu-honest")) == ([], {REGISTERED_BY: "confirmed"})


def test_a_binding_does_not_get_past_a_reserved_taint_and_the_schedulers_never_waits(cluster):
    client, team = cluster.client, cluster.namespace()
    allowed = cluster.namespace("ops")
    client.add(node("box", "sandbox:NoSchedule"), node("plain"))
    replica = cluster.serve('reservedTaints: {rules: [{name: boxes, key: sandbox, allow: {namespaces: ["ops-*"]}}]}')
    client.add(
        *(pod(name=name, namespace=team) for name in "abc"),
        pod(name="a", namespace=allowed, tolerations=[exists("sandbox")]),
    )

    def bind(name, target, where=team, path="pods/{}/binding", user=None):
        binding = manifest("Binding", name, where, target={"kind": "Node", "name": target})
        return client.request("POST", f"/api/v1/namespaces/{where}/{path.format(name)}", binding, user)

    for path in ("pods/{}/binding", "bindings"):
        assert "reservedTaints/boxes: nodeName box" in bind("a", "box", path=path).message
    assert (bind("a", "plain").ok, bind("a", "box", allowed).ok) == (True, True)
    replica.stop()
    assert "failed calling webhook" in bind("b", "box").message
    assert bind("c", "plain", user=User("system:kube-scheduler")).ok


def test_a_class_that_does_not_exist_is_read_once(cluster):
    cluster.serve("priority: {rules: [{name: all, default: absent}]}")

    def reads():
        lines = cluster.client.request("GET", "/metrics").text.splitlines()
        wanted = ("apiserver_request_total", 'code="404"', 'resource="priorityclasses"', 'verb="GET"')
        return sum(json.loads(line.split()[-1]) for line in lines if all(word in line for word in wanted))

    before = reads()
    replies = cluster.try_all([pod(namespace="default")] * 100)
    assert all("PriorityClass absent does not exist" in reply.message for reply in replies)
    assert reads() - before <= 3
