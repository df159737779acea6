"""Declared node pools, and the taints that do not count."""

from webhooks.facts.node_index import Shape
from webhooks.kube import names
from webhooks.kube.fields import FieldError
from webhooks.kube.objects import Labels, Struct, Taint
from webhooks.kube.quantity import ResourceList, amounts
from webhooks.kube.selectors import Strict
from webhooks.policy.values import SYSTEM_TAINT_PREFIXES, TaintSpec, check_resources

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


class TransientTaints(Struct, frozen=True):
    """Tells whether a taint will pass, so that it says nothing of where a pod could run."""

    startup: frozenset[tuple[str, str]]

    def __call__(self, taint: Taint) -> bool:
        return (
            taint.key in _LIFECYCLE_TAINTS
            or taint.key.startswith(_LIFECYCLE_TAINT_PREFIXES)
            or taint.identity in self.startup
        )
