"""What a dry run finds."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from webhooks.errors import FileError
from webhooks.kube.patch import Operation
from webhooks.manifests.manifest import Manifest
from webhooks.review.decision import Created, Fix
from webhooks.review.finding import Finding


class Verdict(msgspec.Struct, frozen=True):
    violations: Sequence[Finding] = ()
    warnings: Sequence[Finding] = ()
    # What `/mutate` returns, and the rules that it comes from.
    patch: Sequence[Operation] = ()
    applied: Sequence[str] = ()
    fix: Fix | None = None
    # Every change from the pod or node as written to the stored one, the built-in plugins' included.
    changes: Sequence[Operation] = ()
    # The pod, or those that a workload would create. `patch` and `changes` are the first one's.
    pods: Sequence[Created] = ()


class Result(msgspec.Struct, frozen=True):
    kind: str
    namespace: str
    name: str
    verdict: Verdict
    # Absent for an object that was read from a cluster.
    manifest: Manifest | None = None
    # Built on demand, since most reports never show it.
    admitted: Callable[[], dict[str, Any]] | None = None
    # In an audit, the running pods that were judged under this owner.
    pods: int | None = None

    @property
    def allowed(self) -> bool:
        return not self.verdict.violations

    @property
    def title(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"

    @property
    def findings(self) -> list[Finding]:
        return [*self.verdict.violations, *self.verdict.warnings]

    @property
    def file(self) -> str | None:
        return self.manifest.file if self.manifest else None

    def line(self, finding: Finding | None = None) -> int | None:
        return self.manifest.line(finding.path if finding else ()) if self.manifest else None


@dataclass
class Report:
    results: list[Result] = field(default_factory=list)
    skipped: int = 0
    errors: list[FileError] = field(default_factory=list)
    # About objects that have no result to carry a warning.
    notices: list[FileError] = field(default_factory=list)
    # Every object read from files, in order. None for an audit.
    objects: list[Manifest | Result] | None = None

    @property
    def summary(self) -> dict[str, int]:
        """An object that is denied is not also counted as warned."""
        return {
            "checked": len(self.results),
            "denied": sum(not result.allowed for result in self.results),
            "warned": sum(result.allowed and bool(result.verdict.warnings) for result in self.results),
            "skipped": self.skipped,
        }

    @property
    def totals(self) -> dict[str, dict[str, dict[str, int]]]:
        """How many objects each rule, and each namespace, has denied and warned about."""
        by_rule: dict[str, Counter[str]] = {}
        by_namespace: dict[str, Counter[str]] = {}
        for result in self.results:
            denying = {finding.rule for finding in result.verdict.violations}
            for rule in {finding.rule for finding in result.findings}:
                by_rule.setdefault(rule, Counter())["denied" if rule in denying else "warned"] += 1
            if result.findings and result.namespace:
                by_namespace.setdefault(result.namespace, Counter())["denied" if denying else "warned"] += 1
        return {
            title: {key: {"denied": table[key]["denied"], "warned": table[key]["warned"]} for key in sorted(table)}
            for title, table in (("byRule", by_rule), ("byNamespace", by_namespace))
        }

    def exit_code(self, *, strict: bool) -> int:
        summary = self.summary
        return 2 if self.errors else 1 if summary["denied"] or (strict and summary["warned"]) else 0
