"""Printing a report, for `check` and `audit`."""

import sys
from typing import Annotated, Literal

from typer import Option

from webhooks.cli import terminal
from webhooks.dryrun.results import Report

Format = Literal["text", "json", "yaml", "sarif", "junit", "github"]
Output = Annotated[Format, Option("--output", "-o", help="The report's format.")]


def print_report(report: Report, output: Format, *, strict: bool) -> None:
    from webhooks.dryrun import ci_reports, data_reports, text_report

    renderers = {
        "text": lambda: text_report.render(report, terminal.paint_for(sys.stdout), terminal.width()),
        "json": lambda: data_reports.as_json(report),
        "yaml": lambda: data_reports.as_yaml(report),
        "sarif": lambda: ci_reports.as_sarif(report),
        "junit": lambda: ci_reports.as_junit(report, strict=strict),
        "github": lambda: ci_reports.as_github(report),
    }
    terminal.emit(renderers[output]())
    # A stream of manifests has no place for findings.
    for result in report.results if output == "yaml" and report.objects else ():
        for label, findings in (("denied", result.verdict.violations), ("warning", result.verdict.warnings)):
            for finding in findings:
                terminal.complain(f"{result.file}:{result.line(finding)}: {result.title}: {finding.message}", label)
    for notice in report.notices:
        terminal.complain(str(notice), "warning")
    for error in report.errors:
        terminal.complain(str(error))
