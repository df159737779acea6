"""Taints a node by who registers it, and keeps those taints on.

Reads the request's userInfo and the node's name, labels, taints and annotations. Labels are only claims: a
kubelet picks its own. The authenticated user is evidence.
"""

from webhooks import node_marks
from webhooks.admission import NodeAdmission
from webhooks.decision import Reason
from webhooks.kube import patch
from webhooks.kube.objects import Node, Taint
from webhooks.node_marks import NOT_READY, QUARANTINE, REGISTERED_BY, STARTUP_TAINTS, PendingTaint
from webhooks.policy.nodes import NodeIdentity, NodeRule, StartupTaint, TaintSpec
from webhooks.policy.scopes import Scope

_TAINTS = ("spec", "taints")
_ANNOTATIONS = ("metadata", "annotations")


def register(admission: NodeAdmission, section: NodeIdentity) -> None:
    node, user = admission.subject, admission.request.user
    rules = [
        rule
        for rule in section.rules
        if rule.match.matches_node(node.metadata.name, node.metadata.labels) and rule.match.matches_user(user)
    ]
    own = [] if any(t.identity == NOT_READY.identity for t in node.spec.taints or ()) else [NOT_READY]
    if _must_quarantine(admission, section, matched=bool(rules)):
        own.append(QUARANTINE)
    wanted = _enforced(admission, section, own)
    chosen: dict[tuple[str, str], tuple[NodeRule, TaintSpec]] = {}
    for rule in rules:
        specs = [spec for spec in (*rule.taints, *rule.startup_taints) if spec.taint.identity not in chosen]
        wanted += _enforced(admission, rule, [spec.taint for spec in specs])
        chosen |= {spec.taint.identity: (rule, spec) for spec in specs if rule.enforced}
    if not section.enforces_anything:
        return
    taints = node_marks.with_taints(node.spec.taints, wanted)
    if taints != (node.spec.taints or []):
        admission.operations.append(patch.add(_TAINTS, taints))
    pending = [
        PendingTaint(rule.name, spec.key, spec.effect)
        for rule, spec in chosen.values()
        if isinstance(spec, StartupTaint) and spec.until_ready
    ]
    _annotate(admission, node_marks.encode_pending(pending))
    if admission.operations:
        admission.applied += [section.id, *(rule.id for rule in rules if rule.enforced)]


def _must_quarantine(admission: NodeAdmission, section: NodeIdentity, *, matched: bool) -> bool:
    """Judge the creator, reporting why the node is denied or quarantined."""
    name, user = admission.subject.metadata.name, admission.request.user
    if user.kubelet_of is None:
        if section.managers.include(user):
            return False
        why = f"{user.username} is neither its kubelet nor in nodeIdentity.managers"
    elif user.kubelet_of != name:
        detail = f"kubelet {user.username} may register only the node {user.kubelet_of}, not {name}"
        remedy = "Make its --hostname-override agree with its credentials"
        admission.violate(section, Reason.NODE_NAME_MISMATCH, f"{detail}. {remedy}", ("metadata", "name"))
        return False
    elif matched or section.unmatched == "allow":
        return False
    else:
        why = "it matches no rule"
        # A restarting kubelet posts its Node again and must get the API server's 409. Should the node vanish
        # first, the new one is still quarantined.
        if section.unmatched == "deny" and admission.node(name) is None:
            detail = f"node {name} of {user.username} matches no rule, and unmatched is deny. Add a rule for it"
            admission.violate(section, Reason.NODE_UNMATCHED, detail, ("metadata", "name"))
            return False
    verb = "is" if section.enforced else "would be"
    remedy = f"A manager releases it with `kubectl taint node {name} {QUARANTINE}-`"
    admission.warn(section, Reason.NODE_QUARANTINED, f"node {name} {verb} quarantined: {why}. {remedy}", _TAINTS)
    return True


def _enforced(admission: NodeAdmission, scope: Scope, taints: list[Taint]) -> list[Taint]:
    if scope.enforced:
        return taints
    for taint in taints:
        if taint != QUARANTINE and not node_marks.holds(admission.subject, taint):
            admission.warn(scope, Reason.WOULD_PATCH, f"would add the taint {taint}", _TAINTS, (str(taint),))
    return []


def _annotate(admission: NodeAdmission, pending: str | None) -> None:
    present = admission.subject.metadata.annotations or {}
    entries = {REGISTERED_BY: admission.request.user.username} | ({STARTUP_TAINTS: pending} if pending else {})
    admission.operations += patch.put_entries(_ANNOTATIONS, present, entries)
    # Left in place, a list that the node wrote itself would have the server lift its protected taints.
    if not pending and STARTUP_TAINTS in present:
        admission.operations.append(patch.remove((*_ANNOTATIONS, STARTUP_TAINTS)))


def protect(admission: NodeAdmission, section: NodeIdentity, old: Node) -> None:
    node, user = admission.subject, admission.request.user
    if user.username == admission.facts.server_user or section.managers.include(user):
        return
    remedy = "Ask someone in nodeIdentity.managers"
    protected: dict[Taint, Scope] = {
        Taint(held.key, held.value, held.effect): section
        for held in old.spec.taints or ()
        if held.identity == QUARANTINE.identity
    }
    for rule in sorted(section.rules, key=lambda rule: not rule.enforced):
        if rule.match.matches_node(old.metadata.name, old.metadata.labels):
            protected = {spec.taint: rule for spec in rule.taints} | protected
    for taint, scope in protected.items():
        if node_marks.holds(old, taint) and not node_marks.holds(node, taint):
            detail = f"{user.username} may not remove or change the taint {taint}. {remedy}"
            admission.violate(scope, Reason.PROTECTED_FIELD, detail, _TAINTS, (str(taint),))
    # Whatever enforces relies on the annotations, even in a section that otherwise warns.
    guard = next((rule for rule in section.rules if rule.enforced and not section.enforced), section)
    for key in node_marks.ANNOTATIONS:
        if (old.metadata.annotations or {}).get(key) != (node.metadata.annotations or {}).get(key):
            detail = f"{user.username} may not write the annotation {key}. {remedy}"
            admission.violate(guard, Reason.PROTECTED_FIELD, detail, (*_ANNOTATIONS, key), (key,))
