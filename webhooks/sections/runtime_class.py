"""Gives a pod its RuntimeClass, and that class's tolerations, nodeSelector and overhead.

Reads spec.runtimeClassName, tolerations, nodeSelector and overhead.
"""

from collections.abc import Iterator, Sequence

from webhooks.facts import FactsView
from webhooks.kube import cel, classes, kinds, names, pod_cel
from webhooks.kube.objects import Name, PodSpec, RuntimeClass, Toleration
from webhooks.kube.tolerations import uncovered
from webhooks.policy.class_choice import ClassField, ClassRule
from webhooks.policy.guard import Guard, Pods, StandingGrant
from webhooks.policy.section import Caution, PodSection, Scope
from webhooks.policy.values import TolerationSpec
from webhooks.review.context import Grant, PodContext
from webhooks.review.finding import Reason, Unknown

_FIELD = ClassField(kinds.RUNTIME_CLASS, "runtimeClassName")


class RuntimeClassRule(ClassRule, frozen=True):
    """The default and allowed RuntimeClasses. The first matching enforcing rule applies."""

    section = "runtimeClass"


class RuntimeClasses(PodSection, frozen=True):
    """Gives pods a RuntimeClass, with its tolerations, nodeSelector and overhead."""

    section = "runtimeClass"
    first_match_wins = True
    rules: tuple[RuntimeClassRule, ...] = ()
    extra_tolerations: dict[str, tuple[TolerationSpec, ...]] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.extra_tolerations:
            names.check_name(name, ("extraTolerations", name))

    def _extra(self, name: str) -> list[Toleration]:
        return [spec.toleration for spec in self.extra_tolerations.get(name, ())]

    def _brought(self, runtime_class: RuntimeClass) -> list[Toleration]:
        return [*classes.tolerations(runtime_class), *self._extra(runtime_class.metadata.name)]

    def _lacking(self, spec: PodSpec, runtime_class: RuntimeClass) -> list[str]:
        return classes.lacking(spec, classes.node_selector(runtime_class), self._brought(runtime_class))

    def mutate(self, context: PodContext) -> None:
        draft, rule = context.draft, context.first(self)
        before, scope = draft.spec, rule or self
        name = before.runtime_class_name or (rule.default if rule else None)
        if not name or not context.heeds(scope):
            return
        runtime_class = _usable_class(context, scope, name)
        if runtime_class is None:
            return
        draft.set(runtime_class_name=name)
        classes.set_overhead_and_selector(draft, runtime_class)
        draft.tolerate(uncovered(self._brought(runtime_class), before.tolerations))
        if before.runtime_class_name:
            added = self._lacking(before, runtime_class) + ["overhead"] * (draft.spec.overhead != before.overhead)
            context.changed(scope, _FIELD.path, f"would add {', '.join(added)}")
        else:
            context.changed(scope, _FIELD.path, f"would set runtimeClassName to {name}")

    def validate(self, context: PodContext) -> None:
        if context.is_pod_update:
            return
        rule, name = context.first(self), context.draft.spec.runtime_class_name or ""
        if rule and rule.default and not name:
            # An unusable default is the cause to report. A usable one is absent only if mutation was skipped.
            if _usable_class(context, rule, rule.default):
                _FIELD.check_allowed(context, rule, "")
            return
        runtime_class = _usable_class(context, rule or self, name)
        if rule:
            _FIELD.check_allowed(context, rule, name)
        if runtime_class and context.is_daemon_set:
            self._check_daemon_set(context, rule or self, runtime_class)

    def _check_daemon_set(self, context: PodContext, scope: Scope, runtime_class: RuntimeClass) -> None:
        if lacking := self._lacking(context.subject.pod.spec, runtime_class):
            detail = (
                f"a DaemonSet picks its nodes from the template, before RuntimeClass {runtime_class.metadata.name} "
                f"is applied. Add to the template: {', '.join(lacking)}"
            )
            context.warn(scope, Reason.TEMPLATE_LACKS_SCHEDULING, detail, ("spec",))

    def standing_grants(self, facts: FactsView) -> Iterator[StandingGrant]:
        for name in self.extra_tolerations:
            tolerations = (
                self._brought(facts.runtime_classes[name]) if name in facts.runtime_classes else self._extra(name)
            )
            yield StandingGrant(_pods_of(name), tolerations)

    def guards(self, facts: FactsView, grants: Sequence[StandingGrant]) -> Iterator[Guard]:
        yield from _FIELD.guards(self.rules, lambda rule, name: f"{name} != ''" if rule.default else cel.TRUE)
        if self.enforced:
            for name in self.extra_tolerations:
                has_extra = cel.all_of(*map(pod_cel.has_toleration, self._extra(name)))
                yield Guard(self.id, _pods_of(name), has_extra, is_patch=True)

    def lint(self, facts: FactsView) -> Iterator[Caution]:
        return _FIELD.lint(self.rules, facts, facts.runtime_classes)

    def unpatch(self, context: PodContext) -> None:
        draft, rule = context.draft, context.first(self)
        name = draft.spec.runtime_class_name
        was_typed = any(written.runtime_class_name for written in draft.metadata.written)
        if rule and name and name == rule.default and not was_typed:
            runtime_class = context.runtime_class(name) or RuntimeClass(Name(name))
            draft.set(runtime_class_name=None, overhead=None)
            draft.unschedule(classes.node_selector(runtime_class), self._brought(runtime_class))

    def grants(self, context: PodContext) -> Iterator[Grant]:
        if name := context.draft.spec.runtime_class_name:
            yield Grant(self._extra(name))
        elif any(rule.default and rule.selects(context) is None for rule in self.rules):
            yield Grant(unknown=Unknown(f"the default RuntimeClass of namespace {context.request.namespace}"))


def _pods_of(name: str) -> Pods:
    return Pods(holds=f"{pod_cel.text_field(_FIELD.name)} == {cel.quoted(name)}")


def _usable_class(context: PodContext, scope: Scope, name: str) -> RuntimeClass | None:
    """The class, or None after reporting why this pod cannot have it."""
    spec = context.draft.spec
    if not name and not spec.overhead:
        return classes.NO_RUNTIME_CLASS
    runtime_class = context.runtime_class(name) if name else classes.NO_RUNTIME_CLASS
    if runtime_class is None:
        may_exist = _FIELD.report_missing(context, scope, name, chosen=name == spec.runtime_class_name)
        return RuntimeClass(Name(name)) if may_exist else None
    conflicts = list(classes.conflicts(spec, runtime_class))
    for path, detail in conflicts:
        context.violate(scope, Reason.CLASS_CONFLICT, detail, path, (name, str(path[-1])))
    return None if conflicts else runtime_class
