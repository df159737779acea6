"""Reports for programs: JSON and YAML."""

import msgspec

from webhooks.dryrun.results import Report, Result
from webhooks.kube import kinds
from webhooks.manifests.files import to_json, to_yaml
from webhooks.review.finding import Finding


def _result(result: Result) -> dict[str, object]:
    verdict = result.verdict

    def described(finding: Finding) -> dict[str, object]:
        return {
            "rule": finding.rule,
            "reason": finding.reason,
            "message": finding.message,
            "field": finding.field,
            "line": result.line(finding),
        }

    return {
        "file": result.file,
        "line": result.line(),
        "kind": result.kind,
        "namespace": result.namespace or None,
        "name": result.name,
        "allowed": result.allowed,
        "violations": list(map(described, verdict.violations)),
        "warnings": list(map(described, verdict.warnings)),
        "patch": list(verdict.patch),
        "admitted": result.admitted() if result.admitted else None,
        "fix": verdict.fix.operations if verdict.fix else None,
        **({} if result.pods is None else {"pods": result.pods}),
    }


def _data(report: Report) -> dict[str, object]:
    return {
        "results": list(map(_result, report.results)),
        "errors": [{"file": error.file, "line": error.line, "message": error.cause} for error in report.errors],
        "summary": {**report.summary, **(report.totals if report.objects is None else {})},
    }


def as_json(report: Report) -> str:
    return to_json(_data(report))


def as_yaml(report: Report) -> str:
    """For files, a stream that kubectl can apply: Pods and Nodes as admitted, and all else unchanged."""
    if report.objects is None:
        return to_yaml([msgspec.to_builtins(_data(report))])
    return to_yaml(_admitted(each) if isinstance(each, Result) else each.value for each in report.objects)


def _admitted(result: Result) -> object:
    if result.admitted and result.kind in (kinds.POD.name, kinds.NODE.name):
        return result.admitted()
    return result.manifest.value if result.manifest else None
