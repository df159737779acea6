"""Lowering a pod's requests until it fits under caps. Limits are never touched."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from webhooks.kube import patch, resources
from webhooks.kube.admission import limit_ranges
from webhooks.kube.fields import FieldPath
from webhooks.kube.objects import Container, LimitRange, PodSpec, Resources, Struct
from webhooks.kube.quantity import ONE, Amounts, ResourceList, amounts, milli, spell
from webhooks.kube.resources import POD_LEVEL, Holder
from webhooks.messages.text import listing

# The step that each resource is rounded down to. Any other must equal its limit, so it cannot be lowered.
STEPS = {"cpu": 1, "memory": ONE, "ephemeral-storage": ONE}

Requests = dict[Holder, ResourceList]


class Caps(Struct, frozen=True):
    pod: Amounts = {}
    container: Amounts = {}


# Caps that no lowering can meet, for a fault of size that lower requests do not mend.
OUT_OF_REACH = Caps(pod={"pods": -1})


def tightest(all_caps: Iterable[Caps]) -> Caps:
    pod: Amounts = {}
    container: Amounts = {}
    for caps in all_caps:
        for merged, one in ((pod, caps.pod), (container, caps.container)):
            merged.update({name: min(most, merged.get(name, most)) for name, most in one.items()})
    return Caps(pod, container)


def lower(
    spec: PodSpec, caps: Caps, ranges: Sequence[LimitRange], *, include_unchanged: bool = False
) -> Requests | None:
    """The new requests, or None if no lowering gives a pod that the cluster would take."""
    lowered: Requests = {}
    for resource in caps.container | caps.pod:
        before = {
            holder: value
            for holder, container in resources.containers(spec)
            if (value := resources.container_requests(container).get(resource))
        }
        if pod_level := resources.pod_level_requests(spec, resources.containers_total(spec)).get(resource):
            before[POD_LEVEL] = pod_level
        after = _lower_one(spec, resource, before, caps)
        if after is None:
            return None
        # A pod-level request that was only a default would grow with the containers' requests that we write.
        is_outgrown = POD_LEVEL in after and _peak(spec, after) > after[POD_LEVEL]
        if after != before:
            for holder, value in after.items():
                if include_unchanged or value != before[holder] or (is_outgrown and holder == POD_LEVEL):
                    lowered.setdefault(holder, {})[resource] = spell(resource, value)
    if ranges and any(limit_ranges.refusals(applied(spec, lowered), ranges)):
        return None
    return lowered


def _lower_one(spec: PodSpec, resource: str, before: dict[Holder, int], caps: Caps) -> dict[Holder, int] | None:
    step = STEPS.get(resource)
    values = dict(before)
    if (most := caps.container.get(resource)) is not None:
        for holder in [holder for holder, value in values.items() if holder and value > most]:
            if step is None or most < step:
                return None
            values[holder] = most - most % step
    if resource not in caps.pod:
        return values
    budget = caps.pod[resource] - amounts(spec.overhead).get(resource, 0)
    total = values.get(POD_LEVEL) or _peak(spec, values)
    if total <= budget:
        return values
    if step is None or budget < step:
        return None
    return _scale(spec, values, total, budget, step)


def _scale(spec: PodSpec, values: dict[Holder, int], total: int, budget: int, step: int) -> dict[Holder, int] | None:
    def scaled(target: int) -> dict[Holder, int]:
        return {
            holder: min(value, max(step, value * (target if holder else budget) // total // step * step))
            for holder, value in values.items()
        }

    def fits(target: int) -> bool:
        trial = scaled(target)
        return _peak(spec, trial) <= trial.get(POD_LEVEL, budget)

    if fits(budget):
        return scaled(budget)
    if not fits(0):
        return None
    # Tiny requests stop at one step, so the others must give up a little more.
    low, high = 0, budget
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    return scaled(low)


def _peak(spec: PodSpec, values: dict[Holder, int]) -> int:
    by_container = {id(container): values.get(holder, 0) for holder, container in resources.containers(spec)}

    def value_of(container: Container) -> Amounts:
        return {"": by_container[id(container)]}

    return resources.containers_total(spec, value_of).get("", 0)


def new_resources(spec: PodSpec, lowered: Requests) -> dict[Holder, Resources]:
    held = resources.holders(spec)
    return {
        holder: replace(held[holder], requests=(held[holder].requests or {}) | requests)
        for holder, requests in lowered.items()
    }


def applied(spec: PodSpec, lowered: Requests) -> PodSpec:
    return patch.with_resources(spec, new_resources(spec, lowered))


def operations(
    spec: PodSpec, lowered: Requests, spec_path: FieldPath = ("spec",), defaults: Resources | None = None
) -> list[patch.Operation]:
    """Operations that write the new requests into `spec`.

    `defaults` says that `spec` has had its defaults, these from LimitRanges among them. Its manifest may then
    lack `requests` or `resources`, so a parent that holds nothing but defaults is written whole.
    """
    held = resources.holders(spec)
    result: list[patch.Operation] = []
    for holder, new in new_resources(spec, lowered).items():
        path = (*spec_path, *holder, "resources")
        written = held[holder] if defaults is None else _surely_written(held[holder], defaults, holder)
        if written.requests:
            result += [patch.add((*path, "requests", name), value) for name, value in lowered[holder].items()]
        elif written.limits or written.claims:
            result.append(patch.add((*path, "requests"), new.requests))
        else:
            result.append(patch.add(path, new))
    return result


def _surely_written(held: Resources, defaults: Resources, holder: Holder) -> Resources:
    if holder == POD_LEVEL:
        return replace(held, requests=None) if held.limits else held

    def beyond(values: ResourceList | None, *sources: ResourceList | None) -> ResourceList:
        return {
            name: value
            for name, value in (values or {}).items()
            if all(amounts(source).get(name) != milli(value) for source in sources)
        }

    requests = beyond(held.requests, held.limits, defaults.requests)
    return Resources(requests, beyond(held.limits, defaults.limits), held.claims)


def summary(spec: PodSpec, lowered: Requests) -> str:
    """Such as `app cpu 5166m, proxy cpu 2583m`, with the change of QoS class if there is one."""
    names = {holder: container.name for holder, container in resources.containers(spec)}
    text = listing([
        f"{names.get(holder, 'pod-level')} {resource} {value}"
        for holder, requests in lowered.items()
        for resource, value in requests.items()
    ])  # fmt: skip
    if resources.is_guaranteed(spec) and not resources.is_guaranteed(applied(spec, lowered)):
        text += " (its QoS class changes from Guaranteed to Burstable)"
    return text
