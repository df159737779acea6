"""The one decision function, behind both the webhooks and the dry runs. No I/O and no clock.

A policy gives two sets of rules: those that enforce, and all of them. The first decides. The second is run on the
same object, and whatever differs becomes the warnings of warn mode.
"""

from collections.abc import Iterator

from webhooks.engine import nodes, pods
from webhooks.engine.nodes import inspect
from webhooks.engine.passes import Review
from webhooks.engine.stored_pods import as_sent, drift
from webhooks.facts import FactsView
from webhooks.kube.objects import Node, Pod
from webhooks.policy import Policy
from webhooks.review.decision import Decision
from webhooks.review.request import Phase, Request
from webhooks.review.trace import Trace

__all__ = ["as_sent", "drift", "inspect", "is_exempt", "review", "review_in_steps"]

_NOTHING_TO_SAY = Decision()


def review(request: Request, policy: Policy, facts: FactsView, trace: Trace | None = None) -> Decision:
    value = request.object
    if isinstance(value, Node):
        return nodes.review(request, policy, facts, value, trace)
    if not isinstance(value, Pod):
        *_, decision = review_in_steps(request, policy, facts, trace)
        return decision or _NOTHING_TO_SAY
    if is_exempt(request, policy, facts):
        return _NOTHING_TO_SAY
    if request.phase is not Phase.MUTATE:
        return pods.validate_pod(Review(request, policy, facts, trace), value)
    return _NOTHING_TO_SAY if request.old_object else pods.mutate(Review(request, policy, facts, trace), value)


def review_in_steps(
    request: Request, policy: Policy, facts: FactsView, trace: Trace | None = None
) -> Iterator[Decision | None]:
    """For a workload: None after each of its pods, so that a server can answer others, and last the decision."""
    if request.phase is Phase.MUTATE or is_exempt(request, policy, facts):
        return iter([_NOTHING_TO_SAY])
    return pods.validate_workload(Review(request, policy, facts, trace))


def is_exempt(request: Request, policy: Policy, facts: FactsView) -> bool:
    if policy.enforcing.exempts(request.namespace, facts.install_namespace):
        return True
    if isinstance(request.object, Pod):
        # Anyone can write the annotation, so it counts only from a kubelet.
        return request.object.is_mirror and request.user.kubelet_of is not None
    return request.object.metadata.controller is not None
