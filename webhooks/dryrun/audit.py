"""`audit`: what the policy would say if the objects in a cluster were created today."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from webhooks import engine
from webhooks.dryrun.api_server import ApiServer, stored
from webhooks.dryrun.ranking import SAFE_ORDER, Ranking
from webhooks.dryrun.results import ExceptionUse, Notice, PodResult, Report, Result, Skipped, Verdict
from webhooks.kube import kinds
from webhooks.kube.objects import Metadata, Node, OwnerReference, Pod
from webhooks.kube.workloads import Workload
from webhooks.policy import Policy
from webhooks.review.finding import Finding, Outcome, sort_out
from webhooks.review.subjects import CustomWorkload


@dataclass
class _Owner:
    # Of the workload, or else of its first pod.
    verdict: Verdict
    templates: list[PodResult]
    pods: int = 0
    # By rule and reason, so that a thousand replicas make one finding.
    findings: dict[tuple[str, str, Outcome], list[Finding]] = field(default_factory=dict)


class Audit:
    """Takes one object at a time, workloads before pods, and keeps only what it found."""

    def __init__(self, api_server: ApiServer, admitted_under: Policy | None = None) -> None:
        """`admitted_under` is the policy whose patches the running pods carry, if that is another."""
        self._api_server, self._policy, self._facts = api_server, api_server.policy, api_server.facts
        self._admitted_under = admitted_under or self._policy
        self._controllers: dict[str, OwnerReference] = {}
        # By namespace, kind, name and group.
        self._owners: dict[tuple[str, str, str, str], _Owner] = {}
        self._skipped, self._ranking = 0, Ranking(self._facts)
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
            key = metadata.namespace, kind.name, metadata.name, kind.group
            self._add(key, self._api_server.create(kind, workload, metadata.namespace))

    def add_unlisted(self, kind: kinds.Kind, why: str) -> None:
        self._unlisted.append((kind, why))

    def add_pod(self, pod: Pod) -> None:
        metadata = pod.metadata
        self._ranking.add(pod)
        if stored.is_static(pod) or self._is_exempt(metadata):
            self._skipped += 1
            return
        verdict = stored.judge(self._api_server, kinds.POD, pod, admitted_under=self._admitted_under)
        top = metadata.controller or OwnerReference(kinds.POD.name, metadata.name)
        seen = set()
        while top.uid in self._controllers and top.uid not in seen:
            seen.add(top.uid)
            top = self._controllers[top.uid]
        # A fix for one pod does not apply to its owner.
        verdict = replace(verdict, fix=None) if metadata.controller else verdict
        self._add((metadata.namespace, top.kind, top.name, top.api_version.rpartition("/")[0]), verdict).pods += 1

    def add_node(self, node: Node) -> None:
        if self._policy.node_sections:
            findings = engine.inspect(node, self._policy, self._facts)
            self._add(("", kinds.NODE.name, node.metadata.name, ""), Verdict(warnings=findings))
        else:
            self._skipped += 1

    def _add(self, key: tuple[str, str, str, str], verdict: Verdict) -> _Owner:
        if key not in self._owners:
            templates = [PodResult(each.subject.path, each.patch, each.sources) for each in verdict.pods]
            self._owners[key] = _Owner(verdict.without_pods(), templates)
        owner = self._owners[key]
        found: dict[tuple[str, str, Outcome], list[Finding]] = {}
        for finding in (*verdict.findings, *verdict.excepted):
            found.setdefault((finding.rule, finding.reason, finding.outcome), []).append(finding)
        owner.findings = owner.findings | {key: each for key, each in found.items() if key not in owner.findings}
        return owner

    def report(self, rules: Sequence[str] = (), *, is_partial: bool = False) -> Report:
        """With `rules`, only what those rules or sections say. A partial audit cannot call an exception unused."""
        results = [_result(key, owner, rules) for key, owner in sorted(self._owners.items())]
        report = Report(results, unlisted=Counter(skipped=self._skipped), is_audit=True)
        for kind, why in self._unlisted:
            report.skipped.append(Skipped(api_version=kind.api_version, kind=kind.name, why=why))
            report.notices.append(Notice(None, None, f"{kind.name} of {kind.api_version} is not audited: {why}", True))
        for _, ranked in self._ranking.by_default(self._policy):
            if _is_wanted(rules, ranked.rule):
                report.priorities.append(ranked)
                report.notices += [Notice(None, None, f"{ranked}. {SAFE_ORDER}", is_grave=True)] * bool(ranked.at_risk)
        users: dict[str, list[str]] = {}
        for result in results:
            for name in {each.exception for each in (*result.findings, *result.verdict.excepted)}:
                users.setdefault(name, []).append(result.title)
        for exception in self._policy.exceptions:
            if exception.name in users or not (is_partial or rules):
                notice = exception.notice(self._api_server.time)
                use = ExceptionUse(
                    exception.name, exception.expires, exception.reason, notice, users.get(exception.name, [])
                )
                report.exceptions.append(use)
                report.notices += [Notice(None, None, notice, is_grave=True)] if notice else []
        return report


def _is_wanted(rules: Sequence[str], rule: str) -> bool:
    return not rules or rule in rules or rule.partition("/")[0] in rules


def _result(key: tuple[str, str, str, str], owner: _Owner, rules: Sequence[str]) -> Result:
    is_wanted = functools.partial(_is_wanted, rules)
    namespace, kind, name, _ = key
    violations, warnings, excepted = sort_out(
        each for group in owner.findings.values() for each in group if is_wanted(each.rule)
    )
    verdict = replace(owner.verdict, violations=violations, warnings=warnings, excepted=excepted)
    templates = owner.templates
    if rules:
        templates = [pod.of_rules(is_wanted) for pod in templates]
        fix = verdict.fix if verdict.fix and any(map(is_wanted, verdict.fix.rules)) else None
        verdict = replace(verdict, patch=templates[0].patch if templates else (), fix=fix)
    return Result(kind, namespace, name, verdict, templates=templates, pods=owner.pods if namespace else None)
