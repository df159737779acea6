"""Writing CEL that every supported API server takes."""

import re
from collections.abc import Iterable, Sequence

TRUE, FALSE = "true", "false"


def quoted(text: str) -> str:
    """Anything but plain ASCII is escaped, so that no text of a user's can end the string."""
    return "'" + re.sub(r"[^ -&(-\[\]-~]", lambda found: f"\\U{ord(found[0]):08x}", text) + "'"


def listed(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(quoted, texts))}]"


def _joined(terms: Iterable[str], operator: str, neutral: str, decisive: str) -> str:
    kept = [term for term in dict.fromkeys(terms) if term != neutral]
    if decisive in kept:
        return decisive
    return f"({operator.join(kept)})" if len(kept) > 1 else kept[0] if kept else neutral


def all_of(*terms: str) -> str:
    return _joined(terms, " && ", TRUE, FALSE)


def any_of(*terms: str) -> str:
    return _joined(terms, " || ", FALSE, TRUE)


def negated(term: str) -> str:
    return {TRUE: FALSE, FALSE: TRUE}.get(term) or f"!({term})"


def matches_any(text: str, globs: Sequence[str]) -> str:
    """Whether the expression `text` matches one of the globs, in which only `*` is special."""
    exact = [glob for glob in globs if "*" not in glob]
    terms = [f"{text} in {listed(exact)}"] if exact else []
    for glob in globs:
        first, *rest = glob.split("*")
        if rest and not any(rest):
            terms.append(f"{text}.startsWith({quoted(first)})" if first else TRUE)
        elif rest:
            parts = (
                re.sub(r"[^A-Za-z0-9-]", lambda found: f"\\x{{{ord(found[0]):x}}}", part) for part in (first, *rest)
            )
            terms.append(f"{text}.matches({quoted('^' + '.*'.join(parts) + '$')})")
    return any_of(*terms)
