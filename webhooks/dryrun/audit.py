"""`audit`: what the policy would say if the objects in a cluster were created today."""

from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from webhooks import engine
from webhooks.dryrun.api_server import ApiServer
from webhooks.dryrun.results import Notice, Report, Result, Skipped, Verdict
from webhooks.facts import Facts
from webhooks.kube import kinds
from webhooks.kube.objects import Metadata, Node, OwnerReference, Pod
from webhooks.kube.workloads import Workload
from webhooks.policy import Policy
from webhooks.policy.section import NodeSection
from webhooks.review.finding import Outcome
from webhooks.review.subjects import CustomWorkload


@dataclass
class _Owner:
    verdict: Verdict
    pods: int = 0
    # By rule and reason, so that a thousand replicas make one finding.
    said: set[tuple[str, str, Outcome]] = field(default_factory=set)


class Audit:
    """Takes one object at a time, workloads before pods, and keeps only what it found."""

    def __init__(self, policy: Policy, facts: Facts) -> None:
        self._policy, self._facts = policy, facts
        self._api_server = ApiServer(policy, facts)
        self._controllers: dict[str, OwnerReference] = {}
        # By namespace, kind, name and group.
        self._owners: dict[tuple[str, str, str, str], _Owner] = {}
        self._skipped = 0
        self._unlisted: list[tuple[kinds.Kind, str]] = []

    def _is_exempt(self, metadata: Metadata) -> bool:
        return self._policy.exempts(metadata.namespace, self._facts.install_namespace)

    def add_workload(self, kind: kinds.Kind, workload: Workload | CustomWorkload) -> None:
        metadata = workload.metadata
        if metadata.controller:
            self._controllers[metadata.uid] = metadata.controller
        if metadata.controller or self._is_exempt(metadata):
            self._skipped += 1
        else:
            self._add(
                (metadata.namespace, kind.name, metadata.name, kind.group),
                self._api_server.create(kind, workload, metadata.namespace),
            )

    def add_unlisted(self, kind: kinds.Kind, why: str) -> None:
        self._unlisted.append((kind, why))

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
        self._add((metadata.namespace, top.kind, top.name, top.api_version.rpartition("/")[0]), verdict).pods += 1

    def add_node(self, node: Node) -> None:
        if any(isinstance(each, NodeSection) for each in self._policy.sections):
            self._add(
                ("", kinds.NODE.name, node.metadata.name, ""),
                Verdict(warnings=engine.inspect(node, self._policy, self._facts)),
            )
        else:
            self._skipped += 1

    def _add(self, key: tuple[str, str, str, str], verdict: Verdict) -> _Owner:
        owner = self._owners.setdefault(key, _Owner(replace(verdict, violations=[], warnings=[], changes=(), pods=())))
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
            for (namespace, kind, name, _), owner in sorted(self._owners.items())
        ]
        skipped = [Skipped(api_version=kind.api_version, kind=kind.name, why=why) for kind, why in self._unlisted]
        notices = [
            Notice(None, None, f"{kind.name} of {kind.api_version} is not audited: {why}", is_grave=True)
            for kind, why in self._unlisted
        ]
        return Report(results, skipped, notices=notices, unlisted=Counter(skipped=self._skipped), is_audit=True)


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
