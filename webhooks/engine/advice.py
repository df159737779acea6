"""Ending each finding with advice that can be obeyed. A remedy is tried on the pod before it is given."""

import itertools
from collections.abc import Sequence

from msgspec.structs import replace

from webhooks.engine.passes import Passes, Review
from webhooks.engine.stored_pods import before_admission
from webhooks.kube.objects import Pod
from webhooks.kube.patch import Draft
from webhooks.messages.text import listing, sentence
from webhooks.policy.context import PodContext
from webhooks.review.budget import STEPS_FOR_ADVICE, OverBudget
from webhooks.review.finding import ASK, Finding, Key, Outcome, Reason, Remedy

# Each costs as much as judging the pod. Past this many, remedies are given untried.
_MOST_TRIES = 16


def _refuses(finding: Finding) -> bool:
    return finding.is_denial or finding.reason is Reason.CLASS_MISSING


class _Tries:
    def __init__(self, review: Review, context: PodContext, found: Sequence[Finding]) -> None:
        self._review, self._context, self._found = review, context, found
        # An update cannot be taken through admission again.
        self._left = 0 if context.is_pod_update else _MOST_TRIES
        self._written: Pod | None = context.subject.pod if context.is_template else None
        self._passes: dict[bool, Passes] = {}

    def _with_own_budget(self, *, is_tried: bool) -> Passes:
        """Running out here must not change the verdict."""
        if is_tried not in self._passes:
            policy = self._review.policy
            rules = policy.everything if is_tried else policy.enforcing
            self._passes[is_tried] = Passes(self._review, rules, (), STEPS_FOR_ADVICE)
        return self._passes[is_tried]

    def _known(self, *, is_tried: bool) -> set[Key]:
        return {
            each.key for each in self._found if _refuses(each) and (is_tried or each.outcome is not Outcome.WOULD_DENY)
        }

    def works(self, finding: Finding, remedy: Remedy) -> bool:
        """Whether it ends this finding, and brings no denial that the pod does not have already."""
        if remedy.edit is None or not self._left:
            return True
        self._left -= 1
        subject = self._context.subject
        is_tried = finding.outcome is Outcome.WOULD_DENY or finding.rule in self._review.policy.tried_ids
        try:
            if self._written is None:
                self._written = before_admission(
                    self._with_own_budget(is_tried=False), subject.pod, self._context.facts
                )
            remedy.edit(draft := Draft(self._written))
            after = self._with_own_budget(is_tried=is_tried).judge(replace(subject, pod=draft.pod))
        except OverBudget:
            self._left = 0
            return True
        known = self._known(is_tried=is_tried)
        refusing = [each.key for each in after if _refuses(each)]
        return known.issuperset(refusing) and all(each.key != finding.key for each in after)


def _in_words(remedies: Sequence[Remedy]) -> str:
    parts = []
    for words, group in itertools.groupby(remedies, lambda each: each.words):
        choices = [each.choice for each in group if each.choice]
        parts.append(f"{words} {'one of ' * (len(choices) > 1)}{listing(choices)}" if choices else words)
    return sentence(", or ".join(parts))


def advised(review: Review, context: PodContext, findings: list[Finding], found: Sequence[Finding]) -> list[Finding]:
    """`found` is all that is wrong with the pod, of which an update reports only `findings`."""
    tries = _Tries(review, context, found)
    # What both mutating and validating find is tried once.
    result = {each.identity: each for each in findings}
    for identity, finding in result.items():
        detail = finding.detail
        if remedies := [each for each in finding.remedies if each.words]:
            working = [each for each in remedies if not each.is_last_resort and tries.works(finding, each)]
            detail += f". {_in_words(working or [each for each in remedies if each.is_last_resort] or [ASK])}"
        if finding.remedies:
            result[identity] = replace(finding, detail=detail, remedies=())
    return list(result.values())
