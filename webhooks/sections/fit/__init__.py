"""Rejects a pod that no node could hold even when empty. When unsure, it only warns.

Reads the pod's effective request, nodeName, nodeSelector, required node affinity and tolerations, and its
owner, schedulingGates and schedulerName.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from webhooks.facts import FactsView
from webhooks.facts.node_index import NodeIndex, whole_request
from webhooks.facts.transient_taints import TransientTaints
from webhooks.kube import kinds
from webhooks.kube.fields import FieldError
from webhooks.policy.context import PodContext
from webhooks.policy.guard import Guard, StandingGrant
from webhooks.policy.rules import Mode
from webhooks.policy.section import Coverage, PodSection
from webhooks.policy.values import check_unique
from webhooks.review import budget
from webhooks.sections.fit import verdict
from webhooks.sections.fit.candidates import Candidates
from webhooks.sections.fit.daemon_load import DaemonSetCache
from webhooks.sections.fit.pools import NodePool

_TAINT_GLOB = re.compile(r"[A-Za-z0-9*][-A-Za-z0-9_./*]*")
# Every DeviceClass can be requested under this prefix.
_CLAIMED = "deviceclass.resource.kubernetes.io/"


class Fit(PodSection, frozen=True):
    """Rejects pods that no node could hold even when empty. Warns unless its own mode is enforce."""

    section = "fit"
    mode: Mode = "warn"
    node_pools: tuple[NodePool, ...] = ()
    transient_taints: tuple[str, ...] = ()
    count_daemon_sets: bool = False

    def __post_init__(self) -> None:
        check_unique([pool.name for pool in self.node_pools], "nodePools")
        for index, glob in enumerate(self.transient_taints):
            if not _TAINT_GLOB.fullmatch(glob):
                raise FieldError(("transientTaints", index), f"{glob!r} is not a taint's key, nor a glob of keys")

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage(resizes=True)

    @cached_property
    def pools(self) -> NodeIndex:
        return NodeIndex(pool.shape for pool in self.node_pools)

    @cached_property
    def _daemon_sets(self) -> dict[bool, DaemonSetCache]:
        """By whether the rules are those in force, since their patches decide the size of a DaemonSet's pods."""
        return {True: DaemonSetCache(), False: DaemonSetCache()}

    @property
    def needs_declared_pools(self) -> bool:
        return not self.node_pools

    @property
    def watches(self) -> set[kinds.Kind]:
        return super().watches | {kinds.NODE, kinds.DAEMON_SET, kinds.NODE_POOL, kinds.DEVICE_CLASS}

    def guards(self, facts: FactsView, grants: Sequence[StandingGrant]) -> Iterator[Guard]:
        """A pod that fits no node only waits, so an outage need not refuse any for it."""
        return iter(())

    def validate(self, context: PodContext) -> None:
        if context.is_pod_update and context.request.subresource != "resize":
            return
        facts, request = context.facts, whole_request(context.requested)
        # What resource claims can serve is in no node's allocatable.
        for name in [name for name in request if "/" in name]:
            if name.startswith(_CLAIMED) or name in facts.claimed_resources.values():
                del request[name]
        is_transient = TransientTaints(context.rules.startup_taints, facts.startup_taints, self.transient_taints)
        context.budget.spend(budget.PASS + budget.steps_to_read(context.draft.spec))
        candidates = Candidates(context, self, request, is_transient, self._daemon_sets[context.rules.is_in_force], [])
        verdict.judge(candidates, self.pools, counts_daemon_sets=self.count_daemon_sets)
