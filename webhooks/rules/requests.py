"""Caps what a pod and each of its containers may request.

Reads the resources of containers, init containers and the pod, and spec.overhead.
"""

import msgspec

from webhooks.admission import PodAdmission
from webhooks.decision import Reason
from webhooks.kube import lowering, resources
from webhooks.kube.fields import dotted
from webhooks.kube.lowering import Caps, Requests
from webhooks.kube.quantity import describe, spell
from webhooks.kube.resources import POD_LEVEL
from webhooks.policy.pods import RequestRule

ORIGINAL_REQUESTS = "kube-admit.io/original-requests"
# No container can have this name.
_POD_LEVEL_KEY = "(pod)"


def mutate(admission: PodAdmission) -> None:
    section = admission.policy.requests
    for rule in section.rules if section else ():
        if rule.on_excess == "clamp" and admission.selected_by(rule.match):
            _clamp(admission, rule)


def _lowered(admission: PodAdmission, rule: RequestRule) -> Requests | None:
    caps = Caps(rule.pod_caps, rule.container_caps)
    return lowering.lower(admission.draft.spec, caps, admission.limit_ranges)


def _clamp(admission: PodAdmission, rule: RequestRule) -> None:
    draft = admission.draft
    lowered = _lowered(admission, rule)
    if not lowered:
        return
    before = admission.requested
    changed = dict.fromkeys(resource for requests in lowered.values() for resource in requests)
    had = ", ".join(f"{describe(resource, before[resource])} {resource}" for resource in changed)
    verb = "would be" if not rule.enforced else "will be" if admission.is_template else "were"
    detail = f"pod requests {had}; to fit the caps they {verb} lowered to {lowering.summary(draft.spec, lowered)}"
    holder = next(iter(lowered))
    admission.warn(rule, Reason.CLAMPED, detail, resources.request_path(holder, next(iter(lowered[holder]))))
    if rule.enforced:
        draft.annotate(ORIGINAL_REQUESTS, _originals(admission, lowered))
        draft.change_resources(lowering.new_resources(draft.spec, lowered), lowering.operations(draft.spec, lowered))
        admission.applied.append(rule.id)


def _originals(admission: PodAdmission, lowered: Requests) -> str:
    """Requests by container name. A pod clamped again, after a sidecar is injected, keeps its first record."""
    spec = admission.draft.spec
    recorded = (admission.draft.metadata.annotations or {}).get(ORIGINAL_REQUESTS, "{}")
    try:
        originals = msgspec.json.decode(recorded, type=dict[str, dict[str, str]])
    except msgspec.DecodeError:
        originals = {}
    held = {
        holder: (container.name, resources.container_requests(container))
        for holder, container in resources.containers(spec)
    }
    held[POD_LEVEL] = _POD_LEVEL_KEY, resources.pod_level_requests(spec, resources.containers_total(spec))
    for holder, requests in lowered.items():
        name, before = held[holder]
        for resource in requests:
            originals.setdefault(name, {}).setdefault(resource, spell(resource, before[resource]))
    return msgspec.json.encode(originals).decode()


def validate(admission: PodAdmission) -> None:
    section = admission.policy.requests
    if section is None:
        return
    selections = [(rule, admission.selected_by(rule.match)) for rule in section.rules]
    may_be_clamped = any(
        selected is None and rule.enforced and rule.on_excess == "clamp" for rule, selected in selections
    )
    for rule, selected in selections:
        if selected is False:
            continue
        # In warn mode the clamp has said what it would do, and enforcing would leave nothing to deny.
        would_clamp = rule.on_excess == "clamp" and not rule.enforced and not admission.is_pod_update
        if selected and would_clamp and _lowered(admission, rule):
            continue
        before = len(admission.findings)
        _check_pod(admission, rule)
        _check_containers(admission, rule)
        exceeded = len(admission.findings) > before
        if selected is None or (exceeded and may_be_clamped):
            del admission.findings[before:]
            admission.warn_unknown_namespace(rule)
        elif not exceeded and rule.pod_caps and not admission.facts.complete:
            _warn_of_unknown_overhead(admission, rule)


def _check_pod(admission: PodAdmission, rule: RequestRule) -> None:
    for resource, most in rule.pod_caps.items():
        if (excess := admission.requested.get(resource, 0) - most) > 0:
            terms, path = resources.arithmetic(admission.draft.spec, resource)
            detail = (
                f"pod requests {describe(resource, most + excess)} {resource} ({terms}); "
                f"the most is {describe(resource, most)}. "
                f"Request {describe(resource, excess)} less; the largest part is {dotted(path)}"
            )
            admission.violate(
                rule, Reason.EXCEEDS_MAX_POD, detail, path, (resource,), {resource: excess}, Caps(pod={resource: most})
            )


def _check_containers(admission: PodAdmission, rule: RequestRule) -> None:
    if not rule.container_caps:
        return
    spec = admission.draft.spec
    # No container requests more than its pod, unless a pod-level request stands in for their total.
    if not spec.resources and all(
        admission.requested.get(name, 0) <= most for name, most in rule.container_caps.items()
    ):
        return
    for holder, container in resources.containers(spec):
        requests = resources.container_requests(container)
        for resource, most in rule.container_caps.items():
            if (excess := requests.get(resource, 0) - most) > 0:
                path = resources.request_path(holder, resource)
                detail = (
                    f"container {container.name} requests {describe(resource, most + excess)} {resource}; "
                    f"the most is {describe(resource, most)}. Lower {dotted(path)}"
                )
                about, caps = (container.name, resource), Caps(container={resource: most})
                admission.violate(rule, Reason.EXCEEDS_MAX_CONTAINER, detail, path, about, {resource: excess}, caps)


def _warn_of_unknown_overhead(admission: PodAdmission, rule: RequestRule) -> None:
    spec = admission.draft.spec
    if spec.runtime_class_name and not spec.overhead and not admission.runtime_class(spec.runtime_class_name):
        what = f"the overhead of RuntimeClass {spec.runtime_class_name}"
        admission.warn_unknown(rule, what, ("spec", "runtimeClassName"))
