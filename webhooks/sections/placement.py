"""Sends pods to their nodes, with a nodeSelector and tolerations. Every matching rule applies.

Reads spec.nodeSelector and tolerations, and its own annotation.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import msgspec

from webhooks.facts import FactsView
from webhooks.kube import cel, classes, kinds, names, pod_cel
from webhooks.kube.fields import FieldError
from webhooks.kube.objects import Labels, PodSpec, Struct, Toleration
from webhooks.kube.patch import Draft
from webhooks.kube.tolerations import uncovered
from webhooks.policy.guard import Guard, StandingGrant
from webhooks.policy.section import Caution, PodRule, PodSection
from webhooks.policy.values import TolerationSpec
from webhooks.review.context import Grant, PodContext
from webhooks.review.finding import Reason

CONFLICT = "PlacementConflict"
# What each rule that goes by the pod itself has added. A later webhook may change the pod so that the rule no
# longer matches, and this is the only way to tell our tolerations from anyone else's.
PLACED = "kube-admit.io/placed"


class _Added(Struct, frozen=True):
    node_selector: Labels = {}
    tolerations: list[Toleration] = []


class PlacementRule(PodRule, frozen=True):
    """The nodeSelector and tolerations that matching pods get."""

    section = "placement"
    node_selector: Labels = {}
    tolerations: tuple[TolerationSpec, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.node_selector or self.tolerations):
            raise FieldError((), "needs nodeSelector or tolerations")
        names.check_labels(self.node_selector, ("nodeSelector",))

    @cached_property
    def brought(self) -> list[Toleration]:
        return [spec.toleration for spec in self.tolerations]

    def lacking(self, spec: PodSpec) -> str:
        return ", ".join(classes.lacking(spec, self.node_selector, self.brought))


class Placement(PodSection, frozen=True):
    """Gives pods a nodeSelector and tolerations."""

    section = "placement"
    has_own_checks = False
    rules: tuple[PlacementRule, ...] = ()

    def mutate(self, context: PodContext) -> None:
        draft, rules = context.draft, context.matching(self)
        draft.disown(PLACED)
        record = _record(draft)
        for rule in self._outgrown(context, rules):
            added = record.pop(rule.name)
            draft.unschedule(added.node_selector, added.tolerations)
        _write(draft, record)
        context.changed(self, ("spec",), f"would remove the annotation {PLACED}")
        for rule in rules:
            spec = draft.spec
            if _report_conflicts(context, rule) or not (lacking := rule.lacking(spec)):
                continue
            selector = {
                key: value for key, value in rule.node_selector.items() if key not in (spec.node_selector or ())
            }
            tolerations = uncovered(rule.brought, spec.tolerations)
            draft.select_nodes(selector)
            draft.tolerate(tolerations)
            if rule.reads_pod:
                before = record.get(rule.name, _Added())
                record[rule.name] = _Added(before.node_selector | selector, before.tolerations + tolerations)
                _write(draft, record)
            context.changed(rule, ("spec",), f"would add {lacking}")

    def _outgrown(self, context: PodContext, matching: list[PlacementRule]) -> list[PlacementRule]:
        """The rules that placed this pod, and no longer match it."""
        record = _record(context.draft)
        placed = [rule for rule in self.rules if rule.name in record] if record else []
        return [
            rule for rule in placed if context.heeds(rule) and rule not in matching and rule not in context.undecided
        ]

    def validate(self, context: PodContext) -> None:
        if context.is_pod_update:
            return
        rules = context.matching(self)
        for rule in self._outgrown(context, rules):
            detail = "another webhook changed the pod after it was placed, and it no longer matches this rule"
            context.violate(rule, CONFLICT, detail, ("spec", "tolerations"))
        for rule in rules:
            if _report_conflicts(context, rule):
                continue
            if lacking := rule.lacking(context.draft.spec):
                # A denial would refuse every pod in the moment between a new rule and its registration.
                context.warn(rule, Reason.WOULD_PATCH, f"the pod came through without {lacking}", ("spec",))
            elif context.is_daemon_set and (lacking := rule.lacking(context.subject.pod.spec)):
                detail = (
                    "a DaemonSet picks its nodes from the template, before it is "
                    f"placed. Add to the template: {lacking}"
                )
                context.warn(rule, Reason.TEMPLATE_LACKS_SCHEDULING, detail, ("spec",))

    def unpatch(self, context: PodContext) -> None:
        draft = context.draft
        draft.disown(PLACED)
        for added in _record(draft).values():
            draft.unschedule(added.node_selector, added.tolerations)
        draft.unannotate(PLACED)
        wrote_selector = any(each.node_selector for each in draft.metadata.written)
        wrote_tolerations = any(each.tolerations for each in draft.metadata.written)
        for rule in context.matching(self):
            if not rule.reads_pod:
                draft.unschedule(
                    {} if wrote_selector else rule.node_selector, [] if wrote_tolerations else rule.brought
                )

    def grants(self, context: PodContext) -> Iterator[Grant]:
        yield from (Grant(rule.brought) for rule in context.matching(self))
        if any(isinstance(rule, PlacementRule) and rule.tolerations for rule in context.undecided):
            yield Grant(unknown=context.unknown_labels)

    def standing_grants(self, facts: FactsView) -> Iterator[StandingGrant]:
        return (StandingGrant(rule.pods, rule.brought) for rule in self.rules if rule.enforced)

    def guards(self, facts: FactsView, grants: Sequence[StandingGrant]) -> Iterator[Guard]:
        for rule in self.rules:
            if rule.enforced:
                labels = (pod_cel.selects_node_label(key, value) for key, value in rule.node_selector.items())
                yield Guard(
                    rule.id, rule.pods, cel.all_of(*labels, *map(pod_cel.has_toleration, rule.brought)), is_patch=True
                )

    def lint(self, facts: FactsView) -> Iterator[Caution]:
        for index, rule in enumerate(self.rules):
            match = rule.match
            if (
                match
                and (match.pod_selector or match.service_accounts)
                and not (match.narrows_namespaces or match.requesting)
            ):
                claim = "a label" if match.pod_selector else "a service account's name"
                problem = f"any author can claim this placement with {claim}"
                yield Caution(("rules", index, "match"), problem, "Add namespaces, or `requesting`")
            is_known = facts.has_every(kinds.NODE) and facts.nodes
            if is_known and not facts.node_index.selected(PodSpec(node_selector=rule.node_selector)):
                remedy = "Check its spelling, unless the pool has scaled to zero"
                yield Caution(("rules", index, "nodeSelector"), "matches no node in the cluster", remedy)


def _report_conflicts(context: PodContext, rule: PlacementRule) -> bool:
    own = context.draft.spec.node_selector or {}
    conflicts = [key for key, value in rule.node_selector.items() if own.get(key, value) != value]
    for key in conflicts:
        detail = (
            f"nodeSelector has {key}={own[key]} but this pod belongs on "
            f"{key}={rule.node_selector[key]}. Remove that entry"
        )
        context.violate(rule, CONFLICT, detail, ("spec", "nodeSelector", key), (key, own[key]))
    return bool(conflicts)


def _record(draft: Draft) -> dict[str, _Added]:
    text = (draft.metadata.annotations or {}).get(PLACED)
    try:
        return msgspec.json.decode(text, type=dict[str, _Added]) if text else {}
    except (msgspec.DecodeError, RecursionError):
        return {}


def _write(draft: Draft, record: dict[str, _Added]) -> None:
    if record:
        draft.annotate(PLACED, msgspec.json.encode(record).decode())
    else:
        draft.unannotate(PLACED)
