"""Comparing a pod with a rule's caps, and saying how it is over them."""

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from webhooks.kube import devices, kinds, resources
from webhooks.kube.fields import FieldPath, dotted
from webhooks.kube.objects import Container, PodSpec
from webhooks.kube.quantity import Amounts, amounts, describe
from webhooks.kube.resources import POD_LEVEL, ResourcesAt
from webhooks.policy.context import PodContext
from webhooks.review import budget
from webhooks.review.finding import About, Reason, Unknown
from webhooks.review.trace import Recorder
from webhooks.sections.requests.settings import CONTAINER, LIMIT, POD, RequestRule
from webhooks.sections.sizing import lower_requests
from webhooks.sections.sizing.lower_requests import Caps
from webhooks.sections.sizing.suggested_patch import RequestLess

T = TypeVar("T")

_REASONS = {POD: Reason.EXCEEDS_MAX_POD, CONTAINER: Reason.EXCEEDS_MAX_CONTAINER, LIMIT: Reason.EXCEEDS_MAX_LIMIT}
# By resource: each amount with its place and its container's name, the largest first.
_Ranked = dict[str, list[tuple[int, ResourcesAt, str]]]


def _ranked(found: Iterator[tuple[ResourcesAt, str, Amounts]]) -> _Ranked:
    ranked: _Ranked = {}
    for place, name, held in found:
        for resource, amount in held.items():
            ranked.setdefault(resource, []).append((amount, place, name))
    return {resource: sorted(each, key=lambda entry: -entry[0]) for resource, each in ranked.items()}


def _lacking(spec: PodSpec, resource: str) -> list[tuple[ResourcesAt, Container, bool]]:
    """The containers that request none of it, each with whether it says zero."""
    held = () if resources.pod_level_requests(spec, {}).get(resource) else resources.containers(spec)
    requests = ((place, each, resources.container_requests(each).get(resource)) for place, each in held)
    return [(place, each, amount == 0) for place, each, amount in requests if not amount]


class Checks:
    """Whatever reads the whole pod is done once for all rules, so a rule costs only as much as it has to report."""

    def __init__(self, context: PodContext, unless: Unknown | None) -> None:
        """`unless` is given if a rule that may match would clamp the pod."""
        self._context, self._spec, self._unless = context, context.counted_spec, unless
        self._known: dict[object, Any] = {}

    def _once(self, read: Callable[..., T], *arguments: Hashable) -> T:
        """`read` goes through the whole spec, so it is paid for from the budget and then remembered."""
        key = read, arguments
        if key not in self._known:
            self._context.budget.spend(self._steps_to_read)
            self._known[key] = read(self._spec, *arguments)
        return cast(T, self._known[key])

    @cached_property
    def _steps_to_read(self) -> int:
        return budget.steps_to_read(self._spec)

    @cached_property
    def _overhead(self) -> Amounts:
        return amounts(self._spec.overhead)

    @cached_property
    def _limit_range_caps(self) -> Caps:
        return lower_requests.caps_of(self._context.limit_ranges)

    @cached_property
    def _requests(self) -> _Ranked:
        held = resources.containers(self._spec)
        return _ranked((place, each.name, resources.container_requests(each)) for place, each in held)

    @cached_property
    def _limits(self) -> _Ranked:
        """A pod-level limit counts where it is the only limit of some container."""
        found = [
            (place, each.name, resources.container_limits(each)) for place, each in resources.containers(self._spec)
        ]
        pod_level = amounts((self._spec.resources or resources.NO_RESOURCES).limits)
        shared = {name: limit for name, limit in pod_level.items() if any(name not in own for _, _, own in found)}
        return _ranked(iter([*found, (POD_LEVEL, "", shared)]))

    def check(self, rule: RequestRule) -> None:
        context, caps = self._context, rule.caps
        requested, reported = context.requested, len(context.findings)
        for resource, most in caps[POD].items():
            if requested.get(resource, 0) > most:
                self._pod_is_over(rule, resource)
        for resource, most in caps[CONTAINER].items():
            # No container requests more than its pod.
            if requested.get(resource, 0) > most:
                self._check_containers(rule, CONTAINER, resource, self._requests)
        for resource in caps[LIMIT]:
            self._check_containers(rule, LIMIT, resource, self._limits)
        if len(context.findings) == reported and (context.facts.unread or not context.facts.complete):
            self._check_all_is_known(rule)
        if rule.capped_devices and (unknown := context.unknown_devices(rule.capped_devices.__contains__)):
            context.cannot_tell(rule, unknown)
        for resource in rule.require:
            self._check_required(rule, resource)
        if context.recorder:
            self._record(context.recorder, rule)

    def _the_most(self, resource: str, cap: int, *, of_pod: bool) -> tuple[int, str]:
        """What the author must come down to, and the words for it. A LimitRange may allow less than the cap."""
        most, why = cap, ""
        if self._context.limit_ranges:
            theirs, overhead = self._limit_range_caps, self._overhead.get(resource, 0) * of_pod
            if (each := theirs.container.get(resource)) is not None and each < cap:
                held = self._once(lower_requests.peak_under, resource, each) + overhead if of_pod else each
                most, why = min(most, held), f"a container {describe(resource, each)}"
            if (whole := theirs.pod.get(resource)) is not None and whole + overhead < most:
                most, why = whole + overhead, f"a pod {describe(resource, whole)}"
        words = f"the most is {describe(resource, most)}"
        return most, f"{words}, and the namespace's LimitRange allows {why}" if why else words

    def _as_written(self, path: FieldPath) -> FieldPath:
        """A device may have been asked for by its class."""
        spec = self._context.draft.spec
        if spec is self._spec or not isinstance(index := path[2], int):
            return path
        container = ((spec.containers if path[1] == "containers" else spec.init_containers) or [])[index]
        written = container.resources or resources.NO_RESOURCES
        requests = ChainMap(written.requests or {}, written.limits or {})
        return *path[:-1], devices.name_written(requests, str(path[-1]), self._context.facts.claimed_resources)

    def _pod_is_over(self, rule: RequestRule, resource: str) -> None:
        amount = self._context.requested[resource]
        terms, path = self._once(resources.arithmetic, resource)
        path = self._as_written(path)
        most, words = self._the_most(resource, rule.caps[POD][resource], of_pod=True)
        advice = f"Request {describe(resource, amount - most)} less; the largest part is {dotted(path)}"
        if self._overhead.get(resource, 0) > most:
            advice = "Its RuntimeClass's overhead alone is more, so ask your platform team"
        detail = f"pod requests {describe(resource, amount)} {resource} ({terms}); {words}. {advice}"
        self._report(rule, POD, (resource,), amount, detail, path)

    def _check_containers(self, rule: RequestRule, field: str, resource: str, ranked: _Ranked) -> None:
        cap, over = rule.caps[field][resource], []
        for entry in ranked.get(resource, ()):
            if entry[0] <= cap:
                break
            over.append(entry)
        for amount, place, name in sorted(over, key=lambda entry: (entry[1][:1] != ("initContainers",), entry[1])):
            size, who = describe(resource, amount), f"container {name}" if place else "the pod"
            has = f"requests {size} {resource}" if field == CONTAINER else f"has a {resource} limit of {size}"
            path = self._as_written(
                ("spec", *place, "resources", "requests" if field == CONTAINER else "limits", resource)
            )
            detail = f"{who} {has}; {self._the_most(resource, cap, of_pod=False)[1]}. Lower {dotted(path)}"
            self._report(rule, field, (name, resource), amount, detail, path)

    def _report(self, rule: RequestRule, field: str, about: About, amount: int, detail: str, path: FieldPath) -> None:
        context, resource = self._context, about[-1]
        cap = most = rule.caps[field][resource]
        too_narrow = ""
        for exception in context.exceptions_to(rule).current if context.rules.exceptions else ():
            if most < (raised := exception.raised.get(field, {}).get(resource, 0)):
                most, too_narrow = raised, exception.name
        if cap < most < amount:
            detail += (
                f". The exception {too_narrow} raises the most to {describe(resource, most)}, "
                f"so {describe(resource, amount - most)} less will do"
            )
        caps = None
        if field == POD:
            caps = Caps(pod={resource: most - self._overhead.get(resource, 0)})
        elif field == CONTAINER:
            caps = Caps(container={resource: most})
        context.violate(
            rule,
            _REASONS[field],
            detail,
            path,
            about,
            {resource: amount - cap},
            [RequestLess(caps=caps)],
            unless=None if field == LIMIT else self._unless,
            lifts=lambda each: not each.raised or amount <= each.raised.get(field, {}).get(resource, 0),
            exception=too_narrow,
        )

    def _check_all_is_known(self, rule: RequestRule) -> None:
        context = self._context
        if rule.max_pod and not self._spec.overhead and (unknown := context.unknown_runtime_class()):
            context.cannot_tell(rule, replace(unknown, what=f"the overhead of {unknown.what}"))
        for resource in rule.caps[POD] | rule.caps[CONTAINER] | rule.caps[LIMIT]:
            if unknown := context.unknown_default_request(resource):
                context.cannot_tell(rule, unknown)

    def _check_required(self, rule: RequestRule, resource: str) -> None:
        context = self._context
        for place, container, is_zero in self._once(_lacking, resource):
            path, unless = resources.request_path(place, resource), None
            # A request of zero is the author's own, which no default replaces.
            if not is_zero and not context.facts.has_every(kinds.LIMIT_RANGE):
                what = f"{context.its_limit_ranges}, as container {container.name} requests no {resource}"
                unless = Unknown(what, path)
            detail = f"container {container.name} requests no {resource}. Set {dotted(path)}"
            context.violate(rule, Reason.REQUEST_MISSING, detail, path, (container.name, resource), unless=unless)

    def _record(self, recorder: Recorder, rule: RequestRule) -> None:
        remarks = recorder.step(rule.id).remarks
        for resource, most in rule.caps[POD].items():
            amount = self._context.requested.get(resource, 0)
            terms = f" ({resources.arithmetic(self._spec, resource)[0]})" if amount else ""
            remarks[resource] = f"{describe(resource, amount)} {resource}{terms} of at most {describe(resource, most)}"
        for resource, most in rule.caps[CONTAINER].items():
            largest = self._requests[resource][0][0] if resource in self._requests else 0
            remarks[f"container {resource}"] = (
                f"{describe(resource, largest)} {resource} in the largest container, "
                f"of at most {describe(resource, most)}"
            )
