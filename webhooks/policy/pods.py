"""The `runtimeClass`, `priority`, `requests` and `reservedTaints` sections."""

from functools import cached_property
from typing import Literal

from webhooks.kube import names
from webhooks.kube.defaulting import DEFAULT_TOLERATIONS
from webhooks.kube.fields import FieldError
from webhooks.kube.objects import Toleration
from webhooks.kube.quantity import Amounts, ResourceList, amounts
from webhooks.kube.selectors import Strict
from webhooks.policy.scopes import PodMatch, PodRule, Rule, Section, check_resources


class TolerationSpec(Strict, frozen=True):
    """A toleration, as on a Pod."""

    key: str = ""
    operator: Literal["", "Equal", "Exists"] = ""
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""
    toleration_seconds: int | None = None

    def __post_init__(self) -> None:
        # An invalid toleration would make the API server refuse every pod that it is added to.
        if self.key or self.operator != "Exists":
            names.check_key(self.key, ("key",))
        names.check_value(self.value, ("value",))
        if self.operator == "Exists" and self.value:
            raise FieldError(("value",), "must be empty when operator is Exists")
        if self.toleration_seconds is not None and self.effect != "NoExecute":
            raise FieldError(("tolerationSeconds",), "needs effect: NoExecute")
        if abs(self.toleration_seconds or 0) >= 2**63:
            raise FieldError(("tolerationSeconds",), "is too large")


class ClassRule(PodRule, frozen=True):
    default: str | None = None
    allowed: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.default is not None:
            names.check_name(self.default, ("default",))
        if self.allowed == ():
            raise FieldError(("allowed",), 'is empty and would deny every pod; [""] allows only having no class')
        for index, name in enumerate(self.allowed or ()):
            if name:
                names.check_name(name, ("allowed", index))
        if self.default and self.allowed and self.default not in self.allowed:
            raise FieldError(("default",), f"{self.default!r} is not in allowed, so its pods would be denied")


class RuntimeClassRule(ClassRule, frozen=True):
    """The default and allowed RuntimeClasses. The first matching enforcing rule applies."""

    section = "runtimeClass"


class RuntimeClasses(Section, frozen=True):
    """Gives pods a RuntimeClass, with its tolerations, nodeSelector and overhead."""

    section = "runtimeClass"
    rules: tuple[RuntimeClassRule, ...] = ()
    extra_tolerations: dict[str, tuple[TolerationSpec, ...]] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.extra_tolerations:
            names.check_name(name, ("extraTolerations", name))

    @cached_property
    def extra(self) -> dict[str, list[Toleration]]:
        return {
            name: [Toleration(t.key, t.operator, t.value, t.effect, t.toleration_seconds) for t in specs]
            for name, specs in self.extra_tolerations.items()
        }


class PriorityRule(ClassRule, frozen=True):
    """The default and allowed PriorityClasses. The first matching enforcing rule applies."""

    section = "priority"


class Priority(Section, frozen=True):
    """Gives pods a PriorityClass, with its value and preemption policy."""

    section = "priority"
    rules: tuple[PriorityRule, ...] = ()


class RequestRule(PodRule, frozen=True):
    """Caps on a pod's effective request and on each container's. Every matching rule applies."""

    section = "requests"
    max_pod: ResourceList = {}
    max_container: ResourceList = {}
    on_excess: Literal["deny", "clamp"] = "deny"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.max_pod or self.max_container):
            raise FieldError((), "needs maxPod or maxContainer")
        check_resources(self.max_pod, ("maxPod",))
        check_resources(self.max_container, ("maxContainer",))

    @cached_property
    def pod_caps(self) -> Amounts:
        return amounts(self.max_pod)

    @cached_property
    def container_caps(self) -> Amounts:
        return amounts(self.max_container)


class Requests(Section, frozen=True):
    """Denies or clamps pods that request too much."""

    section = "requests"
    rules: tuple[RequestRule, ...] = ()


class ReservedTaintRule(Rule, frozen=True, kw_only=True):
    """Who may tolerate a taint key. Rules that share a key are alternatives."""

    section = "reservedTaints"
    key: str
    allow: PodMatch | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        names.check_key(self.key, ("key",))
        if any(self.key == default.key for default in DEFAULT_TOLERATIONS):
            raise FieldError(("key",), "cannot be reserved: the API server makes every pod tolerate it")
        if self.allow and not (self.allow.namespaces or self.allow.namespace_selector):
            raise FieldError(
                ("allow",), "needs namespaces or namespaceSelector: a podSelector alone lets authors pick themselves"
            )


class ReservedTaints(Section, frozen=True):
    """Limits which pods may tolerate a taint."""

    section = "reservedTaints"
    rules: tuple[ReservedTaintRule, ...] = ()

    @cached_property
    def by_key(self) -> dict[str, list[ReservedTaintRule]]:
        grouped: dict[str, list[ReservedTaintRule]] = {}
        for rule in self.rules:
            grouped.setdefault(rule.key, []).append(rule)
        return grouped
