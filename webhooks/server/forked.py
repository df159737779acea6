"""Running costly work in a forked copy of the server, which sees the facts as they are and stalls nobody."""

import asyncio
import os
import pickle
import signal
import socket
from collections.abc import Callable
from typing import NoReturn, TypeVar

T = TypeVar("T")
_NICENESS = 10


def _child(work: Callable[[], object], pipe: socket.socket) -> NoReturn:
    try:
        # A connection that the server closes must not stay open here.
        os.closerange(3, pipe.fileno())
        os.closerange(pipe.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
        os.nice(_NICENESS)
        try:
            outcome = work()
        except Exception as error:
            outcome = error
        pipe.sendall(pickle.dumps(outcome))
    finally:
        os._exit(0)


async def run(work: Callable[[], T]) -> T:
    """Returns or raises what `work` does. The copy is ended if this is cancelled."""
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            if (pid := os.fork()) == 0:
                _child(work, theirs)
        ours.setblocking(False)
        loop, chunks = asyncio.get_running_loop(), []
        try:
            while chunk := await loop.sock_recv(ours, 2**18):
                chunks.append(chunk)
        finally:
            os.kill(pid, signal.SIGKILL)
            loop.run_in_executor(None, os.waitpid, pid, 0)
    outcome: T | Exception = pickle.loads(b"".join(chunks))
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
