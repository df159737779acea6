"""A report for people."""

import textwrap
from collections.abc import Iterator

from webhooks.dryrun.results import Report, Result
from webhooks.kube.fields import dotted, steps_of
from webhooks.kube.patch import Operation
from webhooks.messages.text import Paint, listing, plural, printable

_COLOURS = {"denied": "red", "warning": "yellow"}


def render(report: Report, paint: Paint, width: int | None) -> str:
    return results(report, paint, width) + summary(report, paint)


def results(report: Report, paint: Paint, width: int | None) -> str:
    """Lines are wrapped only to a terminal's `width`, so that a log stays easy to search."""
    shown = [result for result in report.results if result.findings or not report.is_audit]
    lines = [line for result in shown for line in _result(result, paint, width)]
    if report.is_audit:
        lines += _totals(report, paint)
    return "".join(f"{line}\n" for line in lines)


def summary(report: Report, paint: Paint) -> str:
    summary = report.summary
    counts = [
        f"{plural(summary['checked'], 'object')} checked",
        paint(f"{summary['denied']} denied", "red" if summary["denied"] else ""),
        paint(f"{summary['warned']} warned", "yellow" if summary["warned"] else ""),
        f"{summary['skipped']} skipped",
        *([paint(plural(len(report.errors), "error"), "red")] if report.errors else []),
    ]
    follows_results = summary["denied"] or summary["warned"] or (summary["checked"] and not report.is_audit)
    return "\n" * bool(follows_results) + ", ".join(counts) + "\n"


def _result(result: Result, paint: Paint, width: int | None) -> Iterator[str]:
    verdict = result.verdict

    def entry(label: str, colour: str, text: str) -> str:
        text = printable(text)
        if width:
            text = f"\n{'':11}".join(
                textwrap.wrap(text, max(40, width - 12), break_long_words=False, break_on_hyphens=False)
            )
        return f"  {paint(f'{label:8}', colour)} {text}"

    word, colour = (
        ("DENY", "red") if verdict.violations else ("WARN", "yellow") if verdict.warnings else ("ok  ", "green")
    )
    place = f"{result.file}:{result.line()}" if result.file else plural(result.pods, "pod") if result.pods else ""
    if result.origin and result.origin.rendered_from:
        place += f" (rendered from {result.origin.rendered_from})"
    yield f"{paint(word, colour)} {paint(printable(result.title), 'bold')}  {paint(printable(place), 'dim')}".rstrip()
    for label, finding in verdict.labelled():
        line = result.line(finding)
        yield entry(label, _COLOURS[label], f"{finding.message} (line {line})" if line else finding.message)
    if verdict.fix:
        yield entry("fix", "cyan", f"request {verdict.fix.summary}")
    patches = [(pod.path, pod.patch) for pod in result.templates] or [((), verdict.patch)]
    for path, patch in patches if result.allowed else []:
        if added := "; ".join(_in_words(each) for each in patch if each.op == "add"):
            yield entry("injects", "green", f"{dotted(path)}: {added}" if len(patches) > 1 else added)


def _in_words(operation: Operation) -> str:
    field = dotted(tuple(step for step in steps_of(operation.path)[1:] if step != "-"))
    return f"{field} {_value(operation.value)}"


def _value(value: object) -> str:
    if isinstance(value, list):
        return listing([str(item) for item in value])
    if isinstance(value, dict):
        return listing([f"{key}={item}" for key, item in value.items()])
    return str(value)


def _totals(report: Report, paint: Paint) -> Iterator[str]:
    for title, table in zip(("Rule", "Namespace"), report.totals.values(), strict=True):
        if table:
            width = max(map(len, [title, *table]))
            yield ""
            yield paint(f"{title:{width}}  denied  warned", "bold")
            yield from (f"{printable(key):{width}}  {row['denied']:6}  {row['warned']:6}" for key, row in table.items())
