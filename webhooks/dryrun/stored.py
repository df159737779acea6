"""A stored object, taken back to what its author or its controller sent."""

from msgspec.structs import replace

from webhooks import engine
from webhooks.facts import FactsView
from webhooks.kube.objects import Node, Pod
from webhooks.kube.workloads import Workload
from webhooks.policy import Policy
from webhooks.review.subjects import CustomWorkload


def as_sent(pod: Pod, policy: Policy, facts: FactsView) -> Pod:
    """Undo what admission and the scheduler filled in, since a new pod would get today's values."""
    pod = engine.unpatched(pod, policy, facts)
    spec, written = pod.spec, pod.metadata.written
    chose_priority = not written or any(each.priority_class_name for each in written)
    spec = replace(
        spec,
        priority_class_name=spec.priority_class_name if chose_priority else None,
        priority=None,
        preemption_policy=None,
        overhead=None,
        node_name=spec.node_name if any(each.node_name for each in written) else None,
    )
    return replace(pod, spec=spec)


def without_owner(value: Node | Workload | CustomWorkload) -> Node | Workload | CustomWorkload:
    """The engine passes over a workload that a controller owns, but a person may still ask about it."""
    return replace(value, metadata=replace(value.metadata, owner_references=None))
