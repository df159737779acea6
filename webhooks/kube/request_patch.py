"""Writing new requests into a pod, whose manifest may lack the fields that hold them."""

from msgspec.structs import replace

from webhooks.kube import patch, resources
from webhooks.kube.fields import FieldPath
from webhooks.kube.objects import PodSpec, Resources
from webhooks.kube.quantity import ResourceList, amounts, milli
from webhooks.kube.resources import POD_LEVEL, NewRequests, ResourcesAt


def new_resources(spec: PodSpec, lowered: NewRequests) -> dict[ResourcesAt, Resources]:
    held = resources.by_place(spec)
    return {
        place: replace(held[place], requests=(held[place].requests or {}) | requests)
        for place, requests in lowered.items()
    }


def applied(spec: PodSpec, lowered: NewRequests) -> PodSpec:
    return patch.with_resources(spec, new_resources(spec, lowered))


def operations(
    spec: PodSpec, lowered: NewRequests, spec_path: FieldPath = ("spec",), defaults: Resources | None = None
) -> list[patch.Operation]:
    """Operations that write the new requests into `spec`.

    `defaults` says that `spec` has had its defaults, these from LimitRanges among them. Its manifest may then
    lack `requests` or `resources`, so a parent that holds nothing but defaults is written whole.
    """
    held = resources.by_place(spec)
    result: list[patch.Operation] = []
    for place, new in new_resources(spec, lowered).items():
        path = (*spec_path, *place, "resources")
        written = held[place] if defaults is None else _surely_written(held[place], defaults, place)
        if written.requests:
            result += [patch.add((*path, "requests", name), value) for name, value in lowered[place].items()]
        elif written.limits or written.claims:
            result.append(patch.add((*path, "requests"), new.requests))
        else:
            result.append(patch.add(path, new))
    return result


def _surely_written(held: Resources, defaults: Resources, place: ResourcesAt) -> Resources:
    if place == POD_LEVEL:
        return replace(held, requests=None) if held.limits else held

    def beyond(values: ResourceList | None, *sources: ResourceList | None) -> ResourceList:
        return {
            name: value
            for name, value in (values or {}).items()
            if all(amounts(source).get(name) != milli(value) for source in sources)
        }

    requests = beyond(held.requests, held.limits, defaults.requests)
    return Resources(requests, beyond(held.limits, defaults.limits), held.claims)
