"""The kinds of object that are facts."""

from webhooks.kube import kinds
from webhooks.kube.objects import LimitRange, Namespace, Node, PriorityClass, RuntimeClass

Fact = Namespace | Node | PriorityClass | RuntimeClass | LimitRange
FACT_TYPES: dict[kinds.Kind, type[Fact]] = {
    kinds.NAMESPACE: Namespace,
    kinds.NODE: Node,
    kinds.PRIORITY_CLASS: PriorityClass,
    kinds.RUNTIME_CLASS: RuntimeClass,
    kinds.LIMIT_RANGE: LimitRange,
}
FACT_KINDS = {kind.type_meta: kind for kind in FACT_TYPES}
