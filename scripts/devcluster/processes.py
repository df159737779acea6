"""Child processes that log to a file and are ended by their own id."""

import contextlib
import ctypes
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_given_ports: set[int] = set()


def free_port() -> int:
    """Below the range that outgoing connections draw from, so that none takes it before it is used."""
    while True:
        port = random.SystemRandom().randrange(20000, 32000)
        with socket.socket() as probe:
            if port not in _given_ports and probe.connect_ex(("127.0.0.1", port)):
                _given_ports.add(port)
                return port


def wait_for(condition: Callable[[], T | None], what: str, seconds: float = 60) -> T:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:g} s for {what}")
        time.sleep(0.05)
    return result


# From linux/prctl.h. It is looked up here because a forked child of a threaded program must not load anything.
_PR_SET_PDEATHSIG, _prctl = 1, ctypes.CDLL(None).prctl


class Process:
    # The kernel ends a child along with us, even if we are killed. A demo that is kept turns this off.
    ends_with_us = True

    def __init__(self, command: Sequence[str], log: Path, env: Mapping[str, str] | None = None) -> None:
        self.command, self.log, self._env = list(command), log, env
        self.start()

    def start(self) -> None:
        with open(self.log, "ab") as log:
            self.child = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self._env,
                start_new_session=True,
                preexec_fn=(lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)) if self.ends_with_us else None,
            )

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        def holds() -> object:
            if self.child.poll() is not None:
                raise RuntimeError(f"{self.command[0]} ended before {what}:\n{self.log.read_text()[-2000:]}")
            try:
                return condition()
            except OSError:
                return False

        wait_for(holds, what, 120)

    def stop(self, how: signal.Signals = signal.SIGKILL) -> int:
        self.child.send_signal(how)
        return self.child.wait(60)

    def family_mib(self) -> float:
        """Of this process and its children together, with each page that they share counted once."""
        pid, kibibytes = self.child.pid, 0
        # Any of them may end meanwhile.
        with contextlib.suppress(OSError):
            for member in (pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()):
                lines = Path(f"/proc/{member}/smaps_rollup").read_text().splitlines()
                kibibytes += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
        return kibibytes / 1024

    def resident_mib(self, *, peak: bool = False) -> float:
        status = dict(line.split(":", 1) for line in Path(f"/proc/{self.child.pid}/status").read_text().splitlines())
        return int(status["VmHWM" if peak else "VmRSS"].split()[0]) / 1024
