"""A rule of the `requests` section."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Literal

from webhooks.kube import names
from webhooks.kube.fields import FieldError
from webhooks.kube.quantity import Amounts, ResourceList, amounts
from webhooks.policy.exceptions import CAP_FIELDS
from webhooks.policy.rules import PodRule
from webhooks.policy.values import check_resources

POD, CONTAINER, LIMIT = CAP_FIELDS
# Amounts by the field of the policy that gives them.
CapTable = Mapping[str, Amounts]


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
    def caps(self) -> CapTable:
        return {POD: amounts(self.max_pod), CONTAINER: amounts(self.max_container), LIMIT: amounts(self.max_limit)}

    @cached_property
    def capped_devices(self) -> frozenset[str]:
        return frozenset(name for table in self.caps.values() for name in table if "/" in name)

    @property
    def names_devices(self) -> bool:
        return bool(self.capped_devices) or super().names_devices

    def raised_by(self, exceptions: Iterable[CapTable]) -> CapTable:
        caps = self.caps
        for raised in exceptions:
            caps = {
                field: {name: max(most, raised.get(field, {}).get(name, 0)) for name, most in table.items()}
                for field, table in caps.items()
            }
        return caps

    @property
    def only_denies(self) -> bool:
        return self.on_excess == "deny"

    def is_eased_by(self, raised: CapTable) -> bool:
        return not raised or self.raised_by([raised]) != self.caps
