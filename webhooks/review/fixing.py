"""One set of lower requests that satisfies every rule about size together, or none."""

from collections.abc import Sequence

from webhooks.kube.admission import limit_ranges
from webhooks.kube.objects import PodSpec
from webhooks.kube.quantity import amounts
from webhooks.review import lowering
from webhooks.review.context import PodContext
from webhooks.review.decision import Fix
from webhooks.review.finding import Finding, Outcome
from webhooks.review.lowering import Caps

# Where a clamped pod records what it asked for.
ORIGINAL_REQUESTS = "kube-admit.io/original-requests"


def is_too_large(findings: Sequence[Finding]) -> bool:
    """A mere warning shapes a fix, but does not call for one."""
    return any(each.caps and each.outcome in (Outcome.DENY, Outcome.WOULD_DENY) for each in findings)


def rebased(caps: Caps, found_on: PodSpec, fixing: PodSpec) -> Caps:
    """A class that is only tried in warn mode brings overhead, for which the pod as it is must leave room."""
    theirs, ours = amounts(found_on.overhead), amounts(fixing.overhead)
    pod = {name: most - theirs.get(name, 0) + ours.get(name, 0) for name, most in caps.pod.items()}
    return Caps(pod, caps.container)


def fix_for(context: PodContext, findings: Sequence[Finding]) -> Fix | None:
    draft, ranges = context.draft, context.limit_ranges
    caps = lowering.tightest(each.caps for each in findings if each.caps)
    # A clamp would scale the fixed manifest by another factor, so every container it lowered is pinned too.
    was_clamped = ORIGINAL_REQUESTS in (draft.metadata.annotations or ())
    lowered = lowering.lower(draft.spec, caps, ranges, include_unchanged=was_clamped)
    if not lowered:
        return None
    subject = context.subject
    defaults = None if context.is_template else limit_ranges.container_defaults(ranges)
    operations = lowering.operations(subject.pod.spec, lowered, subject.locate(("spec",)), defaults)
    return Fix(lowered, operations, lowering.summary(draft.spec, lowered))


def combined(fixes: Sequence[Fix | None]) -> Fix | None:
    """From one entry for each pod that is too large."""
    found = [fix for fix in fixes if fix]
    if not found or len(found) < len(fixes):
        return None
    operations = [operation for fix in found for operation in fix.operations]
    return Fix(found[0].requests, operations, "; ".join(fix.summary for fix in found))
