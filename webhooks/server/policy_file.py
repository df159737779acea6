"""The policy in use, which follows its file."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from webhooks.errors import FileError
from webhooks.manifests import files
from webhooks.messages import logs
from webhooks.policy import Policy
from webhooks.sections import parse_policy
from webhooks.server.metrics import Metrics

POLL_SECONDS = 0.5
Prepare = Callable[[Policy], Awaitable[object]]


class PolicyFile:
    def __init__(self, file: str, metrics: Metrics, last_good: bytes | None = None) -> None:
        """With `last_good`, that stands in for a file that does not load."""
        self._file, self._metrics = file, metrics
        # Why the file is not the policy in use.
        self.refusal: FileError | None = None
        self._listeners: list[asyncio.Event] = []
        self._handled = data = self._read() if last_good else files.read_bytes(file)
        try:
            self._use(*self._parsed(data))
        except FileError as error:
            if not last_good:
                raise
            self._use(*self._parsed(last_good))
            self._refuse(error)

    def changes(self) -> asyncio.Event:
        """An event that is set whenever the policy or the refusal changes."""
        self._listeners.append(asyncio.Event())
        return self._listeners[-1]

    def _read(self) -> bytes | None:
        with contextlib.suppress(FileError):
            return files.read_bytes(self._file)
        return None

    def _parsed(self, data: bytes | None) -> tuple[Policy, bytes]:
        if data is None:
            raise FileError(self._file, None, "cannot be read")
        return parse_policy(self._file, data), data

    def _use(self, policy: Policy, data: bytes) -> None:
        self.policy, self.in_use, self.refusal = policy, data, None
        self._metrics.policy_current.set(1)
        self._metrics.show_exceptions(policy)
        for each in policy.warnings():
            logs.write(logs.Level.WARNING, "policy loaded with a warning", warning=str(each))

    def _refuse(self, error: FileError) -> None:
        self.refusal = error
        self._metrics.policy_current.set(0)
        self._metrics.policy_reload_failures.inc()
        logs.write(logs.Level.ERROR, "policy refused; keeping the last good one", error=str(error))

    async def follow(self, prepare: Prepare | None = None) -> None:
        """Polls, because a kubelet swaps a ConfigMap in by symlink, where file notifications are fragile.

        `prepare` is called with each new policy before it is used.
        """
        previous = self._handled
        while self._file != files.STDIN:
            await asyncio.sleep(POLL_SECONDS)
            data = self._read()
            # Half of a file that is being written may be a valid policy with rules missing.
            if data == previous and data != self._handled:
                self._handled = data
                await self._reload(data, prepare)
                for listener in self._listeners:
                    listener.set()
            previous = data

    async def _reload(self, data: bytes | None, prepare: Prepare | None) -> None:
        if data == self.in_use:
            self._use(self.policy, self.in_use)
            return
        try:
            # A thousand rules take long enough to be felt by reviews.
            policy, data = await asyncio.to_thread(self._parsed, data)
        except FileError as error:
            self._refuse(error)
            return
        if prepare:
            await prepare(policy)
        self._use(policy, data)
        logs.write(logs.Level.INFO, "policy reloaded", file=self._file)
