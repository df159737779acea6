"""Where the server's certificate comes from: a folder that someone else fills, or its own Secret."""

import asyncio
from collections.abc import Collection
from pathlib import Path

from certs import folder
from certs.issuing import CertificateError, Pair, bundle_expires
from certs.rotation import Stage
from certs.tls import SwappableContext
from webhooks.cluster import secret
from webhooks.cluster.client import Api
from webhooks.cluster.trust import TrustPublisher
from webhooks.errors import UserError
from webhooks.messages import logs
from webhooks.server.metrics import Metrics

_BUSY_SECONDS = 0.5
_IDLE_SECONDS = 60.0


class Served:
    """The pair that handshakes get, and the bundle that vouches for it."""

    def __init__(self, context: SwappableContext, metrics: Metrics) -> None:
        self.context, self.metrics = context, metrics

    def use(self, leaf: Pair, trust: bytes) -> None:
        if leaf != self.context.leaf:
            self.context.use(leaf)
            logs.write(logs.Level.INFO, "certificate loaded", expires=leaf.expires, hosts=sorted(leaf.hosts))
        self.metrics.certificate_expiry.labels("leaf").set(leaf.expires.timestamp())
        if trust:
            self.metrics.certificate_expiry.labels("ca").set(bundle_expires(trust).timestamp())


class FromSecret:
    def __init__(self, served: Served, api: Api, namespace: str, hosts: Collection[str], settle: float) -> None:
        self._served = served
        self._secret = secret.CertificateSecret(api, namespace, hosts, settle)
        # The Secret remembers the version that it last read, so its callers take turns.
        self._turn = asyncio.Lock()

    async def trust(self) -> bytes:
        async with self._turn:
            return (await self._secret.read()).bundle

    async def keep(self) -> float:
        """Returns the seconds until it is worth doing again."""
        try:
            async with self._turn:
                state = await self._secret.advance()
        except UserError:
            self._served.metrics.certificate_failures.inc()
            raise
        self._served.use(state.leaf, state.bundle)
        return _IDLE_SECONDS if state.stage is Stage.STEADY and self._secret.is_published else _BUSY_SECONDS


class FromFolder:
    def __init__(self, served: Served, path: Path, publisher: TrustPublisher | None, wake: asyncio.Event) -> None:
        """With a publisher the folder must hold `ca.crt`, which is kept registered."""
        self._served, self._path, self._publisher, self._wake = served, path, publisher, wake
        self._trust = self._former_trust = b""
        try:
            self._load()
        except CertificateError as error:
            raise UserError(f"--cert-dir {path}: {error}") from None

    def _load(self) -> None:
        in_use = self._served.context.leaf
        leaf = folder.read_leaf(self._path, in_use)
        trust = folder.read_trust(self._path) if self._publisher else b""
        if leaf is in_use and trust == self._trust:
            return
        if trust and not leaf.is_signed_by(trust):
            raise CertificateError("tls.crt is not signed by ca.crt")
        self._served.use(leaf, trust)
        if trust != self._trust:
            self._former_trust, self._trust = self._trust, trust
            self._wake.set()

    async def follow(self) -> None:
        complaint = None
        while True:
            await asyncio.sleep(_BUSY_SECONDS)
            try:
                self._load()
                complaint = None
            except CertificateError as error:
                if complaint != str(error):
                    complaint = str(error)
                    self._served.metrics.certificate_failures.inc()
                    logs.write(logs.Level.ERROR, "certificate refused; keeping the last good one", error=complaint)

    async def trust(self) -> bytes:
        """Kubelets update each replica's folder at different times, so the former CA stays trusted too."""
        return b"\n".join(filter(None, (self._trust, self._former_trust)))

    async def keep(self) -> float:
        leaf = self._served.context.leaf
        if self._publisher is None or leaf is None:
            return _IDLE_SECONDS
        done = await self._publisher.publish(await self.trust(), leaf, lambda bundle: self._trust in bundle)
        return _IDLE_SECONDS if done else _BUSY_SECONDS
