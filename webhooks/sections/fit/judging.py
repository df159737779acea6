"""Finding a node or a pool that holds a pod, and saying why there is none."""

import msgspec

from webhooks.facts.node_index import NodeIndex, NodeSet, Shape, whole_units
from webhooks.kube import kinds, resources
from webhooks.kube.names import is_extended_resource
from webhooks.kube.quantity import ONE, Amounts, describe
from webhooks.kube.tolerations import untolerated
from webhooks.messages.text import listing
from webhooks.policy.section import Scope
from webhooks.review.context import PodContext
from webhooks.review.finding import Reason, Unknown
from webhooks.review.lowering import OUT_OF_REACH, STEPS, Caps
from webhooks.sections.fit.pools import TransientTaints

_ONE_POD = {"pods": ONE}
# Enough to tell requests apart that differ by one byte in a terabyte.
_FINE_SHARES = 2**40


class _Group(msgspec.Struct, frozen=True, gc=False):
    """The live nodes, or the declared pools, as one pod sees them."""

    index: NodeIndex
    is_pools: bool
    selected: NodeSet
    candidates: NodeSet

    def label(self, shape: Shape) -> str:
        return shape.name if self.is_pools else f"node {shape.name}"

    def holding(self, request: Amounts, among: NodeSet) -> NodeSet:
        # A node must also have room for one pod, unless it does not say how many it takes.
        nodes = self.index.holding(request, among)
        return nodes and nodes & ~self.index.with_none_of("pods")


def judge(context: PodContext, section: Scope, pools: NodeIndex, is_transient: TransientTaints) -> None:
    spec = context.draft.spec
    request = {name: whole_units(name, amount) for name, amount in sorted(context.requested.items()) if amount > 0}
    groups = []
    for index in (context.facts.node_index, pools):
        if index.everything:
            selected = index.selected(spec)
            candidates = selected
            # A pod that is being resized is on its node already, whatever taints have come since.
            if not (context.is_pod_update and spec.node_name):
                candidates &= index.tolerated(spec.tolerations or (), is_transient)
            groups.append(_Group(index, index is pools, selected, candidates))
            if holding := groups[-1].holding(request, candidates):
                if context.steps is not None:
                    example = groups[-1].label(index.first(holding))
                    context.record(
                        section,
                        True,
                        f"{holding.bit_count()} of {candidates.bit_count()} candidates "
                        f"can hold the pod, such as {example}",
                    )
                return
    context.record(section, bool(groups), "no candidate can hold the pod" if groups else "there is no node and no pool")
    if any(group.candidates for group in groups):
        _report_shortfall(context, section, groups, request)
    elif (groups or context.facts.complete) and not context.facts.has_every(kinds.NODE):
        context.cannot_tell(section, Unknown("the cluster's nodes", ("spec",)))
    elif groups:
        _report_no_candidate(context, section, groups)


def _report_no_candidate(context: PodContext, section: Scope, groups: list[_Group]) -> None:
    for group in groups:
        if group.selected:
            shape = group.index.first(group.selected)
            why = f"{group.label(shape)} needs {_lacking_tolerations(context, shape)}"
            detail = f"every node or pool that this pod selects has a taint that it does not tolerate; {why}"
            context.warn(section, Reason.NO_CANDIDATE, detail, ("spec", "tolerations"))
            return
    spec = context.draft.spec
    field = "nodeName" if spec.node_name else "nodeSelector" if spec.node_selector else "affinity"
    detail = f"no node or pool matches the pod's {_constraints(context)}, so it will wait until one does"
    context.warn(section, Reason.NO_CANDIDATE, detail, ("spec", field))


def _report_shortfall(context: PodContext, section: Scope, groups: list[_Group], request: Amounts) -> None:
    spec = context.draft.spec
    group, closest = min(
        ((group, _closest(group, request)) for group in groups if group.candidates),
        key=lambda option: _distance(option[1], request),
    )
    short = _shortfall(closest, request) or _ONE_POD
    has = " and ".join(
        f"{describe(name, closest.allocatable.get(name, 0))} {name} ({describe(name, amount)} short)"
        for name, amount in short.items()
    )
    wants = " and ".join(f"{describe(name, request[name])} {name}" for name in short if name in request)
    detail = f"pod requests {wants or 'a place'}, and no node can hold it even when empty; "
    detail += f"the closest, {group.label(closest)}, has {has}. "
    detail += _larger_elsewhere(context, groups, request) or "Request less, or ask for a larger node pool"
    path = resources.arithmetic(spec, next(iter(short)))[1] if wants else ("spec",)
    fixable = short.keys() <= STEPS.keys()
    caps = Caps(pod={name: request[name] - amount for name, amount in short.items()}) if fixable else None
    if not context.facts.has_every(kinds.NODE):
        context.cannot_tell(section, Unknown(f"the cluster's nodes: {group.label(closest)} has {has}", path))
    elif doubt := _doubt(context, groups, request):
        context.warn(section, Reason.DOES_NOT_FIT, f"{detail} (only a warning: {doubt})", path, caps=caps)
    else:
        excess = _excess(groups, request) if context.request.old_object else None
        context.violate(section, Reason.DOES_NOT_FIT, detail, path, (), excess, caps or OUT_OF_REACH)


def _closest(group: _Group, request: Amounts) -> Shape:
    """Prefer a node that lower requests would be enough for."""
    fixed = {name: amount for name, amount in request.items() if name not in STEPS}
    return group.index.closest(request, group.holding(fixed, group.candidates) or group.candidates)


def _shortfall(shape: Shape, request: Amounts) -> Amounts:
    lacking = {name: need - whole_units(name, shape.allocatable.get(name, 0)) for name, need in request.items()}
    return {name: amount for name, amount in lacking.items() if amount > 0}


def _distance(shape: Shape, request: Amounts) -> tuple[bool, float]:
    short = _shortfall(shape, request)
    worst = max((amount / request[name] for name, amount in short.items()), default=1)
    return not short.keys() <= STEPS.keys(), worst


def _excess(groups: list[_Group], request: Amounts) -> Amounts:
    """How far each request is beyond every candidate, and all of them together. Neither grows when a pod shrinks."""
    most = {name: max(group.index.most(name, group.candidates) for group in groups) for name in request}
    beyond = {name: amount - most[name] for name, amount in request.items() if amount > most[name]}
    offered = {name: amount for name, amount in request.items() if most[name]}
    share = max(group.index.largest_share(offered, group.candidates, _FINE_SHARES) for group in groups)
    return beyond | {"together": _FINE_SHARES - share}


def _doubt(context: PodContext, groups: list[_Group], request: Amounts) -> str | None:
    """Why this pod might run after all, or be meant to wait."""
    spec, owner = context.draft.spec, context.draft.metadata.controller
    if context.is_daemon_set or (owner and owner.kind == kinds.DAEMON_SET.name):
        return "it belongs to a DaemonSet"
    if spec.scheduling_gates:
        return "it has scheduling gates"
    if spec.scheduler_name not in (None, "", "default-scheduler"):
        return f"it is for the scheduler {spec.scheduler_name}"
    if context.subject.is_open:
        return "its operator may choose another scheduler"

    def offered(resource: str) -> bool:
        return any(group.index.holding({resource: 1}, group.candidates) for group in groups)

    if not offered("cpu") and not offered("memory"):
        return "no candidate has reported its size yet"
    absent = [name for name in request if is_extended_resource(name) and not offered(name)]
    rest = {name: amount for name, amount in request.items() if name not in absent}
    if absent and any(group.holding(rest, group.candidates) for group in groups):
        return f"no candidate advertises {listing(absent)}, whose device plugin may be starting"
    for group in groups:
        for pool in group.index.shapes(group.candidates) if group.is_pools else ():
            short = _shortfall(pool, rest)
            if short and all(name in STEPS and name not in pool.allocatable for name in short):
                return f"{pool.name} does not declare its {listing(list(short))}"
    return None


def _larger_elsewhere(context: PodContext, groups: list[_Group], request: Amounts) -> str | None:
    for only_selected in (True, False):
        for group in groups:
            if large := group.holding(request, group.selected if only_selected else group.index.everything):
                shape = group.index.first(large)
                obstacles = [] if only_selected else [f"is excluded by the pod's {_constraints(context)}"]
                if lacking := _lacking_tolerations(context, shape):
                    obstacles.append(f"needs {lacking}")
                return f"The {group.label(shape)} is large enough, but {' and '.join(obstacles)}"
    return None


def _lacking_tolerations(context: PodContext, shape: Shape) -> str:
    lasting = [taint for taint in shape.taints if not TransientTaints(context.policy.startup_taints)(taint)]
    taints = untolerated(lasting, context.draft.spec.tolerations or ())
    return f"a toleration for {listing([str(taint) for taint in taints])}" if taints else ""


def _constraints(context: PodContext) -> str:
    spec = context.draft.spec
    selector = listing([f"{key}={value}" for key, value in sorted((spec.node_selector or {}).items())])
    given = {
        f"nodeName {spec.node_name}": spec.node_name,
        f"nodeSelector {selector}": selector,
        "node affinity": spec.required_affinity,
    }
    return " and ".join(words for words, present in given.items() if present)
