"""Rejects a pod that no node could hold even when empty. When unsure, it only warns.

Reads the pod's effective request, nodeName, nodeSelector, required node affinity and tolerations, and its
owner, schedulingGates and schedulerName.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

from webhooks.facts import FactsView
from webhooks.facts.node_index import NodeIndex
from webhooks.kube import kinds
from webhooks.policy.guard import Guard, StandingGrant
from webhooks.policy.section import Coverage, Mode, PodSection
from webhooks.policy.values import check_unique
from webhooks.review.context import PodContext
from webhooks.sections.fit import judging
from webhooks.sections.fit.pools import NodePool, TransientTaints


class Fit(PodSection, frozen=True):
    """Rejects pods that no node could hold even when empty. Warns unless its own mode is enforce."""

    section = "fit"
    mode: Mode = "warn"
    node_pools: tuple[NodePool, ...] = ()

    def __post_init__(self) -> None:
        check_unique([pool.name for pool in self.node_pools], "nodePools")

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage(resizes=True)

    @cached_property
    def pools(self) -> NodeIndex:
        return NodeIndex(pool.shape for pool in self.node_pools)

    @property
    def watches(self) -> set[kinds.Kind]:
        return super().watches | {kinds.NODE}

    def guards(self, facts: FactsView, grants: Sequence[StandingGrant]) -> Iterator[Guard]:
        """A pod that fits no node only waits, so an outage need not refuse any for it."""
        return iter(())

    def validate(self, context: PodContext) -> None:
        if not context.is_pod_update or context.request.subresource == "resize":
            judging.judge(context, self, self.pools, TransientTaints(context.policy.startup_taints))
