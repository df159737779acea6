"""The largest node that a Karpenter NodePool could make."""

from webhooks.facts.shape import ANY_OR_NONE, WELL_KNOWN_LABELS, Choice, Shape, Unsettled, future_labels
from webhooks.kube.autoscaling import NodePool
from webhooks.kube.objects import Requirement, Taint
from webhooks.kube.quantity import ONE, Amounts, amounts

POOL_LABEL = "karpenter.sh/nodepool"
# Karpenter and its providers set labels under these themselves, so a pool need not mention one.
_PROVIDER_PREFIXES = (
    "karpenter.",
    "eks.amazonaws.com/",
    "kubernetes.azure.com/",
    "cloud.google.com/",
    "topology.",
    "node.kubernetes.io/",
)
# Each provider's labels for the size of an instance start with one of these.
_SIZE_PREFIXES = (
    "karpenter.k8s.aws/instance-",
    "eks.amazonaws.com/instance-",
    "karpenter.azure.com/sku-",
    "kubernetes.azure.com/sku-",
)
# How such a label ends: the resources that it bounds, and its unit.
_SIZES = {"cpu": (("cpu",), 1), "memory": (("memory",), 2**20), "gpu-count": (("nvidia.com/gpu", "amd.com/gpu"), 1)}
_SIZE_LABELS = {prefix + ending: size for prefix in _SIZE_PREFIXES for ending, size in _SIZES.items()}
_NEWER_NAMES = {older: newer for newer, older in WELL_KNOWN_LABELS}


def _choices(pool: NodePool) -> dict[str, Choice]:
    template = pool.spec.template
    given = {POOL_LABEL: pool.metadata.name} | (template.metadata.labels or {})
    if node_class := template.spec.node_class_ref:
        given[f"{node_class.group}/{node_class.kind.lower()}"] = node_class.name
    choices: dict[str, Choice] = {}
    for each in (
        *(Requirement(key, "In", [value]) for key, value in given.items()),
        *(template.spec.requirements or ()),
    ):
        key = _NEWER_NAMES.get(each.key, each.key)
        choices[key] = choices.get(key, ANY_OR_NONE).narrowed(each)
    return choices


def _sizes(pool: NodePool, choices: dict[str, Choice]) -> Amounts:
    """`limits` bound all of the pool's nodes together, and so each one."""
    sizes = amounts(pool.spec.limits)
    if sizes.pop("nodes", None) == 0:
        sizes["pods"] = 0
    for key, (resources, unit) in _SIZE_LABELS.items():
        if key in choices and (most := choices[key].most) is not None:
            for resource in resources:
                sizes[resource] = min(sizes.get(resource, most * unit * ONE), most * unit * ONE)
    return sizes


def pool_name(name: str) -> str:
    return f"NodePool {name}"


def shape_of_pool(pool: NodePool) -> Shape:
    name, choices = pool_name(pool.metadata.name), _choices(pool)
    labels, still_open = future_labels(name, choices)
    taints = tuple(Taint(each.key, each.value, each.effect) for each in pool.spec.template.spec.taints or ())
    return Shape(name, labels, taints, _sizes(pool, choices), Unsettled(still_open, _PROVIDER_PREFIXES, True))
