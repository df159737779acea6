"""`serve --register`: registers once ready, and keeps the registration whole, unless the emergency switch is on."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from webhooks import registration
from webhooks.cluster.client import Api, ApiError
from webhooks.cluster.configurations import fingerprint, probe, registrar
from webhooks.cluster.configurations.registrar import Configuration
from webhooks.cluster.retry import Damper, repeat
from webhooks.errors import UserError
from webhooks.facts import Facts
from webhooks.kube import kinds
from webhooks.kube.kinds import Kind
from webhooks.messages import logs
from webhooks.policy import Policy
from webhooks.registration import Options, Webhook
from webhooks.server.metrics import Metrics
from webhooks.server.named_watches import NamedWatches
from webhooks.server.parts import Part
from webhooks.server.policy_file import PolicyFile

_IDLE_SECONDS = 60.0
_STATES = ("pending", "registered", "paused", "missing")


class RegistrationUpkeep(Part):
    def __init__(
        self,
        api: Api,
        options: Options,
        policy: PolicyFile,
        facts: Facts,
        trust: Callable[[], Awaitable[bytes]],
        metrics: Metrics,
        watches: NamedWatches,
    ) -> None:
        self._api, self._options, self._policy, self._facts = api, options, policy, facts
        self._trust, self._metrics = trust, metrics
        self._applied: Policy | None = None
        self._since = 0.0
        self._hooks: dict[Kind, list[Webhook]] = {}
        self._planned_for: tuple[int, int] | None = None
        # The digests of what we wanted before the classes last changed.
        self._outdated: set[str] = set()
        # A deleted configuration takes with it what the node controller must know of earlier policies.
        self._last_seen: dict[Kind, Configuration] = {}
        self._damper = Damper()
        self._state = ""
        self._enter("pending")
        self.wake = policy.changes()
        watches.wake(self.wake, kinds.CONFIG_MAP, registrar.PAUSED, options.target.namespace)
        for kind in registrar.CONFIGURATIONS:
            watches.wake(self.wake, kind, registration.NAME)

    def _enter(self, state: str) -> None:
        if state != self._state and state != "pending":
            logs.write(logs.Level.INFO, state, target=str(self._options.target), cluster=str(self._api))
        self._state = state
        for each in _STATES:
            self._metrics.registration.labels(each).set(each == state)

    async def run(self) -> None:
        """At the start a missing permission or owner is a mistake in the set-up, and stops the server."""
        await registrar.ownership(self._api, self._options)
        try:
            await self._keep()
        except UserError as error:
            if isinstance(error, ApiError) and error.status in (401, 403, 422):
                raise
            logs.write(logs.Level.WARNING, "registration failed", error=str(error))
        await repeat("registration", self._keep, self.wake)

    async def _keep(self) -> float:
        api, policy, namespace = self._api, self._policy.policy, self._options.target.namespace
        # Read first: `unregister` pauses before it deletes, so a deletion of its is never seen without the pause.
        present = await registrar.registered(api)
        if await registrar.is_paused(api, namespace):
            # A write of ours may have crossed with `unregister`.
            if self._state != "paused":
                await registrar.remove(api, [kind for kind, each in present.items() if each.is_ours])
            self._applied, self._last_seen = None, {}
            self._enter("paused")
            return _IDLE_SECONDS
        self._last_seen |= present
        await self._plan(policy)
        if policy is not self._applied:
            self._enter("pending")
            await self._prove_reachable(present)
            # A clock that is behind must not make a new policy look old.
            self._since = max([time.time(), *(each.written.since + 0.001 for each in present.values())])
            await self._write(policy)
        elif faults := [fault for kind in self._hooks if (fault := self._fault(kind, present.get(kind)))]:
            if seconds := self._damper.wait((self._planned_for, faults)):
                self._enter("missing")
                return seconds
            await self._write(policy)
            logs.write(logs.Level.WARNING, "registration restored", because=faults)
        else:
            self._enter("registered")
        return _IDLE_SECONDS

    async def _plan(self, policy: Policy) -> None:
        wanted = id(policy), self._facts.class_changes if self._options.is_guarded else 0
        if wanted != self._planned_for or policy is not self._applied:
            self._outdated = {fingerprint.of(hooks, 0).digest for hooks in self._hooks.values()}
            # Compiling the guards of a large policy takes long enough to be felt by reviews.
            classes = self._facts.classes_only()
            self._hooks = await asyncio.to_thread(registration.webhooks, policy, self._options, b"", classes)
            self._planned_for = wanted

    def _fault(self, kind: Kind, present: Configuration | None) -> str | None:
        """What another replica wrote for a later policy is no fault, so that two never fight."""
        if present is None:
            return f"{kind.name} was deleted"
        written = present.written
        if not fingerprint.is_intact(present.webhooks, written):
            return f"{kind.name} was edited"
        if written.digest == fingerprint.of(self._hooks[kind], 0).digest:
            return None
        return (
            f"{kind.name} is out of date" if written.since < self._since or written.digest in self._outdated else None
        )

    async def _write(self, policy: Policy) -> None:
        if not await registrar.is_paused(self._api, self._options.target.namespace):
            wanted = registrar.Wanted(policy, self._options, self._hooks, await self._trust(), self._since)
            await registrar.apply(self._api, wanted, self._last_seen)
            self._applied = policy
            self._enter("registered")

    async def _prove_reachable(self, present: dict[Kind, Configuration]) -> None:
        """Pods fail closed, so registering a target that the API server cannot call would stop them all."""
        target = self._options.target
        if any(client.target(target.namespace) == target for each in present.values() for client in each.clients):
            return
        if why := await probe.why_unreachable(self._api, self._options, await self._trust()):
            raise UserError(f"the API server cannot call {target} yet: {why}")
