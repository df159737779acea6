import pytest

from tests.support.deciding import policy_of
from webhooks.errors import UserError
from webhooks.manifests.files import to_yaml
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
        ("reservedTaints: {rules: [{name: a, key: a}]}", {}, PODS | {"pod-updates": "Fail", "bindings": "Fail"}),
        ("nodeIdentity: {}", {"nodes": "Ignore"}, {"node-updates": "Ignore", "node-marks": "Fail"}),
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


def tenants(count, cap):
    rules = [
        {"name": f"t{each}", "match": {"namespaces": [f"t{each}"]}, "maxPod": {"cpu": cap(each)}}
        for each in range(count)
    ]
    hooks = hooks_for(to_yaml([{"requests": {"rules": rules}}]), pod_failure_policy="guarded")[1]
    return hooks[0]["failurePolicy"], sum(hook["name"].startswith("guard-") for hook in hooks)


def test_tenants_with_the_same_cap_share_a_guard_and_guards_too_many_to_store_give_way_to_failing_closed():
    assert tenants(1000, lambda each: 1 + each % 3) == ("Ignore", 3)
    assert tenants(1000, lambda each: 1 + each) == ("Fail", 0)
