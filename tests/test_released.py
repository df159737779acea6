"""What programs were written against."""

import msgspec

from tests.support.objects import ROOT, container, pod


def test_the_engine_is_still_called_through_its_first_imports():
    from webhooks.admission import Phase, Request
    from webhooks.decision import Decision, Reason
    from webhooks.engine import review
    from webhooks.facts import Facts
    from webhooks.kube import kinds
    from webhooks.kube.objects import Pod
    from webhooks.policy.file import load_policy
    from webhooks.snapshot import read_snapshot

    facts = Facts()
    for fact in read_snapshot(str(ROOT / "tests/stored/snapshot-v1.yaml")):
        facts.put(fact)
    request = Request(Phase.VALIDATE, kinds.POD, msgspec.convert(pod(container(cpu=9)), Pod), None, "team")
    decision = review(request, load_policy(str(ROOT / "tests/stored/policy-v1.yaml")), facts)
    assert isinstance(decision, Decision)
    assert decision.violations[0].reason is Reason.EXCEEDS_MAX_POD
