"""Lets a pod past a reserved taint only if it was granted the toleration, or a rule's `allow` says so.

Reads spec.tolerations, nodeName and runtimeClassName.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from webhooks.facts import FactsView
from webhooks.kube import cel, kinds, names, pod_cel
from webhooks.kube.admission.defaulting import DEFAULT_TOLERATIONS
from webhooks.kube.fields import FieldError, FieldPath
from webhooks.kube.objects import Struct, Toleration
from webhooks.kube.tolerations import covers, seconds_of, tolerates
from webhooks.policy.guard import Guard, Pods, StandingGrant
from webhooks.policy.matching import PodMatch
from webhooks.policy.section import Caution, Coverage, ExcludingRule, PodSection
from webhooks.review.context import PodContext
from webhooks.review.finding import ANY, About, Reason, Unknown
from webhooks.review.request import BINDING

_DEFAULT_SCHEDULER = "system:kube-scheduler"


class ReservedTaintRule(ExcludingRule, frozen=True, kw_only=True):
    """Who may tolerate a taint key. Rules that share a key are alternatives."""

    section = "reservedTaints"
    key: str
    allow: PodMatch | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        names.check_key(self.key, ("key",))
        if any(self.key == default.key for default in DEFAULT_TOLERATIONS):
            raise FieldError(("key",), "cannot be reserved: the API server makes every pod tolerate it")
        if self.allow and not (self.allow.namespaces or self.allow.namespace_selector):
            raise FieldError(
                ("allow",), "needs namespaces or namespaceSelector: a podSelector alone lets authors pick themselves"
            )


class _Way(Struct, frozen=True):
    """One way in which a pod gets past a taint."""

    path: FieldPath
    what: str
    remedy: str
    about: About
    seconds: float = 0


class ReservedTaints(PodSection, frozen=True):
    """Limits which pods may tolerate a taint."""

    section = "reservedTaints"
    has_own_checks = False
    rules: tuple[ReservedTaintRule, ...] = ()
    # The users of other schedulers, as globs. Their bindings never wait for us.
    schedulers: tuple[str, ...] = ()

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage(toleration_updates=True, bindings_except=(_DEFAULT_SCHEDULER, *self.schedulers))

    @property
    def watches(self) -> set[kinds.Kind]:
        return super().watches | {kinds.NODE}

    @cached_property
    def by_key(self) -> dict[str, list[ReservedTaintRule]]:
        grouped: dict[str, list[ReservedTaintRule]] = {}
        for rule in self.rules:
            grouped.setdefault(rule.key, []).append(rule)
        return grouped

    def validate(self, context: PodContext) -> None:
        spec = context.draft.spec
        keys = [toleration.key for toleration in spec.tolerations or ()]
        if "" in keys or spec.node_name:
            keys = list(self.by_key)
        if context.steps is not None:
            for rule in self.rules:
                context.record(rule, False, f"the pod has no toleration for {rule.key}")
        for key in dict.fromkeys(keys):
            if key in self.by_key:
                _check_key(context, self.by_key[key])

    def guards(self, facts: FactsView, grants: Sequence[StandingGrant]) -> Iterator[Guard]:
        is_scheduled = cel.any_of("request.operation != 'CREATE'", f"{pod_cel.text_field('nodeName')} == ''")
        for key, rules in self.by_key.items():
            spared = [Pods(rule.allow, rule.exclude) for rule in rules if rule.allow]
            for grant in grants:
                if any(each.key in (key, "") for each in grant.tolerations):
                    holds = cel.all_of(
                        grant.pods.holds, is_scheduled, pod_cel.tolerates_key_only_as(key, grant.tolerations)
                    )
                    spared.append(Pods(grant.pods.match, grant.pods.exclude, holds))
            # A condition cannot see the taints of the node that a pod names.
            keeps = cel.all_of(is_scheduled, pod_cel.tolerates_key_only_as(key, ()))
            for rule in rules:
                if rule.enforced:
                    yield Guard(rule.id, Pods(exclude=rule.exclude), keeps, spared, also="tolerations")

    def cautions(self) -> Iterator[Caution]:
        for index, rule in enumerate(self.rules):
            if rule.allow and not rule.allow.narrows_namespaces:
                problem = f"selects every namespace, so any author can claim the taint {rule.key}"
                yield Caution(("rules", index, "allow"), problem, "Name the namespaces, or a label that they carry")


def _check_key(context: PodContext, rules: list[ReservedTaintRule]) -> None:
    selections = [(rule, rule.selects(context)) for rule in rules]
    if context.steps is not None:
        for rule, selected in selections:
            context.record(rule, selected, _why(context, rule) if selected else rule.why(context))
    rules = [rule for rule, selected in selections if selected is not False]
    if not rules:
        return
    # An `allow` counts whatever its rule's mode, so that trying a rule out takes nothing away.
    allowed = [rule.allow.selects(context) for rule in rules if rule.allow]
    certain = [rule for rule, selected in selections if selected]
    rule = context.foremost(certain or rules)
    if any(allowed) or not context.heeds(rule):
        return
    grants = context.grants()
    granted = [toleration for grant in grants for toleration in grant.tolerations]
    unknown = next((grant.unknown for grant in grants if grant.unknown), None)
    class_name = context.draft.spec.runtime_class_name
    awaits_class = context.is_template and class_name and not context.runtime_class(class_name)
    for way in (*_by_toleration(context, rule.key, granted), *_by_node_name(context, rule, granted)):
        unless = (
            context.unknown_labels if None in allowed or not certain else unknown and replace(unknown, path=way.path)
        )
        if awaits_class and not unless:
            detail = (
                f"{way.what}; its pods will be refused unless RuntimeClass {class_name}, once created, "
                "brings that toleration"
            )
            context.warn(rule, Reason.CLASS_MISSING, detail, way.path, way.about)
        else:
            detail = f"{way.what}. {way.remedy}, use a RuntimeClass that brings the toleration, or ask to be in `allow`"
            magnitude = {"seconds": way.seconds}
            context.violate(rule, Reason.RESERVED_TAINT, detail, way.path, way.about, magnitude, unless=unless)


def _why(context: PodContext, rule: ReservedTaintRule) -> str:
    if rule.allow and rule.allow.selects(context):
        return f"`allow` lets the pod tolerate {rule.key}: {rule.allow.why(context)}"
    outside = f" ({rule.allow.why(context)})" if rule.allow else ""
    return f"the pod is not in `allow`{outside}, so it may tolerate {rule.key} only as its class or a placement does"


def _by_toleration(context: PodContext, key: str, granted: list[Toleration]) -> Iterator[_Way]:
    for index, toleration in enumerate(context.draft.spec.tolerations or ()):
        if toleration.key not in (key, "") or any(covers(each, replace(toleration, key=key)) for each in granted):
            continue
        if toleration.key:
            what, remedy = f"the toleration {toleration} is for a reserved taint", "Remove it from spec.tolerations"
        else:
            what = f"the wildcard toleration {toleration} covers the reserved taint {key}"
            remedy = "Name the keys that you need in spec.tolerations"
        about = ANY if toleration.operator == "Exists" else toleration.value, toleration.effect or ANY
        yield _Way(("spec", "tolerations", index), what, remedy, about, seconds_of(toleration))


def _by_node_name(context: PodContext, rule: ReservedTaintRule, granted: list[Toleration]) -> Iterator[_Way]:
    """nodeName skips the scheduler, and a kubelet ignores NoSchedule taints."""
    name, path = context.draft.spec.node_name, ("spec", "nodeName")
    is_binding = context.request.subresource == BINDING
    if not name or (context.is_pod_update and not is_binding):
        return
    if is_binding:
        # The scheduler would bind a pod that tolerates the taint, so another may too.
        granted = [*granted, *(context.draft.spec.tolerations or ())]
    node = context.node(name)
    if node is None:
        if context.facts.has_every(kinds.NODE):
            context.warn(rule, Reason.UNKNOWN_FACT, f"node {name} does not exist, so its taints are unknown", path)
        else:
            context.cannot_tell(rule, Unknown(f"the taints of node {name}", path))
        return
    for taint in node.taints:
        if taint.key == rule.key and not any(tolerates(each, taint) for each in granted):
            what = f"nodeName {name} is a node with the reserved taint {taint}"
            yield _Way(
                path,
                what,
                "Leave the pod to the scheduler" if is_binding else "Remove spec.nodeName",
                (name, taint.value, taint.effect),
            )
