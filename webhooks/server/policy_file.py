"""The policy in use, which follows its file."""

import asyncio
import contextlib

from webhooks.errors import FileError
from webhooks.manifests import files
from webhooks.messages import logs
from webhooks.policy import Policy
from webhooks.sections import parse_policy
from webhooks.server.metrics import Metrics

POLL_SECONDS = 0.5


def _parsed(file: str, data: bytes) -> Policy:
    policy = parse_policy(file, data)
    for caution in policy.cautions():
        logs.write(logs.Level.WARNING, "policy loaded with a warning", warning=str(caution))
    return policy


class PolicyFile:
    def __init__(self, file: str, metrics: Metrics) -> None:
        self._file, self._metrics = file, metrics
        self._in_use = files.read_bytes(file)
        self.policy = _parsed(file, self._in_use)
        self.changed = asyncio.Event()
        metrics.policy_current.set(1)
        metrics.show_exceptions(self.policy)

    async def follow(self) -> None:
        """Polls, because a kubelet swaps a ConfigMap in by symlink, where file notifications are fragile."""
        handled: bytes | None = self._in_use
        previous = handled
        while self._file != files.STDIN:
            await asyncio.sleep(POLL_SECONDS)
            data = None
            with contextlib.suppress(FileError):
                data = files.read_bytes(self._file)
            # Half of a file that is being written may be a valid policy with rules missing.
            if data == previous and data != handled:
                handled = data
                self._reload(data)
            previous = data

    def _reload(self, data: bytes | None) -> None:
        try:
            if data is None:
                raise FileError(self._file, None, "cannot be read")
            if data != self._in_use:
                self.policy, self._in_use = _parsed(self._file, data), data
                self._metrics.show_exceptions(self.policy)
                self.changed.set()
                logs.write(logs.Level.INFO, "policy reloaded", file=self._file)
        except FileError as error:
            self._metrics.policy_reload_failures.inc()
            logs.write(logs.Level.ERROR, "policy refused; keeping the last good one", error=str(error))
        self._metrics.policy_current.set(data == self._in_use)
