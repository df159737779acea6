"""The one decision function, behind both the webhooks and the dry runs. No I/O and no clock."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from webhooks.admission import Admission, NodeAdmission, Phase, PodAdmission, Request, Subject
from webhooks.decision import Decision, Finding, Fix, Outcome, Reason
from webhooks.facts import Facts
from webhooks.kube import defaulting, limit_ranges, lowering, plugins, workloads
from webhooks.kube.objects import Node, Pod
from webhooks.kube.patch import Operation
from webhooks.policy import Policy
from webhooks.rules import fit, node_identity, priority, requests, reserved_taints, runtime_class
from webhooks.updates import Baseline

_Step = Callable[[PodAdmission], None]

# In order: a class brings overhead, which the clamp must count.
MUTATIONS: tuple[_Step, ...] = (runtime_class.mutate, priority.mutate, requests.mutate)
VALIDATIONS: tuple[_Step, ...] = (
    runtime_class.validate,
    priority.validate,
    requests.validate,
    reserved_taints.validate,
    fit.validate,
)

_NOTHING_TO_SAY = Decision()


def review(request: Request, policy: Policy, facts: Facts) -> Decision:
    subject = request.object
    if isinstance(subject, Node):
        return _review_node(request, policy, facts, subject)
    if _is_exempt(request, policy, facts):
        return _NOTHING_TO_SAY
    if request.phase is Phase.VALIDATE:
        return _validate(request, policy, facts)
    if isinstance(subject, Pod) and request.old_object is None:
        return _mutate(PodAdmission(request, policy, facts, subject))
    return _NOTHING_TO_SAY


def _is_exempt(request: Request, policy: Policy, facts: Facts) -> bool:
    if policy.exempts(request.namespace, facts.install_namespace):
        return True
    if isinstance(request.object, Pod):
        # Anyone can write the annotation, so it counts only from a kubelet.
        return request.object.is_mirror and request.user.kubelet_of is not None
    return request.object.metadata.controller is not None


def _review_node(request: Request, policy: Policy, facts: Facts, node: Node) -> Decision:
    section = policy.node_identity
    if section is None:
        return _NOTHING_TO_SAY
    admission = NodeAdmission(request, policy, facts, node)
    if request.old_object is None:
        node_identity.register(admission, section)
    elif request.phase is Phase.VALIDATE and isinstance(request.old_object, Node):
        node_identity.protect(admission, section, request.old_object)
    return _decide(admission, admission.findings, admission.operations if request.phase is Phase.MUTATE else ())


def _mutate(admission: PodAdmission) -> Decision:
    for step in MUTATIONS:
        step(admission)
    if not any(finding.outcome is Outcome.DENY for finding in admission.findings):
        return _decide(admission, admission.findings, admission.draft.operations)
    # The pod cannot be given what the policy demands. Deny it now, along with all else that is wrong.
    for step in VALIDATIONS:
        step(admission)
    return _decide(admission, admission.findings, fix=_fix(admission, admission.findings))


def _validate(request: Request, policy: Policy, facts: Facts) -> Decision:
    admission = _judge(request, policy, facts, request.object)
    findings = admission.findings
    if not findings:
        return Decision(missing=admission.missing)
    if request.old_object is not None:
        findings = list(_new_or_worse(admission, _judge(request, policy, facts, request.old_object).findings))
    if prefix := workloads.template_path(request.kind):
        findings = [replace(finding, path=(*prefix, *finding.path)) for finding in findings]
    return _decide(admission, findings, fix=None if admission.is_pod_update else _fix(admission, findings))


def _judge(request: Request, policy: Policy, facts: Facts, subject: Subject) -> PodAdmission:
    if isinstance(subject, workloads.Workload):
        pod = defaulting.as_submitted(workloads.pod_of(request.kind, subject))
        admission = PodAdmission(request, policy, facts, pod)
        plugins.admit(admission.draft, request.namespace, facts)
        for step in MUTATIONS:
            step(admission)
    else:
        assert isinstance(subject, Pod)
        admission = PodAdmission(request, policy, facts, subject)
    for step in VALIDATIONS:
        step(admission)
    return admission


def _new_or_worse(admission: PodAdmission, old_findings: list[Finding]) -> Iterable[Finding]:
    before = Baseline(old_findings)
    for finding in admission.findings:
        if not before.covers(finding):
            yield finding
        elif admission.is_template and finding.outcome is Outcome.DENY:
            detail = f"{finding.detail}. This is no worse than before, but its new pods will be refused"
            yield replace(finding, outcome=Outcome.WARN, detail=detail)
        elif admission.is_template:
            yield finding


def _fix(admission: PodAdmission, findings: Sequence[Finding]) -> Fix | None:
    """Aim for the caps that stop the pod; only if there are none, for those in warn mode."""
    over = [finding for finding in findings if finding.caps]
    over = [finding for finding in over if finding.outcome is not Outcome.WOULD_DENY] or over
    unfixable = (f.reason is Reason.DOES_NOT_FIT and f.outcome is Outcome.DENY and not f.caps for f in findings)
    if not over or any(unfixable):
        return None
    draft, ranges = admission.draft, admission.limit_ranges
    # A clamp would scale the fixed manifest by another factor, so every container it lowered is pinned too.
    was_clamped = requests.ORIGINAL_REQUESTS in (draft.metadata.annotations or ())
    caps = lowering.tightest(finding.caps for finding in over if finding.caps)
    lowered = lowering.lower(draft.spec, caps, ranges, include_unchanged=was_clamped)
    if not lowered:
        return None
    defaults = None if admission.is_template else limit_ranges.container_defaults(ranges)
    prefix = workloads.template_path(admission.request.kind)
    operations = lowering.operations(admission.written.spec, lowered, prefix, defaults)
    return Fix(lowered, operations, lowering.summary(draft.spec, lowered))


def _decide(
    admission: Admission, findings: Sequence[Finding], patch: Sequence[Operation] = (), fix: Fix | None = None
) -> Decision:
    violations: list[Finding] = []
    warnings: list[Finding] = []
    # A rule that finds the same fault while mutating and while validating reports it once.
    for finding in {each.identity: each for each in findings}.values() if findings else ():
        (violations if finding.outcome is Outcome.DENY else warnings).append(finding)
    if violations or not patch:
        return Decision(violations, warnings, fix=fix, missing=admission.missing)
    patched = admission.draft.pod if isinstance(admission, PodAdmission) else None
    return Decision((), warnings, patch, admission.applied, fix, admission.missing, patched)
