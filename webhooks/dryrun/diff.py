"""`policy diff`: the objects whose verdict or patch changes from one policy to another."""

from collections import Counter
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from webhooks.dryrun.reports.text import Lines, in_words
from webhooks.dryrun.results import Report, Result
from webhooks.kube.patch import Operation
from webhooks.messages.text import listing, plural
from webhooks.review.finding import Finding, Outcome

NEWLY_DENIED, NEWLY_ALLOWED, DIFFERENTLY_PATCHED = "NewlyDenied", "NewlyAllowed", "DifferentlyPatched"
_TITLES = {NEWLY_DENIED: "Newly denied", NEWLY_ALLOWED: "Newly allowed", DIFFERENTLY_PATCHED: "Differently patched"}


def _operations(result: Result) -> dict[bytes, Operation]:
    patches = [(pod.path, pod.patch) for pod in result.templates] or [((), result.verdict.patch)]
    return {msgspec.json.encode((path, each), order="sorted"): each for path, patch in patches for each in patch}


def _changed(old: Result, new: Result) -> Result | None:
    if old.allowed and not new.allowed:
        return replace(new, change=NEWLY_DENIED, verdict=replace(new.verdict, warnings=()))
    if not new.allowed:
        return None
    if not old.allowed:
        rules = listing(list(dict.fromkeys(each.rule for each in old.verdict.violations)))
        change, detail = NEWLY_ALLOWED, f"was denied by {rules}, and is now allowed"
    else:
        before, after = _operations(old), _operations(new)
        if before.keys() == after.keys():
            return None
        lost, gained = (in_words([a[key] for key in a if key not in b]) for a, b in ((before, after), (after, before)))
        parts = [f"{verb} {what}" for verb, what in (("no longer gets", lost), ("now gets", gained)) if what]
        change, detail = DIFFERENTLY_PATCHED, ", and ".join(parts) or "gets another patch"
    return replace(
        new, change=change, verdict=replace(new.verdict, warnings=[Finding("policy", change, Outcome.WARN, detail)])
    )


def _by_object(report: Report) -> dict[object, Result]:
    keyed: dict[object, Result] = {}
    seen = Counter[object]()
    for each in report.results:
        if each.is_judged:
            origin = each.origin
            # The place of a rendered object follows its findings, which differ from policy to policy.
            key = each.title, origin and (origin.rendered_from or (origin.file, origin.line), origin.deployers)
            seen[key] += 1
            keyed[key, seen[key]] = each
    return keyed


def between(old: Report, new: Report) -> Report:
    """A kind that only one of the policies knows is allowed untouched by the other."""
    before, after = _by_object(old), _by_object(new)

    def untouched(result: Result) -> Result:
        return replace(result, verdict=type(result.verdict)(), templates=())

    pairs = [
        (before.get(key) or untouched(each), after.get(key) or untouched(each))
        for key, each in (before | after).items()
    ]
    changed = sorted(
        filter(None, (_changed(*pair) for pair in pairs)), key=lambda each: (each.namespace, each.kind, each.name)
    )
    unjudged = [each for each in new.results if not each.is_judged]
    unlisted = Counter(checked=len(pairs) - len(changed), skipped=new.unlisted["skipped"])
    return Report([*changed, *unjudged], new.skipped, new.errors, new.notices, unlisted=unlisted, is_audit=True)


def render(report: Report, lines: Lines) -> str:
    return "".join(f"{line}\n" for line in _lines(report, lines))


def _lines(report: Report, lines: Lines) -> Iterator[str]:
    for change, title in (_TITLES | {"": "Not compared"}).items():
        if results := [each for each in report.results if each.change == change]:
            yield lines.paint(title, "bold")
            for result in results:
                yield from lines.of(replace(result, templates=(), verdict=replace(result.verdict, patch=())))
            yield ""
    counts = Counter(each.change for each in report.results)
    changes = (f"{counts[change]} {title.lower()}" for change, title in _TITLES.items())
    yield ", ".join([f"{plural(report.summary['checked'], 'object')} compared", *changes])
