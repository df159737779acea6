"""Exceptions: a rule's violations lifted, or its cap raised, for some pods and for a while."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import cached_property

from msgspec.structs import replace

from webhooks.kube.fields import FieldError
from webhooks.kube.quantity import Amounts, ResourceList, amounts, describe
from webhooks.messages.text import one_line, plural
from webhooks.policy.matching import Compiled, PodMatch
from webhooks.policy.section import Caution
from webhooks.policy.values import check_label, check_resources
from webhooks.review.context import PodContext
from webhooks.review.finding import Finding, Outcome, Reason
from webhooks.review.lowering import Caps

NOTICE = timedelta(days=14)


def parse_time(text: str, *, end_of_day: bool = False) -> float:
    """A date in UTC, or a time with its zone. Raises ValueError."""
    is_date = re.fullmatch(r"\d{4}-\d\d-\d\d", text)
    try:
        moment = (
            datetime.combine(date.fromisoformat(text), datetime.min.time(), UTC)
            if is_date
            else datetime.fromisoformat(text)
        )
    except ValueError:
        raise ValueError(
            f"{text[:40]!r} is not a date such as 2030-01-15 or a time such as 2030-01-15T18:00:00Z"
        ) from None
    if moment.tzinfo is None:
        raise ValueError(f"{text!r} has no time zone; end it with Z or an offset such as +02:00")
    return moment.timestamp() + (86400 if is_date and end_of_day else 0)


class PolicyException(Compiled, frozen=True, kw_only=True):
    """Lifts the violations of some rules for the pods that match, until it expires. It never stops a patch."""

    name: str
    rules: tuple[str, ...]
    match: PodMatch
    max_pod: ResourceList = {}
    expires: str
    reason: str = ""

    def __post_init__(self) -> None:
        check_label(self.name, ("name",))
        if not self.rules:
            raise FieldError(("rules",), "is empty; name a rule, such as requests/ceiling")
        if not self.match.narrows_namespaces:
            raise FieldError(("match",), "must name namespaces, or a label that they carry: authors choose all else")
        check_resources(self.max_pod, ("maxPod",))
        try:
            _ = self.ends
        except ValueError as error:
            raise FieldError(("expires",), f"{error}. For no end, write never") from None

    @cached_property
    def id(self) -> str:
        return f"exceptions/{self.name}"

    @cached_property
    def ends(self) -> float:
        return math.inf if self.expires == "never" else parse_time(self.expires, end_of_day=True)

    @cached_property
    def raised(self) -> Amounts:
        return amounts(self.max_pod)

    def notice(self, now: float) -> str | None:
        """What to say once its end is near or past."""
        if now >= self.ends:
            return f"exception {self.name} lapsed on {self.expires}"
        if self.ends - now <= NOTICE.total_seconds():
            days = int((self.ends - now) // 86400)
            left = plural(days, "day") if days else "less than a day"
            return f"exception {self.name} expires on {self.expires}, in {left}"
        return None

    def is_about(self, finding: Finding) -> bool:
        return not self.max_pod or (finding.reason == Reason.EXCEEDS_MAX_POD and finding.about[0] in self.raised)


def expiry_cautions(exceptions: Sequence[PolicyException], now: float) -> Iterator[Caution]:
    for index, exception in enumerate(exceptions):
        if notice := exception.notice(now):
            remedy = "Pods that need it are refused after that. `kube-admit audit` names them; extend it or remove it"
            yield Caution(("exceptions", index, "expires"), notice, remedy)


def by_rule(exceptions: Sequence[PolicyException]) -> dict[str, list[PolicyException]]:
    grouped: dict[str, list[PolicyException]] = {}
    for exception in exceptions:
        for rule in exception.rules:
            grouped.setdefault(rule, []).append(exception)
    return grouped


class Exceptions:
    """Applies a policy's exceptions to the violations of one pod."""

    def __init__(self, exceptions: Mapping[str, Sequence[PolicyException]], context: PodContext) -> None:
        self._exceptions, self._context = exceptions, context
        self._matching: dict[str, list[tuple[PolicyException, bool | None]]] = {}

    def _for(self, rule: str) -> list[tuple[PolicyException, bool | None]]:
        """One that names a section covers all of its rules."""
        if rule not in self._matching:
            named = [
                each for key in dict.fromkeys((rule, rule.partition("/")[0])) for each in self._exceptions.get(key, ())
            ]
            verdicts = [(each, each.match.selects(self._context)) for each in named]
            self._matching[rule] = [pair for pair in verdicts if pair[1] is not False]
        return self._matching[rule]

    def applied_to(self, finding: Finding) -> Finding:
        if finding.outcome is not Outcome.DENY or finding.reason == Reason.UNKNOWN_FACT:
            return finding
        about = [pair for pair in self._for(finding.rule) if pair[0].is_about(finding)]
        now = self._context.request.time
        current = [each for each, selects in about if selects and now < each.ends]
        if enough := [each for each in current if self._excess(each, finding) <= 0]:
            return _lifted(finding, max(enough, key=lambda each: each.ends))
        if any(selects is None and now < each.ends for each, selects in about):
            return replace(finding, unless=self._context.unknown_labels)
        if current:
            return self._still_over(finding, min(current, key=lambda each: self._excess(each, finding)))
        if lapsed := [each for each, selects in about if selects]:
            last = max(lapsed, key=lambda each: each.ends)
            detail = f"{finding.detail}. The exception {last.name} lapsed on {last.expires}"
            return replace(finding, detail=detail, exception=last.name)
        return finding

    def _excess(self, exception: PolicyException, finding: Finding) -> int:
        if not exception.max_pod:
            return 0
        resource = finding.about[0]
        return self._context.requested.get(resource, 0) - exception.raised[resource]

    def _still_over(self, finding: Finding, exception: PolicyException) -> Finding:
        resource, excess = finding.about[0], self._excess(exception, finding)
        if excess >= finding.magnitude[resource]:
            return finding
        most = exception.raised[resource]
        detail = (
            f"{finding.detail}. The exception {exception.name} raises the most to {describe(resource, most)}, "
            f"so {describe(resource, excess)} less will do"
        )
        return replace(finding, detail=detail, caps=Caps(pod={resource: most}), exception=exception.name)


def _lifted(finding: Finding, exception: PolicyException) -> Finding:
    until = "" if exception.expires == "never" else f" until {exception.expires}"
    why = f" ({one_line(exception.reason)})" if exception.reason else ""
    detail = f"allowed by the exception {exception.name}{until}{why}. Without it: {finding.detail}"
    return replace(finding, outcome=Outcome.EXCEPTED, detail=detail, caps=None, unless=None, exception=exception.name)
