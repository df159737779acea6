"""One JSON object per line on stderr. A review logs on the hot path, so this skips `logging`'s records."""

import asyncio
import contextlib
import enum
import logging
import sys
import traceback
from datetime import UTC, datetime

import msgspec

from webhooks.errors import UserError


class Level(enum.StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


_shown: set[Level] = set()
_waiting: list[bytes] = []
_encode = msgspec.json.Encoder(enc_hook=str).encode
is_shown = _shown.__contains__


def write(level: Level, message: str, /, **fields: object) -> None:
    if level in _shown:
        _add(level, message, fields)
        _flush()


def write_soon(level: Level, message: str, /, **fields: object) -> None:
    """The reviews of one turn of the event loop share a system call."""
    if level in _shown:
        if not _waiting:
            asyncio.get_running_loop().call_soon(_flush)
        _add(level, message, fields)


def _add(level: Level, message: str, fields: dict[str, object]) -> None:
    _waiting.append(_encode({"time": datetime.now(UTC), "level": level, "msg": message, **fields}) + b"\n")


def _flush() -> None:
    lines = b"".join(_waiting)
    _waiting.clear()
    # A full disk or a closed pipe must not fail the review that is being logged.
    with contextlib.suppress(OSError):
        sys.stderr.buffer.write(lines)
        sys.stderr.buffer.flush()


def cause(error: BaseException) -> str:
    """An unforeseen error's own text may quote an object, so give its type and place instead."""
    if isinstance(error, UserError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    return " < ".join([type(error).__name__, *(f"{each.filename}:{each.lineno}" for each in reversed(frames))])


class _FromLibraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[1]
        message = record.getMessage().partition("\n")[0]
        write(Level.WARNING, message, logger=record.name, **({"error": cause(error)} if error else {}))


def start(least: Level) -> None:
    """Until this is called nothing is logged, which suits the commands that print for a person."""
    levels = list(Level)
    _shown.update(levels[levels.index(least) :])
    logging.basicConfig(level=logging.WARNING, handlers=[_FromLibraries()], force=True)
