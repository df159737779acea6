"""Results go to stdout, and all else to stderr."""

import os
import shutil
import sys
from collections.abc import Iterable
from typing import TextIO, TypeVar

from webhooks.dryrun.reports.text import Lines
from webhooks.messages.text import Paint, printable

T = TypeVar("T")

# Fewer than this are done before a bar could be read.
_LONG_RUN = 100


def paint_for(stream: TextIO) -> Paint:
    return Paint(enabled=stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb")


def lines() -> Lines:
    return Lines(paint_for(sys.stdout), shutil.get_terminal_size().columns if sys.stdout.isatty() else None)


def emit(text: str) -> None:
    """As UTF-8 whatever the locale, since that is what the formats require."""
    sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()


def emit_lines(texts: Iterable[str]) -> None:
    emit("".join(f"{text}\n" for text in texts))


def printable_lines(text: str) -> str:
    return "".join(f"{printable(line)}\n" for line in text.splitlines())


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def complain(message: str, label: str = "error") -> None:
    colour = "red" if label == "error" else "yellow"
    print(paint_for(sys.stderr)(f"{label}:", colour), printable(message), file=sys.stderr)


def progress(items: Iterable[T], doing: str, total: int) -> Iterable[T]:
    if total < _LONG_RUN or not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, doing, total, console=Console(stderr=True), transient=True)
