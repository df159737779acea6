"""Finding a node or a pool that holds a pod, and saying why there is none."""

from webhooks.facts.node_index import NodeIndex
from webhooks.facts.shape import Shape
from webhooks.kube import kinds, resources
from webhooks.kube.quantity import ONE, Amounts, describe
from webhooks.kube.tolerations import untolerated
from webhooks.messages.text import listing
from webhooks.review.context import PodContext
from webhooks.review.finding import Reason, Unknown
from webhooks.review.lowering import OUT_OF_REACH, STEPS, Caps
from webhooks.sections.fit import crowding
from webhooks.sections.fit.daemons import with_load
from webhooks.sections.fit.weighing import Group, Weighing, distance, shortfall

_ONE_POD = {"pods": ONE}
# Enough to tell requests apart that differ by one byte in a terabyte.
_FINE_SHARES = 2**40


def judge(weighing: Weighing, declared: NodeIndex, *, counts_daemon_sets: bool) -> None:
    context, section, request, groups = weighing.context, weighing.section, weighing.request, weighing.groups
    spec, facts, fits_when_empty = context.draft.spec, context.facts, False
    for index in (facts.node_index, facts.node_pools, declared):
        if not index.everything:
            continue
        candidates = selected = index.selected(spec)
        # A pod that is being resized is on its node already, whatever taints have come since.
        if not (context.is_pod_update and spec.node_name):
            candidates &= index.tolerated(spec.tolerations or (), weighing.is_transient)
        groups.append(group := Group(index, index is not facts.node_index, selected, candidates))
        if holding := group.holding(request, candidates):
            fits_when_empty = True
            if not facts.daemon_sets or weighing.is_daemon or weighing.crowds(group).leave_room(request, holding):
                if context.steps is not None:
                    counted = f"{holding.bit_count()} of {candidates.bit_count()} candidates"
                    example = group.label(index.first(holding))
                    context.record(section, True, f"{counted} can hold the pod, such as {example}")
                return
    context.record(section, bool(groups), "no candidate can hold the pod" if groups else "there is no node and no pool")
    if fits_when_empty:
        crowding.report(weighing, is_counted=counts_daemon_sets)
    elif any(group.candidates for group in groups):
        _report_shortfall(weighing)
    elif (groups or facts.complete) and not facts.has_every(kinds.NODE):
        context.cannot_tell(section, Unknown("the cluster's nodes", ("spec",)))
    elif groups:
        _report_no_candidate(weighing)


def _report_no_candidate(weighing: Weighing) -> None:
    context, section = weighing.context, weighing.section
    for group in weighing.groups:
        if group.selected:
            shape = group.index.first(group.selected)
            why = f"{group.label(shape)} needs {_lacking_tolerations(weighing, shape)}"
            detail = f"every node or pool that this pod selects has a taint that it does not tolerate; {why}"
            context.warn(section, Reason.NO_CANDIDATE, detail, ("spec", "tolerations"))
            return
    spec = context.draft.spec
    field = "nodeName" if spec.node_name else "nodeSelector" if spec.node_selector else "affinity"
    detail = f"no node or pool matches the pod's {_constraints(context)}, so it will wait until one does"
    context.warn(section, Reason.NO_CANDIDATE, detail, ("spec", field))


def _report_shortfall(weighing: Weighing) -> None:
    context, section, request, groups = weighing.context, weighing.section, weighing.request, weighing.groups
    spec = context.draft.spec
    group, closest = min(
        ((group, _closest(group, request)) for group in groups if group.candidates),
        key=lambda option: distance(option[1], request),
    )
    short = shortfall(closest, request) or _ONE_POD
    has = " and ".join(
        f"{describe(name, closest.has(name))} {name} ({describe(name, amount)} short)" for name, amount in short.items()
    )
    wants = " and ".join(f"{describe(name, request[name])} {name}" for name in short if name in request)
    detail = f"pod requests {wants or 'a place'}, and no node can hold it even when empty; "
    detail += f"the closest, {group.label(closest)}, has {has}. "
    detail += _larger_elsewhere(weighing) or "Request less, or ask for a larger node pool"
    path = resources.arithmetic(spec, next(iter(short)))[1] if wants else ("spec",)
    caps = _caps(weighing, group, closest) if short.keys() <= STEPS.keys() else None
    if not context.facts.has_every(kinds.NODE):
        context.cannot_tell(section, Unknown(f"the cluster's nodes: {group.label(closest)} has {has}", path))
    elif doubt := weighing.doubt():
        context.warn(section, Reason.DOES_NOT_FIT, f"{detail} (only a warning: {doubt})", path, caps=caps)
    else:
        excess = _excess(groups, request) if context.request.old_object else None
        context.violate(section, Reason.DOES_NOT_FIT, detail, path, (), excess, caps or OUT_OF_REACH)


def _caps(weighing: Weighing, group: Group, shape: Shape) -> Caps:
    """Requests that fit this node, and beside its DaemonSet pods if those leave any room."""
    request = weighing.request
    if weighing.context.facts.daemon_sets and not weighing.is_daemon:
        load = weighing.crowds(group).on(group.index.named(shape.name)).load
        short = shortfall(shape, with_load(request, load))
        if all(name in STEPS and amount < request[name] for name, amount in short.items()):
            return Caps(pod={name: request[name] - amount for name, amount in short.items()})
    return Caps(pod={name: request[name] - amount for name, amount in shortfall(shape, request).items()})


def _closest(group: Group, request: Amounts) -> Shape:
    """Prefer a node that lower requests would be enough for."""
    fixed = {name: amount for name, amount in request.items() if name not in STEPS}
    return group.index.closest(request, group.holding(fixed, group.candidates) or group.candidates)


def _excess(groups: list[Group], request: Amounts) -> Amounts:
    """How far each request is beyond every candidate, and all of them together. Neither grows when a pod shrinks."""
    most = {name: max(group.index.most(name, group.candidates) for group in groups) for name in request}
    beyond = {name: amount - most[name] for name, amount in request.items() if amount > most[name]}
    offered = {name: amount for name, amount in request.items() if most[name]}
    share = max(group.index.largest_share(offered, group.candidates, _FINE_SHARES) for group in groups)
    return beyond | {"together": _FINE_SHARES - share}


def _larger_elsewhere(weighing: Weighing) -> str | None:
    context, request, groups = weighing.context, weighing.request, weighing.groups
    for only_selected in (True, False):
        for group in groups:
            if large := group.holding(request, group.selected if only_selected else group.index.everything):
                shape = group.index.first(large)
                obstacles = [] if only_selected else [f"is excluded by the pod's {_constraints(context)}"]
                if lacking := _lacking_tolerations(weighing, shape):
                    obstacles.append(f"needs {lacking}")
                return f"The {group.label(shape)} is large enough, but {' and '.join(obstacles)}"
    return None


def _lacking_tolerations(weighing: Weighing, shape: Shape) -> str:
    lasting = [taint for taint in shape.taints if not weighing.is_transient(taint)]
    taints = untolerated(lasting, weighing.context.draft.spec.tolerations or ())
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
