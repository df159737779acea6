"""The `fit` section: declared node pools, and the taints that do not count."""

from functools import cached_property

from webhooks.kube import names
from webhooks.kube.fields import FieldError
from webhooks.kube.node_index import NodeIndex, Shape
from webhooks.kube.objects import Labels, Taint
from webhooks.kube.quantity import ResourceList, amounts
from webhooks.kube.selectors import Strict
from webhooks.policy.nodes import SYSTEM_TAINT_PREFIXES, TaintSpec
from webhooks.policy.scopes import Mode, Scope, check_resources, check_unique

_LIFECYCLE_TAINTS = frozenset({
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "karpenter.sh/unregistered",
})  # fmt: skip
_LIFECYCLE_TAINT_PREFIXES = (
    *SYSTEM_TAINT_PREFIXES,
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
)
_WELL_KNOWN_LABELS = (
    ("kubernetes.io/os", "beta.kubernetes.io/os"),
    ("kubernetes.io/arch", "beta.kubernetes.io/arch"),
    ("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"),
    ("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"),
)


class NodePool(Strict, frozen=True, kw_only=True):
    """A shape of node that an autoscaler can add."""

    name: str
    labels: Labels = {}
    taints: tuple[TaintSpec, ...] = ()
    allocatable: ResourceList

    def __post_init__(self) -> None:
        names.check_labels(self.labels, ("labels",))
        if not self.allocatable:
            raise FieldError(("allocatable",), "is empty; give at least cpu and memory")
        check_resources(self.allocatable, ("allocatable",))

    @property
    def shape(self) -> Shape:
        # No pod can name a node that is yet to be made, so the name and hostname are ones that cannot be typed.
        name = f"pool {self.name}"
        labels = {"kubernetes.io/hostname": name}
        open_labels: set[str] = set()
        for aliases in _WELL_KNOWN_LABELS:
            given = [self.labels[key] for key in aliases if key in self.labels]
            labels |= dict.fromkeys(aliases, given[0]) if given else {}
            open_labels.update(() if given else aliases)
        taints = tuple(spec.taint for spec in self.taints)
        return Shape(name, labels | self.labels, taints, amounts(self.allocatable), frozenset(open_labels))


class Fit(Scope, frozen=True):
    """Rejects pods that no node could hold even when empty. Warns unless its own mode is enforce."""

    section = "fit"
    mode: Mode = "warn"
    node_pools: tuple[NodePool, ...] = ()

    def __post_init__(self) -> None:
        check_unique([pool.name for pool in self.node_pools], "nodePools")

    @cached_property
    def pools(self) -> NodeIndex:
        return NodeIndex(pool.shape for pool in self.node_pools)


class TransientTaints:
    """Tells whether a taint will pass, so that it says nothing of where a pod could run."""

    def __init__(self, startup: set[tuple[str, str]]) -> None:
        self._startup = startup

    def __call__(self, taint: Taint) -> bool:
        return (
            taint.key in _LIFECYCLE_TAINTS
            or taint.key.startswith(_LIFECYCLE_TAINT_PREFIXES)
            or taint.identity in self._startup
        )
