"""Caps what a pod and each of its containers may request.

Reads the resources of containers, init containers and the pod, and spec.overhead.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

import msgspec

from webhooks.facts import FactsView
from webhooks.kube import cel, kinds, names, pod_cel, resources
from webhooks.kube.fields import FieldError, dotted
from webhooks.kube.objects import PodSpec
from webhooks.kube.patch import Draft
from webhooks.kube.quantity import Amounts, QuantityError, ResourceList, amounts, describe, spell
from webhooks.kube.resources import POD_LEVEL, Holder
from webhooks.policy.guard import Guard, StandingGrant
from webhooks.policy.section import Coverage, PodRule, PodSection
from webhooks.policy.values import check_resources
from webhooks.review import lowering
from webhooks.review.context import PodContext
from webhooks.review.finding import Reason, Unknown
from webhooks.review.fixing import ORIGINAL_REQUESTS
from webhooks.review.lowering import OUT_OF_REACH, Caps

# No container can have this name.
_POD_LEVEL_KEY = "(pod)"


class RequestRule(PodRule, frozen=True):
    """Caps on a pod's effective request and on each container's. Every matching rule applies."""

    section = "requests"
    max_pod: ResourceList = {}
    max_container: ResourceList = {}
    max_limit: ResourceList = {}
    require: tuple[str, ...] = ()
    on_excess: Literal["deny", "clamp"] = "deny"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.max_pod or self.max_container or self.max_limit or self.require):
            raise FieldError((), "needs maxPod, maxContainer, maxLimit or require")
        check_resources(self.max_pod, ("maxPod",))
        check_resources(self.max_container, ("maxContainer",))
        check_resources(self.max_limit, ("maxLimit",))
        for index, resource in enumerate(self.require):
            names.check_resource(resource, ("require", index))

    @cached_property
    def caps(self) -> Caps:
        return Caps(amounts(self.max_pod), amounts(self.max_container))

    def keeps(self, raised: Amounts) -> str:
        """CEL that proves a pod to keep this rule."""
        return cel.all_of(
            *(
                pod_cel.pod_requests_at_most(name, max(most, raised.get(name, 0)))
                for name, most in self.caps.pod.items()
            ),
            *(pod_cel.containers_at_most("requests", name, most) for name, most in self.caps.container.items()),
            *(pod_cel.containers_at_most("limits", name, most) for name, most in amounts(self.max_limit).items()),
            *map(pod_cel.all_containers_request, self.require),
        )


class Requests(PodSection, frozen=True):
    """Denies or clamps pods that request too much."""

    section = "requests"
    has_own_checks = False
    has_pod_caps = True
    rules: tuple[RequestRule, ...] = ()

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage(patches=any(rule.on_excess == "clamp" for rule in self.rules), resizes=True)

    def mutate(self, context: PodContext) -> None:
        if context.draft.disown(ORIGINAL_REQUESTS):
            context.changed(self, ("metadata", "annotations"), f"would remove the annotation {ORIGINAL_REQUESTS}")
        if self.coverage.patches:
            for rule in context.matching(self):
                if rule.on_excess == "clamp":
                    _clamp(context, rule)

    def validate(self, context: PodContext) -> None:
        rules, unless = context.matching(self), None
        if any(isinstance(rule, RequestRule) and rule.on_excess == "clamp" for rule in context.undecided):
            unless = context.unknown_labels
        for rule in rules:
            reported = len(context.findings)
            _check_pod(context, rule, unless)
            _check_containers(context, rule, unless)
            if len(context.findings) == reported and rule.max_pod and context.draft.spec.runtime_class_name:
                _check_overhead_is_known(context, rule)
            if rule.max_limit:
                _check_limits(context, rule)
            if rule.require:
                _check_required(context, rule)
            if context.steps is not None:
                _remark_on_caps(context, rule)

    def guards(self, facts: FactsView, grants: Sequence[StandingGrant]) -> Iterator[Guard]:
        for rule in self.rules:
            if rule.enforced:
                is_patch = rule.on_excess == "clamp"
                yield Guard(
                    rule.id, rule.pods, rule.keeps({}), also="resize", is_patch=is_patch, keeps_raised=rule.keeps
                )

    def unpatch(self, context: PodContext) -> None:
        draft = context.draft
        draft.disown(ORIGINAL_REQUESTS)
        originals = _recorded(draft)
        restored: lowering.Requests = {
            holder: dict(originals[key]) for holder, key in _record_keys(draft.spec).items() if key in originals
        }
        draft.change_resources(lowering.new_resources(draft.spec, restored), ())
        draft.unannotate(ORIGINAL_REQUESTS)


def _clamp(context: PodContext, rule: RequestRule) -> None:
    draft = context.draft
    lowered = lowering.lower(draft.spec, rule.caps, context.limit_ranges)
    if not lowered:
        return
    before, summary = context.requested, lowering.summary(draft.spec, lowered)
    changed = dict.fromkeys(resource for requests in lowered.values() for resource in requests)
    had = ", ".join(f"{describe(resource, before[resource])} {resource}" for resource in changed)
    would, did = (
        f"pod requests {had}; to fit the caps they {verb} lowered to {summary}"
        for verb in ("would be", "will be" if context.is_template else "were")
    )
    draft.annotate(ORIGINAL_REQUESTS, _originals(draft, lowered))
    draft.change_resources(lowering.new_resources(draft.spec, lowered), lowering.operations(draft.spec, lowered))
    holder, requests = next(iter(lowered.items()))
    context.changed(rule, resources.request_path(holder, next(iter(requests))), would, did, Reason.CLAMPED)


def _recorded(draft: Draft) -> dict[str, dict[str, str]]:
    try:
        text = (draft.metadata.annotations or {}).get(ORIGINAL_REQUESTS, "{}")
        record = msgspec.json.decode(text, type=dict[str, dict[str, str]])
        for requests in record.values():
            amounts(requests)
        return record
    except (msgspec.DecodeError, QuantityError):
        return {}


def _record_keys(spec: PodSpec) -> dict[Holder, str]:
    return {holder: container.name for holder, container in resources.containers(spec)} | {POD_LEVEL: _POD_LEVEL_KEY}


def _originals(draft: Draft, lowered: lowering.Requests) -> str:
    """Requests by container name. A pod clamped again, after a sidecar is injected, keeps its first record."""
    spec, originals, keys = draft.spec, _recorded(draft), _record_keys(draft.spec)
    before = {holder: resources.container_requests(container) for holder, container in resources.containers(spec)}
    before[POD_LEVEL] = resources.pod_level_requests(spec, resources.containers_total(spec))
    for holder, requests in lowered.items():
        for resource in requests:
            originals.setdefault(keys[holder], {}).setdefault(resource, spell(resource, before[holder][resource]))
    return msgspec.json.encode(originals).decode()


def _check_pod(context: PodContext, rule: RequestRule, unless: Unknown | None) -> None:
    requested = context.requested
    for resource, most in rule.caps.pod.items():
        if (excess := requested.get(resource, 0) - most) > 0:
            terms, path = resources.arithmetic(context.draft.spec, resource)
            detail = (
                f"pod requests {describe(resource, most + excess)} {resource} ({terms}); "
                f"the most is {describe(resource, most)}. "
                f"Request {describe(resource, excess)} less; the largest part is {dotted(path)}"
            )
            magnitude, caps = {resource: excess}, Caps(pod={resource: most})
            context.violate(rule, Reason.EXCEEDS_MAX_POD, detail, path, (resource,), magnitude, caps, unless=unless)


def _check_containers(context: PodContext, rule: RequestRule, unless: Unknown | None) -> None:
    spec, requested = context.draft.spec, context.requested
    # No container requests more than its pod, unless a pod-level request stands in for their total.
    at_risk = {
        name: most for name, most in rule.caps.container.items() if spec.resources or requested.get(name, 0) > most
    }
    if not at_risk:
        return
    for holder, container in resources.containers(spec):
        requests = resources.container_requests(container)
        for resource, most in at_risk.items():
            if (excess := requests.get(resource, 0) - most) > 0:
                path = resources.request_path(holder, resource)
                detail = (
                    f"container {container.name} requests {describe(resource, most + excess)} {resource}; "
                    f"the most is {describe(resource, most)}. Lower {dotted(path)}"
                )
                about, caps = (container.name, resource), Caps(container={resource: most})
                reason = Reason.EXCEEDS_MAX_CONTAINER
                context.violate(rule, reason, detail, path, about, {resource: excess}, caps, unless=unless)


def _check_overhead_is_known(context: PodContext, rule: RequestRule) -> None:
    spec = context.draft.spec
    if spec.overhead or context.facts.has_every(kinds.RUNTIME_CLASS):
        return
    if not context.runtime_class(spec.runtime_class_name or ""):
        what = f"the overhead of RuntimeClass {spec.runtime_class_name}"
        context.cannot_tell(rule, Unknown(what, ("spec", "runtimeClassName")))


def _check_limits(context: PodContext, rule: RequestRule) -> None:
    caps = amounts(rule.max_limit)
    for holder, container in resources.containers(context.draft.spec):
        for resource, limit in resources.container_limits(container).items():
            if (excess := limit - caps.get(resource, limit)) > 0:
                path = ("spec", *holder, "resources", "limits", resource)
                detail = (
                    f"container {container.name} has a {resource} limit of {describe(resource, limit)}; "
                    f"the most is {describe(resource, caps[resource])}. Lower {dotted(path)}"
                )
                about = container.name, resource
                context.violate(rule, Reason.EXCEEDS_MAX_LIMIT, detail, path, about, {resource: excess}, OUT_OF_REACH)


def _check_required(context: PodContext, rule: RequestRule) -> None:
    spec = context.draft.spec
    pod_level = resources.pod_level_requests(spec, {})
    for holder, container in resources.containers(spec):
        requests = resources.container_requests(container)
        for resource in rule.require:
            if requests.get(resource) or pod_level.get(resource):
                continue
            path, unless = resources.request_path(holder, resource), None
            # A request of zero is the author's own, which no default replaces.
            if resource not in requests and not context.facts.has_every(kinds.LIMIT_RANGE):
                what = (
                    f"the LimitRanges of namespace {context.request.namespace}, as container "
                    f"{container.name} requests no {resource}"
                )
                unless = Unknown(what, path)
            detail = f"container {container.name} requests no {resource}. Set {dotted(path)}"
            context.violate(rule, Reason.REQUEST_MISSING, detail, path, (container.name, resource), unless=unless)


def _remark_on_caps(context: PodContext, rule: RequestRule) -> None:
    spec = context.draft.spec
    for resource, most in rule.caps.pod.items():
        amount = context.requested.get(resource, 0)
        terms = f" ({resources.arithmetic(spec, resource)[0]})" if amount else ""
        context.remark(
            rule, resource, f"{describe(resource, amount)} {resource}{terms} of at most {describe(resource, most)}"
        )
    for resource, most in rule.caps.container.items():
        largest = max(
            (resources.container_requests(each).get(resource, 0) for _, each in resources.containers(spec)), default=0
        )
        text = (
            f"{describe(resource, largest)} {resource} in the largest container, of at most {describe(resource, most)}"
        )
        context.remark(rule, f"container {resource}", text)
