"""The one decision function, behind both the webhooks and the dry runs. No I/O and no clock.

Sections say what is wrong and what to patch as if they enforced. Modes, exceptions, unknown facts and the
comparison with an object's earlier self are applied here. Warn mode is a shadow run in which everything enforces.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from webhooks.facts import FactsView
from webhooks.kube import kinds
from webhooks.kube.admission import chain, defaulting
from webhooks.kube.admission.plugins import Refusal
from webhooks.kube.objects import Labels, Node, Pod
from webhooks.kube.patch import Draft, Operation
from webhooks.policy import Policy
from webhooks.policy.exceptions import Exceptions
from webhooks.policy.section import NodeSection, PodSection
from webhooks.review import curing, fixing
from webhooks.review.context import Context, NodeContext, PodContext
from webhooks.review.decision import Created, Decision, Fix
from webhooks.review.finding import Finding, Outcome, Reason, sort_out
from webhooks.review.request import Phase, Request
from webhooks.review.subjects import CustomWorkload, Earlier, Subject, subjects_of
from webhooks.review.trace import Trace
from webhooks.review.updates import Baseline

APPLIED = "kube-admit.io/applied"
# In the place of a rule, as the source of that annotation.
_ANNOTATE_PODS = "annotatePods"

_NOTHING_TO_SAY = Decision()


def review(request: Request, policy: Policy, facts: FactsView, trace: Trace | None = None) -> Decision:
    value = request.object
    if isinstance(value, Node):
        return _review_node(request, policy, facts, value, trace)
    if _is_exempt(request, policy, facts):
        return _NOTHING_TO_SAY
    if request.phase is Phase.VALIDATE:
        return _PodReview(request, policy, facts, trace).validate()
    if isinstance(value, Pod) and request.old_object is None:
        return _PodReview(request, policy, facts, trace).mutate(value)
    return _NOTHING_TO_SAY


def inspect(node: Node, policy: Policy, facts: FactsView, trace: Trace | None = None) -> list[Finding]:
    """How a stored node differs from what registering it today would give, whatever the modes."""
    context = NodeContext(Request(Phase.VALIDATE, kinds.NODE, node), facts, node, is_shadow=True)
    real = NodeContext(context.request, facts, node, is_shadow=False)
    real.steps = context.steps = trace.steps.setdefault((), {}) if trace else None
    for section in policy.sections:
        if isinstance(section, NodeSection):
            section.inspect(context)
            if trace:
                section.inspect(real)
    return context.findings


def unpatched(pod: Pod, policy: Policy, facts: FactsView) -> Pod:
    """A stored pod without what this policy must have put there."""
    request = Request(Phase.MUTATE, kinds.POD, pod, namespace=pod.metadata.namespace)
    context = PodContext(request, policy, facts, Subject(pod), Draft(pod))
    for section in reversed(policy.enforcing):
        section.unpatch(context)
    context.draft.unannotate(APPLIED)
    return context.draft.pod


def _is_exempt(request: Request, policy: Policy, facts: FactsView) -> bool:
    if policy.exempts(request.namespace, facts.install_namespace):
        return True
    if isinstance(request.object, Pod):
        # Anyone can write the annotation, so it counts only from a kubelet.
        return request.object.is_mirror and request.user.kubelet_of is not None
    return request.object.metadata.controller is not None


def _certain(context: Context, found: Iterable[Finding]) -> list[Finding]:
    """A violation that an unknown fact could undo is never a denial, and never a silent pass."""
    advice = "the cluster's facts do not hold that" if context.facts.complete else "pass --cluster or --live"
    findings = []
    for finding in found:
        if unknown := finding.unless:
            detail = f"cannot be judged without {unknown.what}; {advice}"
            finding = Finding(finding.rule, Reason.UNKNOWN_FACT, Outcome.WARN, detail, unknown.path, (unknown.what,))
        findings.append(finding)
    return findings


def _predictions(shadow_findings: Iterable[Finding], real_findings: Iterable[Finding]) -> list[Finding]:
    """What the shadow run found that the real one did not."""
    said = {finding.key for finding in real_findings}
    return [
        replace(finding, outcome=Outcome.WOULD_DENY) if finding.outcome is Outcome.DENY else finding
        for finding in shadow_findings
        if finding.key not in said
    ]


def _review_node(request: Request, policy: Policy, facts: FactsView, node: Node, trace: Trace | None) -> Decision:
    real, shadow = (NodeContext(request, facts, node, is_shadow=is_shadow) for is_shadow in (False, True))
    real.steps = shadow.steps = trace.steps.setdefault((), {}) if trace else None
    for section in policy.sections:
        if not isinstance(section, NodeSection):
            continue
        for context, is_needed in ((real, section.enforces_anything), (shadow, section.warns_of_anything)):
            if is_needed and request.old_object is None:
                section.mutate(context)
            elif is_needed and request.phase is Phase.VALIDATE:
                section.validate(context)
    findings = real.changes + _certain(real, real.findings)
    violations, warnings, _ = sort_out(
        findings + _predictions(_certain(shadow, shadow.findings) + shadow.changes, findings)
    )
    missing = real.missing + shadow.missing
    if violations or request.phase is Phase.VALIDATE or not real.operations:
        return Decision(violations, warnings, missing=missing)
    return Decision((), warnings, real.operations, real.applied, missing=missing)


def _rules_among(sources: Iterable[str]) -> dict[str, None]:
    rules = dict.fromkeys(sources)
    rules.pop(_ANNOTATE_PODS, None)
    return rules


def _annotate(context: PodContext) -> None:
    """After a reinvocation the annotation names the rules of both passes."""
    draft = context.draft
    draft.disown(APPLIED)
    if context.sources:
        earlier = (draft.metadata.annotations or {}).get(APPLIED)
        draft.annotate(APPLIED, ",".join(_rules_among([*(earlier.split(",") if earlier else ()), *context.sources])))
    context.sources += [_ANNOTATE_PODS] * (len(draft.operations) - context.unsourced)


class _PodReview:
    """The review of a Pod, or of the pods that a workload would create."""

    __slots__ = ("_deciding_labels", "_facts", "_missing", "_policy", "_request", "_trace")

    def __init__(self, request: Request, policy: Policy, facts: FactsView, trace: Trace | None) -> None:
        self._request, self._policy, self._facts, self._trace = request, policy, facts, trace
        self._missing: list[tuple[kinds.Kind, str]] = []
        self._deciding_labels: list[Labels] = []

    def mutate(self, pod: Pod) -> Decision:
        real = self._context(Subject(pod), pod)
        if not self._mutations(real, self._policy.enforcing):
            # The pod cannot be given what the policy demands. Deny it now, along with all else that is wrong.
            findings = self._validations(real)
            violations, warnings, excepted = sort_out(findings)
            return Decision(
                violations,
                warnings,
                fix=fixing.combined(self._fixes(real, findings)),
                missing=self._missing,
                excepted=excepted,
            )
        findings = real.changes + self._resolved(real)
        if self._policy.would_patch:
            findings += self._mutated_shadow(real).changes
        warnings = sort_out(findings)[1] if findings else findings
        if not real.draft.operations:
            return Decision((), warnings, missing=self._missing)
        applied = list(_rules_among(real.sources))
        return Decision((), warnings, real.draft.operations, applied, None, self._missing, real.draft.pod, real.sources)

    def validate(self) -> Decision:
        request = self._request
        earlier = Earlier(subjects_of(request.kind, request.old_object)) if request.old_object else None
        found = list(request.object.faults) if isinstance(request.object, CustomWorkload) else []
        fixes: list[Fix | None] = []
        pods: list[Created] = []
        for subject in subjects_of(request.kind, request.object):
            real = self._admitted(subject, pods)
            findings = self._judged(real)
            if not findings:
                continue
            if not real.is_pod_update:
                fixes += self._fixes(real, findings)
            if earlier and (old := earlier.self_of(subject)):
                findings = self._new_or_worse(real, findings, old)
            found += [replace(each, path=subject.locate(each.path)) for each in findings] if subject.path else findings
        if not found:
            return Decision(missing=self._missing, pods=pods)
        violations, warnings, excepted = sort_out(found)
        return Decision(
            violations, warnings, fix=fixing.combined(fixes), missing=self._missing, pods=pods, excepted=excepted
        )

    def _context(self, subject: Subject, pod: Pod, *, is_shadow: bool = False) -> PodContext:
        context = PodContext(self._request, self._policy, self._facts, subject, Draft(pod), is_shadow=is_shadow)
        context.missing, context.deciding_labels = self._missing, self._deciding_labels
        if self._trace:
            context.steps = self._trace.steps.setdefault(subject.path, {})
        return context

    def _resolved(self, context: PodContext) -> list[Finding]:
        findings = context.findings
        if findings and self._policy.exceptions:
            findings = list(map(Exceptions(self._policy.exceptions_by_rule, context).applied_to, findings))
        return _certain(context, findings) if findings else []

    def _mutations(self, context: PodContext, sections: Sequence[PodSection]) -> bool:
        """Returns whether the pod could be given all that the sections demand."""
        context.unsourced = len(context.draft.operations)
        for section in sections:
            section.mutate(context)
        if self._policy.annotate_pods and sections and not context.is_shadow:
            _annotate(context)
        return not context.findings or not any(each.outcome is Outcome.DENY for each in self._resolved(context))

    def _chain(self, context: PodContext, sections: Sequence[PodSection]) -> tuple[list[Operation], list[Refusal]]:
        namespace = self._request.namespace
        return chain.admit(context.draft, namespace, self._facts, lambda: self._mutations(context, sections))

    def _admitted(self, subject: Subject, pods: list[Created]) -> PodContext:
        """A Pod has been through admission already. A template is taken through it here, and added to `pods`."""
        if self._request.kind is kinds.POD:
            return self._context(subject, subject.pod)
        real = self._context(subject, defaulting.as_submitted(subject.pod))
        patch, refusals = self._chain(real, self._policy.enforcing)
        created = Created(subject, real.draft.pod, patch, real.sources[: len(patch)], real.draft.operations, refusals)
        if patch and any(each.reason is Reason.CLASS_MISSING for each in real.findings):
            # Until the class exists `/mutate` refuses these pods, so only the plugins change them.
            plain = self._context(subject, defaulting.as_submitted(subject.pod))
            refusals = self._chain(plain, ())[1]
            created = Created(subject, plain.draft.pod, changes=plain.draft.operations, refusals=refusals)
        pods.append(created)
        return real

    def _mutated_shadow(self, real: PodContext) -> PodContext:
        """The pod as it would be if everything enforced."""
        undoing = PodContext(self._request, self._policy, self._facts, real.subject, Draft(real.draft.pod))
        for section in self._policy.warning:
            if section.first_match_wins and section.enforces_anything:
                section.unpatch(undoing)
        shadow = self._context(real.subject, undoing.draft.pod, is_shadow=True)
        self._chain(shadow, self._policy.pod_sections)
        return shadow

    def _validations(self, real: PodContext) -> list[Finding]:
        for section in self._policy.enforcing:
            section.validate(real)
        findings = self._findings(real) if real.findings or real.changes else []
        if not self._policy.warning:
            return findings
        if self._policy.would_patch and not real.is_pod_update:
            shadow, sections = self._mutated_shadow(real), self._policy.pod_sections
            if not real.is_template and self._request.phase is Phase.VALIDATE:
                # `/mutate` has told a Pod's author of these.
                shadow.changes.clear()
        else:
            shadow, sections = self._context(real.subject, real.draft.pod, is_shadow=True), self._policy.warning
        for section in sections:
            section.validate(shadow)
        for finding in _predictions(self._findings(shadow), findings):
            caps = finding.caps and fixing.rebased(finding.caps, shadow.draft.spec, real.draft.spec)
            findings.append(replace(finding, caps=caps))
        return findings

    def _judged(self, real: PodContext) -> list[Finding]:
        findings = self._validations(real)
        if not self._deciding_labels:
            return findings
        additions = {frozenset(each.items()): each for each in self._deciding_labels}.values()
        # What might have been is no part of an explanation.
        trace, self._trace = self._trace, None
        for labels in additions:
            if any(each.outcome is not Outcome.WARN for each in findings):
                variant = self._validations(self._admitted(curing.labelled(real.subject, labels), []))
                findings = curing.softened(findings, variant, labels)
        self._trace = trace
        self._deciding_labels.clear()
        return findings

    def _findings(self, context: PodContext) -> list[Finding]:
        findings = context.changes + self._resolved(context)
        written, admitted = context.subject.pod.spec, context.draft.spec
        if not findings or written.tolerations is admitted.tolerations:
            return findings
        as_written = chain.as_written(written, admitted)
        return [replace(finding, path=as_written(finding.path)) for finding in findings]

    def _fixes(self, real: PodContext, findings: Sequence[Finding]) -> list[Fix | None]:
        return [fixing.fix_for(real, findings)] if fixing.is_too_large(findings) else []

    def _new_or_worse(self, real: PodContext, findings: list[Finding], old: Subject) -> list[Finding]:
        before, kept = Baseline(self._judged(self._admitted(old, []))), []
        for finding in findings:
            if not before.covers(finding):
                kept.append(finding)
            elif real.is_template and finding.outcome is Outcome.DENY:
                detail = f"{finding.detail}. This is no worse than before, but its new pods will be refused"
                kept.append(replace(finding, outcome=Outcome.WARN, detail=detail))
            elif real.is_template:
                kept.append(finding)
        return kept
