"""Lets a pod past a reserved taint only if its RuntimeClass or a rule's `allow` says so.

Reads spec.tolerations, nodeName and runtimeClassName.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from webhooks.admission import PodAdmission
from webhooks.decision import ANY, About, Reason
from webhooks.kube.fields import FieldPath
from webhooks.kube.objects import Name, RuntimeClass, Toleration
from webhooks.kube.tolerations import covers, seconds_of, tolerates
from webhooks.policy.pods import ReservedTaintRule

# The field, what it does, the remedy, what it lets past, and for how many seconds.
_Way = tuple[FieldPath, str, str, About, float]


def validate(admission: PodAdmission) -> None:
    section, spec = admission.policy.reserved_taints, admission.draft.spec
    if section is None:
        return
    keys = {toleration.key for toleration in spec.tolerations or ()}
    for key, rules in section.by_key.items():
        if key in keys or "" in keys or spec.node_name:
            _check_key(admission, key, rules)


def _check_key(admission: PodAdmission, key: str, rules: list[ReservedTaintRule]) -> None:
    allowed = [admission.selected_by(rule.allow) for rule in rules if rule.allow]
    if any(allowed):
        return
    rule = next((rule for rule in rules if rule.enforced), rules[0])
    brought = _brought_tolerations(admission)
    for path, what, remedy, about, seconds in (
        *_by_toleration(admission, key, brought),
        *_by_node_name(admission, rule, brought),
    ):
        if None in allowed:
            admission.warn_unknown_namespace(rule)
        elif doubt := _unknown_class(admission):
            if admission.facts.complete:
                detail = f"{what}; its pods will be refused unless {doubt}, once created, brings that toleration"
                admission.warn(rule, Reason.CLASS_MISSING, detail, path, about)
            else:
                admission.warn_unknown(rule, doubt, path)
        else:
            detail = f"{what}. {remedy}, use a RuntimeClass that brings the toleration, or ask to be in `allow`"
            admission.violate(rule, Reason.RESERVED_TAINT, detail, path, about, {"seconds": seconds})


def _brought_tolerations(admission: PodAdmission) -> list[Toleration]:
    name = admission.draft.spec.runtime_class_name
    if not name:
        return []
    return admission.policy.tolerations_of(admission.runtime_class(name) or RuntimeClass(Name(name)))


def _unknown_class(admission: PodAdmission) -> str | None:
    """What stands between us and knowing the tolerations that the pod's class brings."""
    name, section = admission.draft.spec.runtime_class_name, admission.policy.runtime_class
    if name:
        may_exist = admission.is_template or not admission.facts.complete
        return f"RuntimeClass {name}" if may_exist and not admission.runtime_class(name) else None
    if any(rule.default and admission.selected_by(rule.match) is None for rule in (section.rules if section else ())):
        return f"the default RuntimeClass of namespace {admission.request.namespace}"
    return None


def _by_toleration(admission: PodAdmission, key: str, brought: list[Toleration]) -> Iterator[_Way]:
    for index, toleration in enumerate(admission.draft.spec.tolerations or ()):
        if toleration.key not in (key, "") or any(covers(each, replace(toleration, key=key)) for each in brought):
            continue
        path = ("spec", "tolerations", index)
        reach = (
            (ANY if toleration.operator == "Exists" else toleration.value, toleration.effect or ANY),
            seconds_of(toleration),
        )
        if toleration.key:
            yield (
                path,
                f"the toleration {toleration} is for a reserved taint",
                "Remove it from spec.tolerations",
                *reach,
            )
        else:
            what = f"the wildcard toleration {toleration} covers the reserved taint {key}"
            yield path, what, "Name the keys that you need in spec.tolerations", *reach


def _by_node_name(admission: PodAdmission, rule: ReservedTaintRule, brought: list[Toleration]) -> Iterator[_Way]:
    """nodeName skips the scheduler, and a kubelet ignores NoSchedule taints."""
    name, path = admission.draft.spec.node_name, ("spec", "nodeName")
    if not name or admission.is_pod_update:
        return
    node = admission.node(name)
    if node is None and admission.facts.complete:
        admission.warn(rule, Reason.UNKNOWN_FACT, f"node {name} does not exist, so its taints are unknown", path)
    elif node is None:
        admission.warn_unknown(rule, f"the taints of node {name}", path)
    for taint in node.taints if node else ():
        if taint.key == rule.key and not any(tolerates(each, taint) for each in brought):
            yield (
                path,
                f"nodeName {name} is a node with the reserved taint {taint}",
                "Remove spec.nodeName",
                (f"{name} {taint}",),
                0,
            )
