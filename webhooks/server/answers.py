"""From the bytes of a review to those of its answer, with what the log and the metrics need."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from webhooks import engine
from webhooks.facts import FACT_KINDS, FactsView
from webhooks.kube import kinds
from webhooks.kube.objects import Metadata
from webhooks.policy import Policy
from webhooks.policy.section import NodeSection
from webhooks.review.decision import Decision
from webhooks.review.finding import Finding, Outcome, Reason
from webhooks.review.request import Phase, Request
from webhooks.server import wire

# A guard's call comes beside the ordinary one. It gets the same verdict, but is not warned, counted or logged twice.
GUARD = "/guard"
PHASES = {f"/{phase}": phase for phase in Phase} | {GUARD: Phase.VALIDATE}
_MOST_MISSING = 100


def _one_of_each(findings: Sequence[Finding]) -> list[Finding]:
    chosen = {(each.rule, each.reason, each.outcome): each for each in findings}
    return [Finding(*key, each.detail, note=each.note) for key, each in chosen.items()]


class Answer(msgspec.Struct, frozen=True, gc=False):
    envelope: wire.Envelope
    decision: Decision
    reply: bytes
    # Of what was judged.
    kind: str = "other"
    metadata: Metadata = Metadata()

    def slimmed(self) -> "Answer":
        """Without all that grows with the object, to be passed between processes."""
        decision = self.decision
        violations, warnings, excepted = map(_one_of_each, (decision.violations, decision.warnings, decision.excepted))
        missing = list(dict.fromkeys(decision.missing))[:_MOST_MISSING]
        slim = Decision(violations, warnings, decision.patch[:1], decision.applied, missing=missing, excepted=excepted)
        owner = self.metadata.controller
        metadata = Metadata(generate_name=self.metadata.generate_name, owner_references=[owner] if owner else None)
        return Answer(self.envelope.without_objects(), slim, self.reply, self.kind, metadata)

    def with_our_kinds(self) -> "Answer":
        """Kinds are compared by identity, which a copy has lost."""
        missing = [(FACT_KINDS[kind.type_meta], name) for kind, name in self.decision.missing]
        return replace(self, decision=replace(self.decision, missing=missing))


def to_request(envelope: wire.Envelope, request: Request, route: str, policy: Policy, facts: FactsView) -> Answer:
    decision = engine.review(request, policy, facts)
    if route == GUARD:
        reply = wire.encode(envelope.uid, None, Decision(decision.violations, fix=decision.fix))
    else:
        reply = wire.encode(envelope.uid, request, decision)
    return Answer(envelope, decision, reply, request.kind.name, request.object.metadata)


def unjudged(envelope: wire.Envelope, decision: Decision) -> Answer:
    return Answer(envelope, decision, wire.encode(envelope.uid, None, decision))


def to_envelope(envelope: wire.Envelope, route: str, policy: Policy, facts: FactsView) -> Answer:
    request = wire.request_in(envelope, PHASES[route], policy)
    if request is None:
        return unjudged(envelope, wire.not_judged(envelope))
    return to_request(envelope, request, route, policy, facts)


def out_of_time(envelope: wire.Envelope, size: int, policy: Policy, facts: FactsView) -> Answer:
    """Silence could let a pod or a node through unjudged. A workload may pass, since its pods are judged."""
    is_denied = False
    if (envelope.kind.group, envelope.kind.kind) == ("", kinds.POD.name):
        is_denied = bool(policy.enforcing) and not policy.exempts(envelope.namespace or "", facts.install_namespace)
    elif (envelope.kind.group, envelope.kind.kind) == ("", kinds.NODE.name):
        is_denied = any(isinstance(each, NodeSection) and each.enforces_anything for each in policy.sections)
    detail = f"this review of {size >> 10} KiB could not be judged in time. Try again, or make the object smaller"
    finding = Finding("kube-admit", Reason.TOO_COSTLY, Outcome.DENY if is_denied else Outcome.WARN, detail)
    return unjudged(envelope, Decision([finding]) if is_denied else Decision(warnings=[finding]))
