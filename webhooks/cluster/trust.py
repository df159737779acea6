"""Keeps the registered caBundle right. It is the only field that a server writes between policy changes."""

import time
from collections.abc import Callable

from certs.issuing import Pair
from webhooks.cluster import registrar
from webhooks.cluster.client import Api
from webhooks.cluster.retry import Backoff
from webhooks.kube.kinds import Kind
from webhooks.messages import logs
from webhooks.registration import NAME

# A bundle that lasts this long was not part of a fight.
_CALM_SECONDS = 600


class TrustPublisher:
    def __init__(self, api: Api, namespace: str) -> None:
        self._api, self._namespace = api, namespace
        self._backoff = Backoff(most=120)
        self._last_bundle = b""
        self._not_before = 0.0

    async def publish(self, bundle: bytes, leaf: Pair, is_enough: Callable[[bytes], bool]) -> bool:
        """Returns whether every webhook that calls a host of `leaf` had enough already. Others are not ours."""
        stale: dict[Kind, object] = {}
        for kind, configuration in (await registrar.registered(self._api)).items():
            hooks = [
                hook | {"clientConfig": hook["clientConfig"] | {"caBundle": bundle}}
                if leaf.serves(client.target(self._namespace).host) and not is_enough(client.ca_bundle)
                else hook
                for hook, client in zip(configuration.webhooks, configuration.clients, strict=True)
            ]
            if hooks != configuration.webhooks:
                stale[kind] = {
                    "metadata": {"resourceVersion": configuration.metadata.resource_version},
                    "webhooks": hooks,
                }
        if stale and not self._may_write(bundle):
            return False
        for kind, changes in stale.items():
            await self._api.patch(kind, NAME, changes)
            logs.write(logs.Level.INFO, "caBundle written", kind=kind.name)
        return not stale

    def _may_write(self, bundle: bytes) -> bool:
        """If another controller keeps undoing our write, each repeat waits longer."""
        now = time.monotonic()
        if bundle != self._last_bundle or now > self._not_before + _CALM_SECONDS:
            self._backoff.reset()
        elif now < self._not_before:
            return False
        self._last_bundle, self._not_before = bundle, now + self._backoff.next()
        return True
