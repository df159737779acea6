"""An operator adds labels to its pods. A violation that such a label would cure is only a warning."""

from collections.abc import Sequence

from msgspec.structs import replace

from webhooks.kube.objects import Labels
from webhooks.messages.text import listing
from webhooks.review.finding import Finding, Outcome, Reason
from webhooks.review.subjects import Subject

_DENIALS = (Outcome.DENY, Outcome.WOULD_DENY)


def labelled(subject: Subject, labels: Labels) -> Subject:
    metadata = subject.pod.metadata
    return replace(
        subject, pod=replace(subject.pod, metadata=replace(metadata, labels=labels | (metadata.labels or {})))
    )


def softened(findings: list[Finding], with_labels: Sequence[Finding], labels: Labels) -> list[Finding]:
    known = {each.key for each in findings}
    # Opting in to a clamp is the author's choice, and no operator's.
    if any(each.reason == Reason.CLAMPED and each.key not in known for each in with_labels):
        return findings
    standing = {each.key for each in with_labels if each.outcome in _DENIALS}
    # The label may only hand the pod to another rule with the same objection.
    handed_on = {key[1:] for key in standing - known}
    why = f"(only a warning: its operator may add the label {listing(list(labels))})"
    return [
        each
        if each.outcome not in _DENIALS or each.key in standing or each.key[1:] in handed_on
        else replace(each, outcome=Outcome.WARN, detail=f"{each.detail} {why}")
        for each in findings
    ]
