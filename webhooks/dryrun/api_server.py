"""The API server's admission chain for a CREATE, with the engine in the place of our webhooks."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from webhooks import engine, node_marks
from webhooks.admission import Phase, Request, Subject
from webhooks.decision import Decision, Finding, Fix, Outcome, Reason
from webhooks.dryrun.results import Verdict
from webhooks.facts import Facts
from webhooks.kube import defaulting, kinds, lowering, patch, plugins, workloads
from webhooks.kube.objects import Node, NodeSpec, Pod, UserInfo
from webhooks.kube.patch import Draft, Operation
from webhooks.kube.plugins import Refusal
from webhooks.policy import Policy


class ApiServer:
    def __init__(self, policy: Policy, facts: Facts, user: UserInfo | None = None) -> None:
        self._policy, self._facts, self._user = policy, facts, user

    def create(self, kind: kinds.Kind, subject: Subject, namespace: str) -> Verdict:
        if isinstance(subject, Node):
            return self._create_node(subject)
        if isinstance(subject, Pod):
            return self._create_pod(subject, namespace)
        return self._create_workload(kind, subject, namespace)

    def _call(self, phase: Phase, kind: kinds.Kind, subject: Subject, namespace: str) -> Decision:
        request = Request(phase, kind, subject, namespace=namespace, user=self._user or UserInfo())
        return engine.review(request, self._policy, self._facts)

    def _create_node(self, node: Node) -> Verdict:
        # The TaintNodesByCondition plugin runs first.
        taints = node_marks.with_taints(node.spec.taints, [node_marks.NOT_READY])
        kubelet = UserInfo(f"system:node:{node.metadata.name}", ["system:nodes", "system:authenticated"])
        request = Request(Phase.MUTATE, kinds.NODE, replace(node, spec=NodeSpec(taints)), user=self._user or kubelet)
        decision = engine.review(request, self._policy, self._facts)
        changes = [patch.add(("spec", "taints"), taints), *decision.patch]
        return Verdict(decision.violations, decision.warnings, decision.patch, decision.applied, None, changes)

    def _mutate(self, written: Pod, namespace: str) -> tuple[Pod, Decision, list[Operation], list[Refusal]]:
        """The plugins run before the webhook, and again if it patches."""
        draft = Draft(defaulting.as_submitted(written))
        refusals = plugins.admit(draft, namespace, self._facts)
        decision = self._call(Phase.MUTATE, kinds.POD, draft.pod, namespace)
        changes = [*draft.operations, *decision.patch]
        if decision.patched:
            draft = Draft(decision.patched)
            refusals += plugins.admit(draft, namespace, self._facts)
            changes += draft.operations
        return draft.pod, decision, changes, refusals + plugins.validate(draft.spec, namespace, self._facts)

    def _create_pod(self, written: Pod, namespace: str) -> Verdict:
        pod, mutation, changes, refusals = self._mutate(written, namespace)
        last = self._call(Phase.VALIDATE, kinds.POD, pod, namespace) if mutation.allowed else mutation
        warnings = list({each.identity: each for each in (*mutation.warnings, *last.warnings)}.values())
        refused = self._findings(refusals, pod, Outcome.DENY, last.violations, warnings)
        # The engine wrote its fix for the pod as defaulted.
        fix = last.fix and Fix(
            last.fix.requests, lowering.operations(written.spec, last.fix.requests), last.fix.summary
        )
        return Verdict([*refused, *last.violations], warnings, mutation.patch, mutation.applied, fix, changes)

    def _create_workload(self, kind: kinds.Kind, workload: workloads.Workload, namespace: str) -> Verdict:
        decision = self._call(Phase.VALIDATE, kind, workload, namespace)
        pod, mutation, changes, refusals = self._mutate(workloads.pod_of(kind, workload), namespace)
        prefix = workloads.template_path(kind)
        refusals = [replace(each, path=(*prefix, *each.path)) for each in refusals]
        said = [*decision.violations, *decision.warnings]
        # The plugins never look at a template: the workload is accepted, and its controller fails later.
        warnings = [*decision.warnings, *self._findings(refusals, pod, Outcome.WARN, said, decision.warnings)]
        return Verdict(decision.violations, warnings, mutation.patch, mutation.applied, decision.fix, changes)

    def _findings(
        self,
        refusals: Iterable[Refusal],
        pod: Pod,
        outcome: Outcome,
        said: Sequence[Finding],
        warnings: Sequence[Finding],
    ) -> list[Finding]:
        """The refusals that are certain, and that a rule of ours has not `said` already."""
        findings = {}
        is_unsure = any(warning.reason is Reason.UNKNOWN_FACT for warning in warnings)
        for refusal in refusals:
            needs_global_default = refusal.plugin == "Priority" and not pod.spec.priority_class_name
            if not self._facts.complete and (refusal.class_is_missing or needs_global_default or is_unsure):
                continue
            reason = Reason.CLASS_CONFLICT if refusal.plugin != "LimitRanger" else Reason.REFUSED_BY_API_SERVER
            reason = Reason.CLASS_MISSING if refusal.class_is_missing else reason
            if not any((each.reason, each.path) == (reason, refusal.path) for each in said):
                detail = refusal.detail if outcome is Outcome.DENY else f"its pods will be refused: {refusal.detail}"
                findings[refusal] = Finding(f"apiServer/{refusal.plugin}", reason, outcome, detail, refusal.path)
        return list(findings.values())
