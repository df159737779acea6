"""How much of each node or pool its DaemonSet pods take.

Nodes that run the same DaemonSets form one crowd, so a review asks once per crowd and never once per node.
"""

from collections import Counter
from collections.abc import Hashable, Sequence

from webhooks.facts import FactsView
from webhooks.facts.node_index import NodeIndex, NodeSet, whole_request
from webhooks.kube import kinds, resources
from webhooks.kube.admission import chain, defaulting
from webhooks.kube.objects import PodSpec, Struct
from webhooks.kube.patch import Draft
from webhooks.kube.quantity import ONE, Amounts
from webhooks.kube.workloads import DaemonSet
from webhooks.review.context import PodContext, PolicyView
from webhooks.review.request import Phase, Request
from webhooks.review.subjects import Subject
from webhooks.sections.fit.transient import TransientTaints


class Daemon(Struct, frozen=True):
    name: str
    template: PodSpec
    admitted: PodSpec
    request: Amounts

    @property
    def priority(self) -> int:
        return self.admitted.priority or 0

    def nodes(self, index: NodeIndex, is_transient: TransientTaints) -> NodeSet:
        """The controller goes by the template. The tolerations that it adds are all for transient taints."""
        chosen = index.selected(self.template, surely=True) & index.selected(self.admitted, surely=True)
        return index.holding(self.request, chosen & index.tolerated(self.template.tolerations or (), is_transient))


class Crowd(Struct, frozen=True):
    nodes: NodeSet
    daemons: tuple[Daemon, ...]
    # Their requests together, with their number as `pods`.
    load: Amounts


def with_load(request: Amounts, load: Amounts) -> Amounts:
    """What a node must hold of each resource that the pod requests."""
    return {name: amount + load.get(name, 0) for name, amount in request.items()}


def _daemon(daemon_set: DaemonSet, policy: PolicyView, facts: FactsView) -> Daemon | None:
    """Its pod as the API server's plugins and our own patches would leave it. None if a plugin refuses it."""
    namespace, template = daemon_set.metadata.namespace, daemon_set.spec.template
    draft = Draft(defaulting.as_submitted(template))

    def webhook() -> bool:
        request = Request(Phase.MUTATE, kinds.POD, draft.pod, namespace=namespace)
        policy.patch(PodContext(request, policy, facts, Subject(draft.pod), draft))
        return True

    if chain.admit(draft, namespace, facts, webhook)[1]:
        return None
    request = whole_request(resources.effective_request(draft.spec))
    return Daemon(f"{namespace}/{daemon_set.metadata.name}", template.spec, draft.spec, request)


class Crowds:
    """The nodes of one index, divided by which of some DaemonSets they run."""

    def __init__(self, index: NodeIndex, daemons: Sequence[Daemon], is_transient: TransientTaints) -> None:
        self._index = index
        parts: list[tuple[NodeSet, tuple[Daemon, ...]]] = [(index.everything, ())]
        for daemon in daemons:
            on = daemon.nodes(index, is_transient)
            split = (each for nodes, held in parts for each in ((nodes & on, (*held, daemon)), (nodes & ~on, held)))
            parts = [each for each in split if each[0]]
        self.each = [Crowd(nodes, held, _load(held)) for nodes, held in parts]
        self._heaviest: Amounts = {}
        for crowd in self.each:
            self._heaviest |= {name: max(self._heaviest.get(name, 0), amount) for name, amount in crowd.load.items()}

    def _with_room(self, request: Amounts, load: Amounts, among: NodeSet) -> NodeSet:
        nodes = self._index.holding(with_load(request, load), among)
        return nodes and self._index.with_places(load.get("pods", 0) + ONE, nodes)

    def leave_room(self, request: Amounts, among: NodeSet) -> bool:
        return bool(self._with_room(request, self._heaviest, among)) or any(
            self._with_room(request, crowd.load, nodes) for crowd in self.each if (nodes := crowd.nodes & among)
        )

    def overfill(self, among: NodeSet) -> bool:
        """Whether one of these nodes is too small for its DaemonSets, so that nobody can say which of them run."""
        for crowd in self.each:
            sizes = {name: amount for name, amount in crowd.load.items() if name != "pods"}
            nodes = crowd.nodes & among
            if nodes != self._index.with_places(crowd.load["pods"], self._index.holding(sizes, nodes)):
                return True
        return False

    def on(self, node: NodeSet) -> Crowd:
        return next(crowd for crowd in self.each if crowd.nodes & node)


def _load(daemons: Sequence[Daemon]) -> Amounts:
    total = Counter({"pods": len(daemons) * ONE})
    for daemon in daemons:
        total.update(daemon.request)
    return dict(total)


class Census:
    """Remembers crowds until a fact that they rest on changes."""

    def __init__(self) -> None:
        self._version = 0
        self._known: dict[tuple[str, str], tuple[object, Daemon | None]] = {}
        self._daemons: list[Daemon] = []
        self._crowds: dict[Hashable, Crowds] = {}

    def _refresh(self, policy: PolicyView, facts: FactsView) -> None:
        known = {}
        for key, daemon_set in sorted(facts.daemon_sets.items()):
            inputs = daemon_set, facts.class_changes, facts.namespaces.get(key[0]), facts.limit_ranges.get(key[0])
            old = self._known.get(key)
            known[key] = old if old and old[0] == inputs else (inputs, _daemon(daemon_set, policy, facts))
        daemons = [daemon for _, daemon in known.values() if daemon]
        if daemons != self._daemons:
            self._crowds.clear()
        self._version, self._known, self._daemons = facts.version, known, daemons

    def crowds(
        self, context: PodContext, index: NodeIndex, is_transient: TransientTaints, outranking: int | None = None
    ) -> Crowds:
        """Of every DaemonSet, or of those that a pod with the priority `outranking` cannot preempt."""
        if self._version != context.facts.version:
            self._refresh(context.policy, context.facts)
        daemons = self._daemons if outranking is None else [d for d in self._daemons if d.priority >= outranking]
        key = index.version, is_transient, len(daemons)
        if (crowds := self._crowds.get(key)) is None:
            if len(self._crowds) >= 16:
                self._crowds.clear()
            crowds = self._crowds[key] = Crowds(index, daemons, is_transient)
        return crowds
