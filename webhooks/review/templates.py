"""Finding and reading the pod templates in an object of a custom kind."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from webhooks.kube import resources
from webhooks.kube.custom_kinds import CustomKind
from webhooks.kube.fields import FieldError, FieldPath
from webhooks.kube.objects import Metadata, Pod, Struct
from webhooks.manifests.manifest import typed
from webhooks.review.budget import MOST_TEMPLATES, STEPS_PER_POD, steps_to_read
from webhooks.review.finding import Finding, Outcome, Reason
from webhooks.review.subjects import CustomWorkload, Subject

_EACH_ITEM, _EACH_VALUE = "[*]", "*"
# Templates lie a dozen levels down at most. The search for them stops here.
_DEEPEST = 32


class Place(NamedTuple):
    value: Any
    path: FieldPath = ()
    # The path with each group's name in place of its index.
    name: FieldPath = ()

    def at(self, key: str) -> "Place":
        return Place(self.value[key], (*self.path, key), (*self.name, key))

    def items(self) -> Iterator["Place"]:
        """One more than can be judged shows that there are too many."""
        listed = self.value[: MOST_TEMPLATES + 1]
        names = [_group_name(item) for item in listed]
        uses = Counter(names)
        for index, (item, name) in enumerate(zip(listed, names, strict=True)):
            yield Place(item, (*self.path, index), (*self.name, name if name and uses[name] == 1 else index))


class _Named(Struct, frozen=True):
    metadata: Metadata = Metadata()


def _group_name(item: object) -> str | None:
    name = (item.get("groupName") or item.get("name")) if isinstance(item, dict) else None
    return name if isinstance(name, str) else None


@functools.cache
def _steps(pattern: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\[\*\]|[^.\[]+", pattern))


def _follow(place: Place, steps: tuple[str, ...], faults: list[FieldError]) -> Iterator[Place]:
    """What is absent is passed over, as a Rollout with a workloadRef has no template."""
    if place.value is None:
        return
    if not steps:
        yield place
        return
    step = steps[0]
    if not isinstance(place.value, list if step == _EACH_ITEM else dict):
        faults.append(FieldError(place.path, f"expected {'a list' if step == _EACH_ITEM else 'a mapping'}"))
        return
    children: Iterable[Place]
    if step == _EACH_ITEM:
        children = place.items()
    else:
        children = map(place.at, place.value if step == _EACH_VALUE else [step] * (step in place.value))
    for child in children:
        yield from _follow(child, steps[1:], faults)


def _is_pod_spec(value: object) -> bool:
    containers = value.get("containers") if isinstance(value, dict) else None
    if not isinstance(containers, list):
        return False
    return any(isinstance(each, dict) and ("image" in each or "resources" in each) for each in containers)


def pod_shapes(place: Place) -> Iterator[tuple[Place, bool]]:
    """Whatever is shaped like a pod template, or like a bare PodSpec, with whether it is the latter."""
    value = place.value
    if len(place.path) > _DEEPEST:
        return
    if isinstance(value, list):
        for item in place.items():
            yield from pod_shapes(item)
    elif _is_pod_spec(value):
        yield place, True
    elif isinstance(value, dict) and place.path and _is_pod_spec(value.get("spec")):
        yield place, False
    elif isinstance(value, dict):
        for key, child in value.items():
            if key != "status" and isinstance(child, dict | list):
                yield from pod_shapes(place.at(key))


def _subject(place: Place, *, is_bare: bool) -> Subject:
    try:
        pod = typed({"spec": place.value} if is_bare else place.value, Pod)
        # The engine will not read a template that is past its budget.
        if steps_to_read(pod.spec) <= STEPS_PER_POD:
            resources.check_pod_quantities(pod.spec)
    except FieldError as error:
        raise FieldError(Subject(Pod(), place.path, is_bare=is_bare).locate(error.path), error.cause) from None
    return Subject(pod, place.path, place.name, is_bare, is_from_operator=True)


def read_custom(value: dict[str, Any], kind: CustomKind) -> CustomWorkload:
    """Raises `FieldError` only for the object's own metadata."""
    root, subjects = Place(value), []
    faults: list[FieldError] = []

    def at(patterns: tuple[str, ...]) -> Iterator[Place]:
        return (place for pattern in patterns for place in _follow(root, _steps(pattern), faults))

    found = itertools.chain(
        ((place, False) for place in at(kind.templates)),
        ((place, True) for place in at(kind.pod_specs)),
        (shape for place in at(kind.wrapped) for shape in pod_shapes(place)),
    )
    places = list(itertools.islice(found, MOST_TEMPLATES))
    for place, is_bare in places:
        try:
            subjects.append(_subject(place, is_bare=is_bare))
        except FieldError as error:
            faults.append(error)
    warnings = [
        Finding(
            "workloadKinds", Reason.UNREADABLE_TEMPLATE, Outcome.WARN, f"a template is not judged: {each}", each.path
        )
        for each in faults[:MOST_TEMPLATES]
    ]
    if beyond := next(found, None):
        detail = f"only the first {MOST_TEMPLATES} templates of an object are judged"
        warnings.append(Finding("kube-admit", Reason.TOO_COSTLY, Outcome.WARN, detail, beyond[0].path))
    return CustomWorkload(typed(value, _Named).metadata, subjects, warnings)
