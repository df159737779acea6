import pytest

from tests.support.deciding import Judge, reasons
from tests.support.objects import NOT_READY, QUARANTINE, node, taints_of
from webhooks.kube.objects import UserInfo

POLICY = """
nodeIdentity:
  managers: {users: ["autoscaler-*"]}
  rules:
    - {name: first, match: {names: ["gpu-*"]}, taints: [{key: pool, value: first, effect: NoSchedule}]}
    - name: second
      match: {selector: {matchLabels: {pool: gpu}}}
      taints: [{key: pool, value: second, effect: NoSchedule}, {key: pool, effect: NoExecute}]
      startupTaints: [{key: starting, effect: NoSchedule}]
    - {name: trial, mode: warn, match: {names: [trial]}, taints: [{key: trial, effect: NoSchedule}]}
"""


def kubelet(name):
    return UserInfo(f"system:node:{name}", ["system:nodes"])


@pytest.mark.parametrize(
    ("value", "user", "taints"),
    [
        (
            node("gpu-1", "pool=own:NoSchedule", "own:NoExecute"),
            kubelet("gpu-1"),
            {"pool=first:NoSchedule", "own:NoExecute"},
        ),
        (
            node("gpu-1", labels={"pool": "gpu"}),
            kubelet("gpu-1"),
            {"pool=first:NoSchedule", "pool:NoExecute", "starting:NoSchedule"},
        ),
        (node("trial"), kubelet("trial"), set()),
        (node("n1"), UserInfo("autoscaler-1"), set()),
        (node("n1"), UserInfo("admin", ["system:masters"]), {QUARANTINE}),
        (node("n1"), UserInfo("system:node:n1", ["not-a-node"]), {QUARANTINE}),
    ],
)
def test_taints_at_registration(value, user, taints):
    patched = Judge(POLICY).patched(value, user=user)
    assert taints_of(patched) == {NOT_READY, *taints}
    assert len(patched["spec"]["taints"]) == len(taints) + 1


def test_a_kubelet_may_register_only_its_own_name():
    assert reasons(Judge(POLICY).mutate(node("n2"), user=kubelet("n1")).violations) == ["nodeIdentity NodeNameMismatch"]


def test_a_node_cannot_bring_its_own_list_of_taints_to_lift():
    value = node("gpu-1", annotations={"kube-admit.io/startup-taints": "[]", "other": "kept"})
    annotations = Judge(POLICY).patched(value, user=kubelet("gpu-1"))["metadata"]["annotations"]
    assert annotations == {"other": "kept", "kube-admit.io/registered-by": "system:node:gpu-1"}


@pytest.mark.parametrize(
    ("old", "new", "user", "allowed"),
    [
        (node("n1", QUARANTINE), node("n1"), "someone", False),
        (node("n1", QUARANTINE), node("n1"), "autoscaler-1", True),
        (node("n1", QUARANTINE), node("n1"), "the-server", True),
        (node("gpu-1", "pool=first:NoSchedule"), node("gpu-1", "pool=other:NoSchedule"), "someone", False),
        (node("n1", "pool:NoExecute", labels={"pool": "gpu"}), node("n1"), "someone", False),
        (
            node("n1", "starting:NoSchedule", labels={"pool": "gpu"}),
            node("n1", labels={"pool": "gpu"}),
            "someone",
            True,
        ),
        (node("gpu-1"), node("gpu-1", "more:NoSchedule"), "someone", True),
        (node("n1"), node("n1", annotations={"kube-admit.io/registered-by": "x"}), "someone", False),
    ],
)
def test_who_may_change_what(old, new, user, allowed):
    judge = Judge(POLICY)
    judge.facts.server_user = "the-server"
    assert judge.validate(new, old=old, user=UserInfo(user)).allowed == allowed
