import pytest

from tests.support.deciding import policy_of
from webhooks.errors import UserError
from webhooks.registration import Options, Target, webhooks

PODS = {"pods": "Fail", "workloads": "Ignore", "workload-updates": "Ignore"}
PODS |= {"custom-workloads": "Ignore", "custom-workload-updates": "Ignore"}
CAP = "requests: {rules: [{name: a, maxPod: {cpu: 1}, onExcess: %s}]}"


def hooks_for(body, **options):
    return list(webhooks(policy_of(body), Options(Target("guard"), **options), b"ca").values())


@pytest.mark.parametrize(
    ("body", "mutating", "validating"),
    [
        ("mode: enforce", {}, {}),
        ("priority: {}", {"pods": "Fail"}, PODS),
        ("mode: warn\npriority: {}", {"pods": "Ignore"}, PODS | {"pods": "Ignore"}),
        ("fit: {}", {}, PODS | {"pods": "Ignore"}),
        (CAP % "deny", {}, PODS),
        (CAP % "clamp", {"pods": "Fail"}, PODS),
        ("reservedTaints: {rules: [{name: a, key: a}]}", {}, PODS | {"pod-updates": "Fail"}),
        ("nodeIdentity: {}", {"nodes": "Ignore"}, {"node-updates": "Ignore"}),
    ],
)
def test_only_what_the_policy_needs_is_registered(body, mutating, validating):
    found = [{hook["name"].partition(".")[0]: hook["failurePolicy"] for hook in hooks} for hooks in hooks_for(body)]
    assert found == [mutating, validating]


def test_exempt_namespaces_never_reach_us_and_create_has_no_condition():
    (pods, nodes), validating = hooks_for(
        "exemptNamespaces: [cni]\npriority: {}\nnodeIdentity: {}", node_failure_policy="Fail"
    )
    assert pods["namespaceSelector"]["matchExpressions"][0]["values"] == ["cni", "guard", "kube-system"]
    assert (pods["reinvocationPolicy"], nodes["failurePolicy"]) == ("IfNeeded", "Fail")
    for hook in (pods, nodes, *validating):
        assert ("matchConditions" in hook) != (hook["rules"][0]["operations"] == ["CREATE"])


@pytest.mark.parametrize(
    "url", ["http://host:1", "host:8443", "https://host:port", "https://", "https://a@host", "https://host?x"]
)
def test_a_url_that_the_api_server_would_refuse_is_refused_first(url):
    with pytest.raises(UserError, match="https://HOST:PORT"):
        Target("guard", url=url)
