import json
import random

from aiohttp.test_utils import RawTestServer
from hypothesis import given
from hypothesis import strategies as st

from tests.support import generated
from tests.support.damage import damaged
from tests.support.deciding import facts_of
from tests.support.objects import ROOT, container, namespace, node, pod, workload
from tests.support.reviews import review_of
from webhooks import engine
from webhooks.kube import kinds
from webhooks.kube.objects import Name, PriorityClass
from webhooks.kube.quantity import QuantityError
from webhooks.review.decision import Decision
from webhooks.review.finding import Finding, Outcome
from webhooks.review.request import Phase
from webhooks.server import webhook, wire
from webhooks.server.metrics import MOST_VIOLATION_SERIES, Metrics
from webhooks.server.policy_file import PolicyFile
from webhooks.server.webhook import Webhook

POLICY = PolicyFile(str(ROOT / "tests/stored/policy-v1.yaml"), Metrics())
FACTS = facts_of(
    *generated.CLASSES,
    namespace("guest-1"),
    node("p-0", "sandbox:NoSchedule", labels={"pair": "p"}, cpu=2, memory="1Gi"),
)


def seed_reviews():
    rng = random.Random(8)
    for index in range(12):
        value, nodes = generated.pod_and_nodes(rng, "p", "guest-1")
        value["metadata"]["labels"] = {"preview": "yes" if index % 2 else "no"}
        yield from (
            review_of(value),
            review_of(workload("CronJob", value)),
            review_of(value, value, subResource="resize"),
        )
    yield from (review_of(nodes[0]), review_of(nodes[0], nodes[0]))


@given(st.sampled_from(list(seed_reviews())).flatmap(damaged), st.sampled_from(Phase))
def test_any_damage_to_a_review_gives_an_answer_or_a_400(review, phase):
    try:
        envelope, request = wire.decode(json.dumps(review).encode(), phase, POLICY.policy)
        decision = engine.review(request, POLICY.policy, FACTS) if request else wire.not_judged(envelope)
    except (wire.BadReview, QuantityError):
        return
    response = json.loads(wire.encode(envelope.uid, request, decision))["response"]
    assert response["uid"] == review["request"]["uid"]
    assert all(each.isprintable() for each in response.get("warnings", ()))
    assert "patch" not in response or (phase is Phase.MUTATE and response["allowed"])


async def test_our_own_failure_is_a_500_and_never_a_denial(aiohttp_client):
    async def broken(_):
        raise RuntimeError("hunter2")

    client = await aiohttp_client(RawTestServer(Webhook(POLICY, FACTS, Metrics(), broken).handle))
    response = await client.post("/mutate", json=review_of(pod(priorityClassName="absent")))
    assert (response.status, "hunter2" in await response.text()) == (500, False)


def test_violations_are_counted_in_a_bounded_number_of_series():
    metrics, denial = Metrics(), Decision([Finding("requests/cap", "ExceedsMaxPod", Outcome.DENY, "")])
    for index in range(MOST_VIOLATION_SERIES + 50):
        metrics.count("validate", "Pod", f"team-{index}", "denied", denial, 0)
    (family,) = (each for each in metrics.registry.collect() if each.name == "kube_admit_violations")
    counts = {sample.labels["namespace"]: sample.value for sample in family.samples}
    assert (len(counts), counts["(other)"]) == (MOST_VIOLATION_SERIES + 1, 50)


def large(value):
    value["metadata"]["annotations"] = {"padding": "x" * 70_000}
    return value


async def test_a_large_review_is_judged_apart_with_the_same_answer_and_live_reads(aiohttp_client):
    async def read(missing):
        return [PriorityClass(Name(name), 5) for kind, name in missing if kind is kinds.PRIORITY_CLASS]

    metrics = Metrics()
    client = await aiohttp_client(RawTestServer(Webhook(POLICY, FACTS, metrics, read).handle))
    for review in [*seed_reviews(), review_of(pod(priorityClassName="new")), review_of(pod(container(cpu="much")))]:
        for route in ("/mutate", "/validate", "/guard"):
            padded = review | {"request": review["request"] | {"padding": "x" * 70_000}}
            replies = [await client.post(route, json=each) for each in (review, padded)]
            inline, apart = [(each.status, await each.text()) for each in replies]
            assert inline == apart
    (family,) = (each for each in metrics.registry.collect() if each.name == "kube_admit_decisions")
    assert {each.value % 2 for each in family.samples} == {0}


async def test_running_out_of_time_never_passes_a_pod(aiohttp_client, monkeypatch):
    monkeypatch.setattr(webhook, "JUDGING_SECONDS", 0)
    client = await aiohttp_client(RawTestServer(Webhook(POLICY, FACTS, Metrics(), None).handle))
    answers = []
    for value in (pod(), workload("Job", pod()), pod(namespace="kube-system")):
        answers.append((await (await client.post("/validate", json=review_of(large(value)))).json())["response"])
    assert [each["allowed"] for each in answers] == [False, True, True]
    assert answers[0]["status"]["details"]["causes"][0]["reason"] == "TooCostly"
    assert "could not be judged in time" in answers[1]["warnings"][0]
