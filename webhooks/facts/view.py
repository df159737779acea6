"""The facts as the engine sees them."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from webhooks.facts.node_index import NodeIndex, Shape
from webhooks.kube import kinds
from webhooks.kube.objects import Labels, LimitRange, PriorityClass, RuntimeClass


class FactsView(Protocol):
    """All that the engine may do with facts is read them."""

    @property
    def install_namespace(self) -> str: ...
    @property
    def complete(self) -> bool: ...
    @property
    def server_user(self) -> str | None: ...
    @property
    def namespaces(self) -> Mapping[str, Labels]: ...
    @property
    def nodes(self) -> Mapping[str, Shape]: ...
    @property
    def node_index(self) -> NodeIndex: ...
    @property
    def runtime_classes(self) -> Mapping[str, RuntimeClass]: ...
    @property
    def priority_classes(self) -> Mapping[str, PriorityClass]: ...
    @property
    def global_default(self) -> PriorityClass | None: ...
    @property
    def limit_ranges(self) -> Mapping[str, Sequence[LimitRange]]: ...

    def has_every(self, kind: kinds.Kind) -> bool:
        """Whether an object of this kind that is absent here does not exist."""
