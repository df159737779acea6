"""Whether a finding is new or larger than what an object had before an update."""

import itertools
from collections.abc import Iterable

from webhooks.review.finding import ANY, Finding, Key, Outcome


class Baseline:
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
