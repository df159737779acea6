"""`fit.nodePools` entries that describe today's nodes."""

from collections.abc import Iterable, Sequence

import msgspec

from webhooks.facts import karpenter
from webhooks.facts.shape import HOSTNAME, INSTANCE_TYPE, PER_POD_NODES, WELL_KNOWN_LABELS, ZONE, Shape
from webhooks.facts.transient_taints import TransientTaints
from webhooks.kube.quantity import spell

# The first that a node has names its pool.
_POOL_LABELS = (
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "kops.k8s.io/instancegroup",
    "doks.digitalocean.com/node-pool",
    "worker.gardener.cloud/pool",
    "lke.linode.com/pool-id",
    "k8s.scaleway.com/pool-name",
    INSTANCE_TYPE[0],
)
# A pool may reach zones in which it has no node today, and an older name follows the newer by itself.
_LEFT_OUT = {HOSTNAME, *ZONE, *(older for _, older in WELL_KNOWN_LABELS)}
_MOST_VALUES = 16


def _entry(name: str, nodes: Sequence[Shape]) -> dict[str, object]:
    """As welcoming as the most welcoming of its nodes."""
    values: dict[str, set[str]] = {}
    sizes: dict[str, int] = {}
    for node in nodes:
        for key in node.labels.keys() - _LEFT_OUT:
            values.setdefault(key, set()).add(node.labels[key])
        for resource, amount in node.allocatable.items():
            if amount and not resource.startswith("attachable-volumes-"):
                sizes[resource] = max(sizes.get(resource, 0), amount)
    labels = {
        key: sorted(each) if len(each) > 1 else min(each)
        for key, each in sorted(values.items())
        if len(each) <= _MOST_VALUES
    }
    taints = [
        each for each in nodes[0].taints if all(each in node.taints for node in nodes) and not TransientTaints()(each)
    ]
    allocatable = {resource: spell(resource, amount) for resource, amount in sorted(sizes.items())}
    entry = {"name": name, "labels": labels, "taints": msgspec.to_builtins(taints), "allocatable": allocatable}
    return {key: value for key, value in entry.items() if value}


def by_pool(nodes: Iterable[Shape]) -> dict[str, list[Shape]]:
    """Karpenter's nodes are left out, since its NodePools are read, and so are nodes that are made per pod."""
    pools: dict[str, list[Shape]] = {}
    for node in nodes:
        is_per_pod = any(label in node.labels.items() for label in PER_POD_NODES.values())
        if node.has("cpu") and not is_per_pod and karpenter.POOL_LABEL not in node.labels:
            name = next(filter(None, map(node.labels.get, _POOL_LABELS)), "other")
            pools.setdefault(name, []).append(node)
    return dict(sorted(pools.items()))


def pools_of(nodes: Iterable[Shape]) -> list[dict[str, object]]:
    return [_entry(name, members) for name, members in by_pool(nodes).items()]
