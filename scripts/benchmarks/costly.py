"""Reviews of the objects that cost most to judge, each of which breaks the policy."""

from collections.abc import Callable

from benchmarks.reviews import with_spec
from devcluster.client import Object

_LARGE = [{"name": "app", "resources": {"requests": {"cpu": "7"}}}]


def _terms(review: Object, count: int) -> Object:
    terms = [
        {"matchExpressions": [{"key": "example.com/generation", "operator": "Gt", "values": [str(index)]}]}
        for index in range(count)
    ]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return with_spec(review, containers=_LARGE, affinity={"nodeAffinity": required})


def _templates(review: Object, count: int) -> Object:
    groups = [{"groupName": f"g{index}", "template": {"spec": {"containers": _LARGE}}} for index in range(count)]
    value = {"metadata": {"name": "ray"}, "spec": {"workerGroupSpecs": groups}}
    kind = {"group": "ray.io", "version": "v1", "kind": "RayCluster"}
    return review | {"request": review["request"] | {"kind": kind, "object": value}}


# Each makes a review with so many of that part.
OBJECTS: dict[str, Callable[[Object, int], Object]] = {
    "containers": lambda review, count: with_spec(
        review, containers=[_LARGE[0] | {"name": f"c{index}"} for index in range(count)]
    ),
    "tolerations": lambda review, count: with_spec(
        review,
        tolerations=[
            {"key": "example.com/sandbox", "value": str(index), "effect": "NoExecute"} for index in range(count)
        ],
    ),
    "affinity terms": _terms,
    "templates": _templates,
}
