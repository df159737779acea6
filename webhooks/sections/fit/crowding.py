"""Reporting a pod that only an empty node could hold."""

from collections.abc import Iterator

from webhooks.facts.node_index import whole_units
from webhooks.facts.shape import OS, Shape
from webhooks.kube import kinds, resources
from webhooks.kube.objects import PodSpec
from webhooks.kube.quantity import ONE, Amounts, describe
from webhooks.messages.text import listing
from webhooks.review.finding import Reason, Unknown
from webhooks.review.lowering import OUT_OF_REACH, STEPS, Caps
from webhooks.sections.fit.daemons import Crowd, with_load
from webhooks.sections.fit.weighing import Group, Weighing, distance, shortfall


def _options(weighing: Weighing) -> Iterator[tuple[Group, Shape, Crowd, Amounts]]:
    """The best node of each crowd, with what it would have to hold."""
    for group in weighing.groups:
        holding = group.holding(weighing.request, group.candidates)
        for crowd in weighing.crowds(group).each:
            if nodes := crowd.nodes & holding:
                needed = with_load(weighing.request, crowd.load)
                yield group, group.index.closest(needed, nodes), crowd, needed


def _arithmetic(shape: Shape, crowd: Crowd, name: str) -> str:
    has, taken = whole_units(name, shape.has(name)), crowd.load[name]
    takers = sorted((each for each in crowd.daemons if name in each.request), key=lambda each: -each.request[name])
    parts = listing([f"{each.name} {describe(name, each.request[name])}" for each in takers])
    less = f"less {describe(name, taken)}{f' ({parts})' if parts else ''}"
    return f"{describe(name, has)} {name}, {less}, leaves {describe(name, max(0, has - taken))}"


def _wants_windows(spec: PodSpec) -> bool:
    terms = (spec.required_affinity and spec.required_affinity.node_selector_terms) or ()
    named = [each.values or () for term in terms for each in term.match_expressions or () if each.key in OS]
    return any("windows" in values for values in (*named, [(spec.node_selector or {}).get(key) for key in OS]))


def _way_in(weighing: Weighing) -> str | None:
    spec = weighing.context.draft.spec
    for group in weighing.groups:
        holding = group.holding(weighing.request, group.candidates)
        if holding and group.is_pools and _wants_windows(spec):
            return "a pool's DaemonSets are counted as on Linux"
        if weighing.crowds(group).overfill(holding):
            return "a candidate cannot hold all of its DaemonSet pods"
        may_preempt = spec.preemption_policy != "Never"
        if holding and may_preempt and weighing.crowds(group, spec.priority or 0).leave_room(weighing.request, holding):
            return "it could preempt DaemonSet pods of lower priority"
    return None


def report(weighing: Weighing, *, is_counted: bool) -> None:
    context, request, options = weighing.context, weighing.request, list(_options(weighing))
    group, shape, crowd, needed = min(options, key=lambda option: distance(option[1], option[3]))
    short = shortfall(shape, needed)
    wants = " and ".join(f"{describe(name, request[name])} {name}" for name in short) or "a place"
    sums = " and ".join(_arithmetic(shape, crowd, name) for name in short or ["pods"])
    detail = f"pod requests {wants}, and no node has that much beside its DaemonSet pods; "
    detail += f"on the closest, {group.label(shape)}, {sums}. Request less, or ask for a larger node pool"
    path = resources.arithmetic(context.draft.spec, next(iter(short)))[1] if short else ("spec",)
    left = {name: request[name] - amount for name, amount in short.items()}
    caps = Caps(pod=left) if left and left.keys() <= STEPS.keys() and min(left.values()) > 0 else None
    reason = Reason.DOES_NOT_FIT_BESIDE_DAEMON_SETS
    if not context.facts.has_every(kinds.NODE):
        context.cannot_tell(weighing.section, Unknown("the cluster's nodes", path))
    elif not is_counted:
        context.warn(weighing.section, reason, detail, path, caps=caps)
    elif doubt := weighing.doubt() or _way_in(weighing):
        context.warn(weighing.section, reason, f"{detail} (only a warning: {doubt})", path, caps=caps)
    else:
        # It does not grow when the pod shrinks.
        size = {name: request[name] for option in options for name in shortfall(option[1], option[3])} or {"pods": ONE}
        context.violate(weighing.section, reason, detail, path, (), size, caps or OUT_OF_REACH)
