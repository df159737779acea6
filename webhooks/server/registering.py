"""`serve --register`: registers once ready and when the policy changes, unless the emergency switch is on."""

import asyncio
from collections.abc import Awaitable, Callable

from webhooks.cluster import probe, registrar
from webhooks.cluster.client import Api, ApiError
from webhooks.cluster.retry import repeat
from webhooks.errors import UserError
from webhooks.messages import logs
from webhooks.policy import Policy
from webhooks.registration import Options
from webhooks.server.metrics import Metrics
from webhooks.server.policy_file import PolicyFile

_IDLE_SECONDS = 60.0
_STATES = ("pending", "registered", "paused", "missing")


class Registering:
    def __init__(
        self, api: Api, options: Options, policy: PolicyFile, trust: Callable[[], Awaitable[bytes]], metrics: Metrics
    ) -> None:
        self._api, self._options, self._policy, self._trust, self._metrics = api, options, policy, trust, metrics
        self._applied: Policy | None = None
        self._state = ""
        self._enter("pending")

    def _enter(self, state: str) -> None:
        if state != self._state and state != "pending":
            logs.write(logs.Level.INFO, state, target=str(self._options.target))
        self._state = state
        for each in _STATES:
            self._metrics.registration.labels(each).set(each == state)

    async def run(self, wake: asyncio.Event) -> None:
        """At the start a missing permission or owner is a mistake in the set-up, and stops the server."""
        await registrar.ownership(self._api, self._options)
        try:
            await self._keep()
        except UserError as error:
            if isinstance(error, ApiError) and error.status in (401, 403, 422):
                raise
            logs.write(logs.Level.WARNING, "registration failed", error=str(error))
        await repeat("registration", self._keep, wake)

    async def _keep(self) -> float:
        api, policy, namespace = self._api, self._policy.policy, self._options.target.namespace
        if await registrar.is_paused(api, namespace):
            # A write of ours may have crossed with `unregister`.
            if self._state != "paused":
                await registrar.remove(api)
            self._applied = None
            self._enter("paused")
        elif policy is not self._applied:
            self._enter("pending")
            await self._prove_reachable()
            if not await registrar.is_paused(api, namespace):
                await registrar.apply(api, policy, self._options, await self._trust())
                self._applied = policy
                self._enter("registered")
        else:
            # Whoever deleted them may be uninstalling us, so this is reported and not undone.
            is_whole = len(await registrar.registered(api)) == len(registrar.CONFIGURATIONS)
            self._enter("registered" if is_whole else "missing")
        return _IDLE_SECONDS

    async def _prove_reachable(self) -> None:
        """Pods fail closed, so registering a target that the API server cannot call would stop them all."""
        target = self._options.target
        if any(client.target(target.namespace) == target for client in await registrar.registered_clients(self._api)):
            return
        if why := await probe.why_unreachable(self._api, self._options, await self._trust()):
            raise UserError(f"the API server cannot call {target} yet: {why}")
