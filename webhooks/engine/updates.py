"""Whether a finding is new or larger than what an object had before an update."""

import itertools
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from webhooks.kube.objects import Container, Resources
from webhooks.kube.quantity import ResourceList, milli
from webhooks.review.finding import ANY, Finding, Key, Outcome
from webhooks.review.subjects import Subject


class _Baseline:
    """The findings of the old object, kept by key so that a comparison takes no longer for thousands of them."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self._largest: dict[tuple[Key, Outcome], dict[str, float]] = {}
        for finding in findings:
            largest = self._largest.setdefault((finding.key, finding.outcome), {})
            for name, size in finding.magnitude.items():
                largest[name] = max(size, largest.get(name, 0))

    def covers(self, finding: Finding) -> bool:
        for about in itertools.product(*({part, ANY} for part in finding.about)):
            largest = self._largest.get(((finding.rule, finding.reason, about), finding.outcome))
            if largest is not None and all(size <= largest.get(name, 0) for name, size in finding.magnitude.items()):
                return True
        return False


def _lesser(old: ResourceList | None, new: ResourceList | None) -> ResourceList | None:
    """Going to zero is no shrinking, as it takes the request away."""
    lower = {name: each for name, each in (new or {}).items() if name in (old or ()) and milli(each) > 0}
    return old and {name: min(each, lower.get(name, each), key=milli) for name, each in old.items()}


def _shrunk(old: Resources | None, new: Resources | None) -> Resources | None:
    if not (old and new):
        return old
    # A limit stands in for a missing request, so a first request may lower it too.
    requests = {name: each for name, each in (old.limits or {}).items() if name in (new.requests or ())}
    requests = _lesser(requests | (old.requests or {}), new.requests) or {}
    return replace(old, requests=requests or old.requests, limits=_lesser(old.limits, new.limits))


def _shrunk_containers(old: list[Container] | None, new: list[Container] | None) -> list[Container] | None:
    kept = {each.name: each.resources for each in new or ()}
    return old and [
        replace(each, resources=_shrunk(each.resources, kept[each.name])) for each in old if each.name in kept
    ]


def baselines(old: Subject, new: Subject) -> Iterator[Subject]:
    """The old pod, and the old pod with only the update's reductions made.

    Whatever the second is found to have came by shrinking alone, so it is no worse, whichever reason it has.
    """
    yield old
    before, after = old.pod.spec, new.pod.spec
    smaller = replace(
        before,
        containers=_shrunk_containers(before.containers, after.containers) or before.containers,
        init_containers=_shrunk_containers(before.init_containers, after.init_containers),
        resources=_shrunk(before.resources, after.resources),
    )
    if smaller != before:
        yield replace(old, pod=replace(old.pod, spec=smaller))


def new_or_worse(findings: Iterable[Finding], before: Iterable[Finding], *, is_template: bool) -> list[Finding]:
    """A template that keeps a violation is warned of it, and a running pod is not."""
    baseline, kept = _Baseline(before), []
    for finding in findings:
        if not baseline.covers(finding):
            kept.append(finding)
        elif is_template and finding.outcome is Outcome.DENY:
            detail = f"{finding.detail}. This is no worse than before, but its new pods will be refused"
            kept.append(replace(finding, outcome=Outcome.WARN, detail=detail))
        elif is_template:
            kept.append(finding)
    return kept
