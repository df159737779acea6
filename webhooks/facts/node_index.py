"""Which nodes a pod could run on, in time that barely grows with the cluster.

Each node is one bit, and a set of nodes is a Python integer. A label, a taint or an amount of a resource maps
to the set of nodes that have it, so a query is a few bitwise operations and never a loop over nodes.
"""

import bisect
import itertools
import operator
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Generic, TypeVar

from webhooks.kube.names import is_label_value
from webhooks.kube.objects import Labels, NodeSelectorTerm, PodSpec, Requirement, Struct, Taint, Toleration
from webhooks.kube.quantity import ONE, Amounts
from webhooks.kube.tolerations import untolerated

NodeSet = int
K = TypeVar("K", bound=Hashable)

_INTEGER = re.compile(r"0*[0-9]{1,19}")
# How finely `closest` compares shares of a request before it breaks ties on exact amounts.
_SHARES = 64


class Shape(Struct, frozen=True):
    """All that scheduling knows of an empty node."""

    name: str
    labels: Labels
    taints: tuple[Taint, ...]
    allocatable: Amounts
    # Labels that may turn out to have any value, on a node that does not exist yet.
    open_labels: frozenset[str] = frozenset()


class _Ladder:
    """Sorted amounts, each with the nodes that have at least that much."""

    def __init__(self, rungs: Iterable[tuple[int, NodeSet]]) -> None:
        descending = sorted(rungs, reverse=True)
        self._amounts = [amount for amount, _ in reversed(descending)]
        self._nodes = [*itertools.accumulate((nodes for _, nodes in descending), operator.or_, initial=0)][::-1]

    def at_least(self, amount: int) -> NodeSet:
        return self._nodes[bisect.bisect_left(self._amounts, amount)]

    def most(self, among: NodeSet) -> int:
        rung = bisect.bisect_left(self._nodes, True, key=lambda nodes: not nodes & among)
        return self._amounts[rung - 1] if rung else 0


class _Sets(dict[K, NodeSet], Generic[K]):
    def toggle(self, key: K, bit: NodeSet) -> None:
        if nodes := self.get(key, 0) ^ bit:
            self[key] = nodes
        else:
            del self[key]


def _integer(text: str) -> int | None:
    return int(text) if len(text) < 64 and _INTEGER.fullmatch(text) and int(text) < 2**63 else None


def whole_units(resource: str, amount: int) -> int:
    """The scheduler rounds all but cpu up to whole units."""
    return amount if resource == "cpu" else -(-amount // ONE) * ONE


class NodeIndex:
    """Answers questions. Only a `NodeStore` changes after it is made."""

    def __init__(self, shapes: Iterable[Shape] = ()) -> None:
        self.everything: NodeSet = 0
        self._slots: dict[str, int] = {}
        self._shapes: dict[int, Shape] = {}
        self._label_keys = _Sets[str]()
        self._open_labels = _Sets[str]()
        self._labels: dict[str, _Sets[str]] = {}
        self._taints = _Sets[Taint]()
        self._allocatable: dict[str, _Sets[int]] = {}
        # Derived when first asked for, and dropped when what they derive from changes.
        self._resource_ladders: dict[str, _Ladder] = {}
        self._label_ladders: dict[str, _Ladder] = {}
        self._tolerated: dict[Hashable, NodeSet] = {}
        for shape in shapes:
            self._put(shape)

    def _put(self, shape: Shape) -> None:
        """A heartbeat changes nothing here and costs one comparison."""
        old = self._shapes.get(self._slots.get(shape.name, -1))
        if old == shape:
            return
        if old is None:
            lowest_free = (~self.everything & (self.everything + 1)).bit_length() - 1
            self._slots[shape.name] = lowest_free
            self.everything |= 1 << lowest_free
            self._tolerated.clear()
        self._replace(self._slots[shape.name], shape)

    def _replace(self, slot: int, new: Shape) -> None:
        old = self._shapes.get(slot) or Shape(new.name, {}, (), {})
        self._shapes[slot] = new
        bit = 1 << slot
        for key in old.labels.keys() ^ new.labels.keys():
            self._label_keys.toggle(key, bit)
        for key in old.open_labels ^ new.open_labels:
            self._open_labels.toggle(key, bit)
        for key, value in old.labels.items() ^ new.labels.items():
            _toggle_within(self._labels, key, value, bit)
            self._label_ladders.pop(key, None)
        for resource, amount in old.allocatable.items() ^ new.allocatable.items():
            _toggle_within(self._allocatable, resource, whole_units(resource, amount), bit)
            self._resource_ladders.pop(resource, None)
        for taint in set(old.taints) ^ set(new.taints):
            self._taints.toggle(taint, bit)
            self._tolerated.clear()

    def first(self, nodes: NodeSet) -> Shape:
        return self._shapes[(nodes & -nodes).bit_length() - 1]

    def shapes(self, nodes: NodeSet) -> Iterator[Shape]:
        while nodes:
            yield self.first(nodes)
            nodes &= nodes - 1

    def named(self, name: str) -> NodeSet:
        return 1 << self._slots[name] if name in self._slots else 0

    def selected(self, spec: PodSpec) -> NodeSet:
        """The nodes that pass a pod's nodeName, nodeSelector and required node affinity."""
        nodes = self.named(spec.node_name) if spec.node_name else self.everything
        for key, value in (spec.node_selector or {}).items():
            nodes &= self._labelled(key, (value,)) | self._open_labels.get(key, 0)
        if (required := spec.required_affinity) is not None:
            matching = 0
            for term in required.node_selector_terms or ():
                matching |= self._matching_term(term)
            nodes &= matching
        return nodes

    def _labelled(self, key: str, values: Iterable[str]) -> NodeSet:
        by_value: Mapping[str, NodeSet] = self._labels.get(key, {})
        nodes = 0
        for value in values:
            nodes |= by_value.get(value, 0)
        return nodes

    def _matching_term(self, term: NodeSelectorTerm) -> NodeSet:
        nodes = self.everything if term.match_expressions or term.match_fields else 0
        for expression in term.match_expressions or ():
            nodes &= self._matching(expression) | self._open_labels.get(expression.key, 0)
        for field in term.match_fields or ():
            # The API server allows only metadata.name here, with one value.
            named = self.named(field.values[0]) if field.values else 0
            nodes &= named if field.operator == "In" else self.everything ^ named
        return nodes

    def _matching(self, requirement: Requirement) -> NodeSet:
        key, values = requirement.key, requirement.values or []
        match requirement.operator:
            case "In":
                return self._labelled(key, values)
            # The scheduler matches nothing with a value that no label could have.
            case "NotIn" if all(map(is_label_value, values)):
                return self.everything ^ self._labelled(key, values)
            case "Exists":
                return self._label_keys.get(key, 0)
            case "DoesNotExist":
                return self.everything ^ self._label_keys.get(key, 0)
            case "Gt" | "Lt" if key in self._labels and values and (bound := _integer(values[0])) is not None:
                ladder = self._label_ladder(key)
                if requirement.operator == "Gt":
                    return ladder.at_least(bound + 1)
                return ladder.at_least(0) ^ ladder.at_least(bound)
        return 0

    def _label_ladder(self, key: str) -> _Ladder:
        if key not in self._label_ladders:
            numbers = ((_integer(value), nodes) for value, nodes in self._labels[key].items())
            self._label_ladders[key] = _Ladder((n, nodes) for n, nodes in numbers if n is not None)
        return self._label_ladders[key]

    def tolerated(self, tolerations: Sequence[Toleration], is_transient: Callable[[Taint], bool]) -> NodeSet:
        """The nodes none of whose lasting taints keeps a pod with these tolerations off."""
        key = (is_transient, *tolerations)
        if (nodes := self._tolerated.get(key)) is None:
            nodes = self.everything
            for taint in untolerated(itertools.filterfalse(is_transient, self._taints), tolerations):
                nodes &= ~self._taints[taint]
            if len(self._tolerated) >= 512:
                self._tolerated.clear()
            if len(tolerations) <= 32:
                self._tolerated[key] = nodes
        return nodes

    def _ladder(self, resource: str) -> _Ladder:
        if resource not in self._resource_ladders:
            if resource not in self._allocatable:
                return _Ladder(())
            self._resource_ladders[resource] = _Ladder(self._allocatable[resource].items())
        return self._resource_ladders[resource]

    def holding(self, request: Amounts, among: NodeSet) -> NodeSet:
        """The nodes with enough of everything in a request, whose amounts are all positive."""
        for resource, amount in request.items():
            among &= self._ladder(resource).at_least(amount)
        return among

    def with_none_of(self, resource: str) -> NodeSet:
        """The nodes that state zero, as opposed to not naming the resource."""
        return self._allocatable[resource].get(0, 0) if resource in self._allocatable else 0

    def most(self, resource: str, among: NodeSet) -> int:
        return self._ladder(resource).most(among)

    def largest_share(self, request: Amounts, among: NodeSet, shares: int) -> int:
        """How many of `shares` equal parts of the request one node can hold."""

        def is_too_much(share: int) -> bool:
            return not self.holding({name: -(-amount * share // shares) for name, amount in request.items()}, among)

        return bisect.bisect_left(range(1, shares + 1), True, key=is_too_much)

    def closest(self, request: Amounts, among: NodeSet) -> Shape:
        """The node that holds the largest share of the resource that it is shortest of."""
        # A resource that every candidate has enough of, or none has at all, cannot tell them apart.
        deciding = [
            (ladder, amount)
            for resource, amount in request.items()
            if (ladder := self._ladder(resource)).at_least(amount) & among != among and ladder.at_least(1) & among
        ]
        low, high = 0, _SHARES if len(deciding) > 1 else 0
        while low < high:
            share = (low + high + 1) // 2
            nodes = among
            for ladder, amount in deciding:
                nodes &= ladder.at_least(amount * share // _SHARES)
            low, high, among = (share, high, nodes) if nodes else (low, share - 1, among)
        for ladder, amount in deciding:
            among = ladder.at_least(amount) & among or ladder.at_least(ladder.most(among)) & among or among
        return self.first(among)


class NodeStore(NodeIndex):
    def put(self, shape: Shape) -> None:
        self._put(shape)

    def remove(self, name: str) -> None:
        if (slot := self._slots.pop(name, None)) is not None:
            self._replace(slot, Shape(name, {}, (), {}))
            del self._shapes[slot]
            self.everything ^= 1 << slot
            self._tolerated.clear()


def _toggle_within(groups: dict[str, _Sets[K]], group: str, key: K, bit: NodeSet) -> None:
    sets = groups.setdefault(group, _Sets())
    sets.toggle(key, bit)
    if not sets:
        del groups[group]
