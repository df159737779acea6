"""Gives a pod its RuntimeClass, and that class's tolerations, nodeSelector and overhead.

Reads spec.runtimeClassName, tolerations, nodeSelector and overhead.
"""

from webhooks.admission import PodAdmission
from webhooks.decision import Reason
from webhooks.kube import classes, kinds
from webhooks.kube.objects import Name, PodSpec, RuntimeClass
from webhooks.kube.tolerations import uncovered
from webhooks.policy import Policy
from webhooks.policy.scopes import Scope
from webhooks.rules import class_choice

_FIELD = class_choice.ClassField(kinds.RUNTIME_CLASS, "runtimeClassName", "runtime_class_name")


def mutate(admission: PodAdmission) -> None:
    section, draft = admission.policy.runtime_class, admission.draft
    if section is None:
        return
    choice = class_choice.choose(admission, section)
    if not draft.spec.runtime_class_name:
        class_choice.warn_of_defaults(admission, _FIELD, choice)
    name = draft.spec.runtime_class_name or choice.default
    if not name or (runtime_class := _usable_class(admission, choice.scope, name)) is None:
        return
    if not choice.scope.enforced:
        lacking = _lacking_scheduling(draft.spec, admission.policy, runtime_class)
        if runtime_class.overhead.pod_fixed and not draft.spec.overhead:
            lacking.append("overhead")
        if lacking:
            admission.warn(section, Reason.WOULD_PATCH, f"would add {', '.join(lacking)}", _FIELD.path)
        return
    before = len(draft.operations)
    draft.set(runtime_class_name=name)
    classes.set_overhead_and_selector(draft, runtime_class)
    draft.tolerate(uncovered(admission.policy.tolerations_of(runtime_class), draft.spec.tolerations))
    if len(draft.operations) > before:
        admission.applied.append(choice.scope.id)


def validate(admission: PodAdmission) -> None:
    section = admission.policy.runtime_class
    if section is None or admission.is_pod_update:
        return
    choice = class_choice.choose(admission, section)
    name = admission.draft.spec.runtime_class_name or ""
    runtime_class = _usable_class(admission, choice.scope, name) if name or not choice.default else None
    for rule in class_choice.rules_to_check(admission, _FIELD, choice, name):
        if name or not rule.default:
            class_choice.check_allowed(admission, rule, _FIELD, name)
        # An unusable default is the cause to report. A usable one is absent only if mutation was skipped.
        elif _usable_class(admission, rule, rule.default) and rule.enforced:
            class_choice.check_allowed(admission, rule, _FIELD, "")
    if runtime_class and admission.request.kind is kinds.DAEMON_SET:
        _check_daemon_set(admission, choice.scope, runtime_class)


def _usable_class(admission: PodAdmission, scope: Scope, name: str) -> RuntimeClass | None:
    """The class, or None after reporting why this pod cannot have it."""
    spec = admission.draft.spec
    runtime_class = admission.runtime_class(name) if name else classes.NO_RUNTIME_CLASS
    if runtime_class is None:
        may_exist = class_choice.report_missing(admission, scope, _FIELD, name, chosen=name == spec.runtime_class_name)
        return RuntimeClass(Name(name)) if may_exist else None
    conflicts = list(classes.conflicts(spec, runtime_class))
    for path, detail in conflicts:
        admission.violate(scope, Reason.CLASS_CONFLICT, detail, path, (name, *map(str, path)))
    return None if conflicts else runtime_class


def _lacking_scheduling(spec: PodSpec, policy: Policy, runtime_class: RuntimeClass) -> list[str]:
    selector = classes.node_selector(runtime_class)
    return [
        *(f"nodeSelector {key}={selector[key]}" for key in sorted(selector) if key not in (spec.node_selector or ())),
        *(f"toleration {each}" for each in uncovered(policy.tolerations_of(runtime_class), spec.tolerations)),
    ]


def _check_daemon_set(admission: PodAdmission, scope: Scope, runtime_class: RuntimeClass) -> None:
    if lacking := _lacking_scheduling(admission.written.spec, admission.policy, runtime_class):
        admission.warn(
            scope,
            Reason.TEMPLATE_LACKS_SCHEDULING,
            f"a DaemonSet picks its nodes from the template, before RuntimeClass {runtime_class.metadata.name} "
            f"is applied. Add to the template: {', '.join(lacking)}",
            ("spec",),
        )
