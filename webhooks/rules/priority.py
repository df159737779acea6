"""Gives a pod its PriorityClass, keeping the class's name, value and preemption policy in step.

Reads spec.priorityClassName, priority and preemptionPolicy, and metadata.managedFields.
"""

from webhooks.admission import PodAdmission
from webhooks.decision import Reason
from webhooks.kube import classes, kinds
from webhooks.kube.patch import Draft
from webhooks.policy.scopes import Scope
from webhooks.rules import class_choice

_FIELD = class_choice.ClassField(kinds.PRIORITY_CLASS, "priorityClassName", "priority_class_name")


def _chosen_name(admission: PodAdmission) -> str:
    """The class that the author chose. One that the API server filled in from globalDefault is no choice."""
    draft = admission.draft
    name = draft.spec.priority_class_name
    if not name:
        return ""
    if any(written.priority_class_name for written in draft.metadata.written):
        return name
    # Any other class was put there on purpose, by us or by another webhook.
    named = admission.priority_class(name)
    return "" if named and named.global_default else name


def mutate(admission: PodAdmission) -> None:
    section = admission.policy.priority
    if section is None:
        return
    choice = class_choice.choose(admission, section)
    chosen = _chosen_name(admission)
    if not chosen:
        class_choice.warn_of_defaults(admission, _FIELD, choice)
    draft = admission.draft if choice.scope.enforced else Draft(admission.draft.pod)
    before = len(draft.operations)
    name = chosen or choice.default or draft.spec.priority_class_name
    if not name:
        classes.set_priority(draft, admission.facts.global_default or classes.NO_PRIORITY_CLASS)
    elif priority_class := admission.priority_class(name):
        classes.set_priority(draft, priority_class)
    elif class_choice.report_missing(admission, choice.scope, _FIELD, name, chosen=bool(chosen)) and not chosen:
        draft.set(priority_class_name=name, priority=None, preemption_policy=None)
    if len(draft.operations) == before:
        return
    if choice.scope.enforced:
        admission.applied.append(choice.scope.id)
    else:
        detail = f"would set priority to {draft.spec.priority} and preemptionPolicy to {draft.spec.preemption_policy}"
        admission.warn(section, Reason.WOULD_PATCH, detail, ("spec", "priority"))


def validate(admission: PodAdmission) -> None:
    section = admission.policy.priority
    if section is None or admission.is_pod_update:
        return
    choice = class_choice.choose(admission, section)
    name = admission.draft.spec.priority_class_name or ""
    chosen = _chosen_name(admission)
    if name:
        # On a template or offline, a default that we could not find is already in place.
        _exists(admission, choice.scope, name, chosen=bool(chosen) and name != choice.default)
    for rule in class_choice.rules_to_check(admission, _FIELD, choice, name):
        if chosen:
            class_choice.check_allowed(admission, rule, _FIELD, name)
        elif rule.default:
            # A missing default is the cause to report. One that exists is absent only if mutation was skipped.
            if _exists(admission, rule, rule.default, chosen=False) and rule.enforced:
                class_choice.check_allowed(admission, rule, _FIELD, name)
        elif name or admission.facts.complete:
            class_choice.check_allowed(admission, rule, _FIELD, name)
        elif rule.allowed:
            admission.warn_unknown(rule, "the cluster's globalDefault PriorityClass", _FIELD.path)


def _exists(admission: PodAdmission, scope: Scope, name: str, *, chosen: bool) -> bool:
    if admission.priority_class(name):
        return True
    class_choice.report_missing(admission, scope, _FIELD, name, chosen=chosen)
    return False
