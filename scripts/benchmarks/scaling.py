"""How a review's time grows with the cluster and with the pod. No HTTP, which would hide the growth."""

import json
import time
from collections.abc import Iterator, Sequence
from statistics import median

import msgspec

from benchmarks import reviews
from benchmarks.nodes import realistic_node
from benchmarks.setting import POLICY, Row, Setting
from devcluster.client import Object
from webhooks import engine
from webhooks.errors import UserError
from webhooks.facts import Facts
from webhooks.facts.snapshot import read_snapshot
from webhooks.kube.objects import Node
from webhooks.policy import Policy
from webhooks.review.request import Phase
from webhooks.sections import load_policy, parse_policy
from webhooks.server import wire

_FIT = b"{apiVersion: kube-admit.io/v1, kind: Policy, fit: {mode: enforce}}"
_AFFINITY = [
    {"key": "example.com/pool", "operator": "NotIn", "values": ["small"]},
    {"key": "example.com/generation", "operator": "Lt", "values": ["6"]},
]
_PLACEMENTS: list[Object] = [
    {},
    {"nodeSelector": {"topology.kubernetes.io/zone": "north-1a"}},
    {"tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}]},
    {
        "affinity": {
            "nodeAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": {
                    "nodeSelectorTerms": [{"matchExpressions": _AFFINITY}]
                }
            }
        }
    },
]

_Case = tuple[Sequence[bytes], Policy, Facts]


def _with_spec(review: Object, **fields: object) -> bytes:
    pod = review["request"]["object"]
    return json.dumps(
        review | {"request": review["request"] | {"object": pod | {"spec": pod["spec"] | fields}}}
    ).encode()


def _seconds(cases: Sequence[_Case], rounds: int, phases: Sequence[Phase], *, allowed: bool) -> list[float]:
    """The median time for one review of each case, from its bytes to its answer's."""
    times: list[list[float]] = [[] for _ in cases]
    for _ in range(rounds):
        for taken, (bodies, policy, facts) in zip(times, cases, strict=True):
            started = time.perf_counter()
            for body in bodies:
                for phase in phases:
                    envelope, request = wire.decode(body, phase, policy)
                    assert request is not None
                    decision = engine.review(request, policy, facts)
                    wire.encode(envelope.uid, request, decision)
                if decision.allowed != allowed:
                    raise UserError("a review did not get the verdict that it was made for")
            taken.append((time.perf_counter() - started) / len(bodies))
    return [median(each) for each in times]


def _fit(corpus: list[Object]) -> Iterator[Row]:
    policy, clusters = parse_policy("", _FIT), [Facts(), Facts()]
    for facts, count in zip(clusters, (10, 5000), strict=True):
        for index in range(count):
            facts.put(msgspec.convert(realistic_node(index), Node))
    for outcome, cores, gibibytes in (("pass", 1, 1), ("are denied", 50, 40)):
        bodies = []
        for index, review in enumerate(corpus):
            requests = {"cpu": f"{cores * 1000 + index}m", "memory": f"{gibibytes * (1 + index % 5) * 1024 + index}Mi"}
            container = review["request"]["object"]["spec"]["containers"][0] | {"resources": {"requests": requests}}
            bodies.append(_with_spec(review, containers=[container], **_PLACEMENTS[index % len(_PLACEMENTS)]))
        few, many = _seconds([(bodies, policy, each) for each in clusters], 21, [Phase.VALIDATE], allowed=cores == 1)
        result = f"{many / few:.2f}x ({many * 1e6:.0f} against {few * 1e6:.0f} µs)"
        yield Row(f"`fit` at 5,000 nodes beside 10, pods that {outcome}", result, "within 1.5x", many <= 1.5 * few)


def _large_pods(setting: Setting, review: Object) -> Iterator[Row]:
    policy, facts = load_policy(str(POLICY)), Facts()
    for fact in read_snapshot(str(setting.snapshot)):
        facts.put(fact)
    sandboxed = review | {"request": review["request"] | {"namespace": "batch-0"}}
    parts = {
        "containers": lambda index: {"name": f"c{index}", "resources": {"requests": {"cpu": "7"}}},
        "tolerations": lambda index: {"key": "example.com/sandbox", "value": str(index), "effect": "NoExecute"},
    }
    for field, part in parts.items():
        cases = [
            ([_with_spec(sandboxed, **{field: list(map(part, range(count)))})], policy, facts)
            for count in (1000, 10_000)
        ]
        few, many = _seconds(cases, 7, list(Phase), allowed=False)
        result = f"{many / few:.1f}x ({many * 1000:.0f} against {few * 1000:.0f} ms)"
        yield Row(f"A denied pod with 10,000 {field} beside 1,000", result, "linear: within 15x", many <= 15 * few)


def measure(setting: Setting) -> Iterator[Row]:
    yield from _fit(reviews.varied(setting))
    yield from _large_pods(setting, setting.review)
