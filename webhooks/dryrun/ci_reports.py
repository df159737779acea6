"""Reports for CI systems: SARIF, JUnit and GitHub's annotations."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Literal
from urllib.parse import quote
from xml.etree import ElementTree

import msgspec

from webhooks import __version__
from webhooks.dryrun.results import Report
from webhooks.manifests.files import STDIN, to_json
from webhooks.messages.text import printable


class _Annotation(msgspec.Struct, frozen=True):
    level: Literal["error", "warning"]
    rule: str
    subject: str
    message: str
    file: str | None
    line: int | None


def _annotations(report: Report) -> Iterator[_Annotation]:
    for error in report.errors:
        yield _Annotation("error", "manifest", error.file, printable(error.cause), error.file, error.line)
    for notice in report.notices:
        yield _Annotation("warning", "manifest", "cluster", printable(notice.message), notice.file, notice.line)
    for result in report.results:
        for index, finding in enumerate(result.findings):
            level: Literal["error", "warning"] = "error" if index < len(result.verdict.violations) else "warning"
            message = printable(f"{result.title}: {finding.message}")
            yield _Annotation(level, finding.rule, result.title, message, result.file, result.line(finding))


def _sarif_location(annotation: _Annotation) -> dict[str, object]:
    if annotation.file in (None, STDIN):
        return {"logicalLocations": [{"fullyQualifiedName": annotation.subject}]}
    path = PurePath(annotation.file or "")
    uri = ("file://" if path.is_absolute() else "") + quote(path.as_posix())
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": annotation.line or 1}}}


def as_sarif(report: Report) -> str:
    annotations = list(_annotations(report))
    rules = [{"id": rule, "shortDescription": {"text": rule}} for rule in sorted({each.rule for each in annotations})]
    results = [
        {
            "ruleId": each.rule,
            "level": each.level,
            "message": {"text": each.message},
            "locations": [_sarif_location(each)],
        }
        for each in annotations
    ]
    run = {"tool": {"driver": {"name": "kube-admit", "version": __version__, "rules": rules}}, "results": results}
    return to_json({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]})


def as_github(report: Report) -> str:
    def escaped(text: str, special: str) -> str:
        return "".join(quote(c) if c in special else c for c in printable(text))

    lines = []
    for each in _annotations(report):
        place = {"file": each.file, "line": each.line} if each.file != STDIN else {}
        properties = ",".join(
            f"{key}={escaped(str(value), '%:,')}" for key, value in {**place, "title": each.rule}.items() if value
        )
        lines.append(f"::{each.level} {properties}::{escaped(each.message, '%')}\n")
    return "".join(lines) + ", ".join(f"{count} {what}" for what, count in report.summary.items()) + "\n"


def as_junit(report: Report, *, strict: bool) -> str:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="kube-admit")
    for error in report.errors:
        case = ElementTree.SubElement(suite, "testcase", classname=printable(error.file), name="readable")
        ElementTree.SubElement(case, "error", message=printable(str(error)))
    for notice in report.notices:
        case = ElementTree.SubElement(suite, "testcase", classname=printable(notice.file or "cluster"), name="notice")
        ElementTree.SubElement(
            case, "failure" if strict and notice.is_grave else "skipped", message=printable(str(notice))
        )
    for result in report.results:
        group = printable(result.file or result.namespace or "cluster")
        case = ElementTree.SubElement(suite, "testcase", classname=group, name=printable(result.title))
        if failures := result.findings if strict else result.verdict.violations:
            failure = ElementTree.SubElement(case, "failure", type=failures[0].reason, message=failures[0].message)
            failure.text = "\n".join(finding.message for finding in failures)
        if result.verdict.warnings:
            ElementTree.SubElement(case, "system-out").text = "\n".join(
                each.message for each in result.verdict.warnings
            )
    for attribute, path in (("tests", "testcase"), ("failures", "*/failure"), ("errors", "*/error")):
        suite.set(attribute, str(len(suite.findall(path))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True).decode() + "\n"  # type: ignore[no-any-return]
