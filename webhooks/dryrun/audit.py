"""`audit`: what the policy would say if the objects in a cluster were created today."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from webhooks import node_marks
from webhooks.decision import Finding, Outcome, Reason
from webhooks.dryrun.api_server import ApiServer
from webhooks.dryrun.results import Report, Result, Verdict
from webhooks.facts import Facts
from webhooks.kube import kinds
from webhooks.kube.objects import Metadata, Node, OwnerReference, Pod
from webhooks.kube.workloads import Workload
from webhooks.policy import Policy
from webhooks.policy.nodes import NodeIdentity


@dataclass
class _Owner:
    verdict: Verdict
    pods: int = 0
    # By rule and reason, so that a thousand replicas make one finding.
    said: set[tuple[str, Reason, Outcome]] = field(default_factory=set)


class Audit:
    """Takes one object at a time, workloads before pods, and keeps only what it found."""

    def __init__(self, policy: Policy, facts: Facts) -> None:
        self._policy, self._facts = policy, facts
        self._api_server = ApiServer(policy, facts)
        self._controllers: dict[str, OwnerReference] = {}
        self._owners: dict[tuple[str, str, str], _Owner] = {}
        self._skipped = 0

    def _is_exempt(self, metadata: Metadata) -> bool:
        return self._policy.exempts(metadata.namespace, self._facts.install_namespace)

    def add_workload(self, kind: kinds.Kind, workload: Workload) -> None:
        metadata = workload.metadata
        if metadata.controller:
            self._controllers[metadata.uid] = metadata.controller
        if metadata.controller or self._is_exempt(metadata):
            self._skipped += 1
        else:
            self._add(
                (metadata.namespace, kind.name, metadata.name),
                self._api_server.create(kind, workload, metadata.namespace),
            )

    def add_pod(self, pod: Pod) -> None:
        metadata = pod.metadata
        if pod.is_mirror or self._is_exempt(metadata):
            self._skipped += 1
            return
        verdict = self._api_server.create(kinds.POD, _as_written(pod), metadata.namespace)
        top = metadata.controller or OwnerReference(kinds.POD.name, metadata.name)
        seen = set()
        while top.uid in self._controllers and top.uid not in seen:
            seen.add(top.uid)
            top = self._controllers[top.uid]
        # A fix for one pod does not apply to its owner.
        verdict = replace(verdict, fix=None) if metadata.controller else verdict
        self._add((metadata.namespace, top.kind, top.name), verdict).pods += 1

    def add_node(self, node: Node) -> None:
        if section := self._policy.node_identity:
            self._add(("", kinds.NODE.name, node.metadata.name), Verdict(warnings=list(_node_findings(node, section))))
        else:
            self._skipped += 1

    def _add(self, key: tuple[str, str, str], verdict: Verdict) -> _Owner:
        owner = self._owners.setdefault(key, _Owner(replace(verdict, violations=[], warnings=[], changes=())))
        violations, warnings = (
            [each for each in findings if (each.rule, each.reason, each.outcome) not in owner.said]
            for findings in (verdict.violations, verdict.warnings)
        )
        if violations or warnings:
            owner.said |= {(each.rule, each.reason, each.outcome) for each in (*violations, *warnings)}
            before = owner.verdict
            owner.verdict = replace(
                before, violations=[*before.violations, *violations], warnings=[*before.warnings, *warnings]
            )
        return owner

    def report(self) -> Report:
        results = [
            Result(kind, namespace, name, owner.verdict, pods=owner.pods if namespace else None)
            for (namespace, kind, name), owner in sorted(self._owners.items())
        ]
        return Report(results, self._skipped)


def _as_written(pod: Pod) -> Pod:
    """Undo what admission and the scheduler filled in, since a new pod would get today's values."""
    spec, written = pod.spec, pod.metadata.written
    chose_priority = not written or any(each.priority_class_name for each in written)
    spec = replace(
        spec,
        priority_class_name=spec.priority_class_name if chose_priority else None,
        priority=None,
        preemption_policy=None,
        overhead=None,
        node_name=spec.node_name if any(each.node_name for each in written) else None,
    )
    return replace(pod, spec=spec)


def _node_findings(node: Node, section: NodeIdentity) -> Iterator[Finding]:
    name, taints = node.metadata.name, ("spec", "taints")
    if (node.metadata.annotations or {}).get(node_marks.REGISTERED_BY, "unknown") == "unknown":
        detail = "nobody checked who registered this node. Replace it, or confirm its taints by hand"
        yield Finding(section.id, Reason.NODE_UNVERIFIED, Outcome.WARN, detail, ("metadata", "annotations"))
    if node_marks.holds(node, node_marks.QUARANTINE):
        detail = f"it is quarantined. A manager releases it with `kubectl taint node {name} {node_marks.QUARANTINE}-`"
        yield Finding(section.id, Reason.NODE_QUARANTINED, Outcome.WARN, detail, taints)
    held = {taint.identity for taint in node.spec.taints or ()}
    for rule in section.rules:
        for spec in rule.taints if rule.match.matches_node(name, node.metadata.labels) else ():
            if spec.taint.identity not in held:
                condition = " if the rule's user registered it" if rule.match.needs_user else ""
                detail = (
                    f"it lacks a taint that it would get today{condition}: `kubectl taint node {name} {spec.taint}`"
                )
                yield Finding(rule.id, Reason.TAINT_MISSING, Outcome.WARN, detail, taints)
