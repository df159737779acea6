"""Starting the server's parts in order, and stopping without dropping a review."""

import asyncio
import contextlib
import functools
import gc
import math
import signal
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from pathlib import Path

from certs.issuing import CertificateError, parse_bundle
from certs.tls import SwappableContext
from webhooks import __version__, registration
from webhooks.cluster import last_good, registrar, secret
from webhooks.cluster.client import Api, connect
from webhooks.cluster.live_facts import LiveFacts, who_am_i
from webhooks.cluster.node_controller import NodeController
from webhooks.cluster.retry import repeat
from webhooks.cluster.trust import TrustPublisher
from webhooks.cluster.watch import Watch, named
from webhooks.errors import FileError, UserError
from webhooks.facts import Facts
from webhooks.facts.snapshot import read_snapshot
from webhooks.kube import kinds
from webhooks.kube.objects import Versioned
from webhooks.manifests import files
from webhooks.messages import logs
from webhooks.policy import Policy
from webhooks.server import allocator, listeners
from webhooks.server.certificates import FromFolder, FromSecret, Served
from webhooks.server.metrics import Metrics
from webhooks.server.owner_events import OwnerEvents
from webhooks.server.policy_file import PolicyFile
from webhooks.server.registering import Registering
from webhooks.server.webhook import Webhook


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The flags of `kube-admit serve`."""

    policy: str
    host: str
    port: int
    ops_port: int
    kubeconfig: str | None
    context: str | None
    snapshot: str | None
    cert_dir: Path | None
    client_ca: str | None
    register: bool
    options: registration.Options
    node_controller: bool
    keep_alive: bool
    drain_seconds: float
    settle_seconds: float
    watch_seconds: int


def _client_authorities(file: str | None) -> bytes | None:
    if file is None:
        return None
    bundle = files.read_bytes(file)
    try:
        parse_bundle(bundle)
    except CertificateError as error:
        raise FileError(file, None, str(error)) from None
    return bundle


class Server:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._namespace = settings.options.target.namespace
        self._metrics = Metrics()
        self._policy: PolicyFile
        self._facts = Facts(self._namespace)
        self._tls = SwappableContext(_client_authorities(settings.client_ca))
        self._operations = listeners.Operations(self._metrics)
        self._webhook: Webhook | None = None
        # Each runs for as long as the server does.
        self._background: list[Callable[[], Coroutine[None, None, None]]] = []
        self._stop = asyncio.Event()

    async def run(self) -> None:
        allocator.return_large_blocks()
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._drain)
        loop.add_signal_handler(signal.SIGINT, self._stop.set)
        serving, stopping = asyncio.create_task(self._serve()), asyncio.create_task(self._stop.wait())
        await asyncio.wait([serving, stopping], return_when=asyncio.FIRST_COMPLETED)
        stopping.cancel()
        serving.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await serving

    def _drain(self) -> None:
        """Closing a pooled connection can fail a pod, so serve on and let the API server be the one to hang up."""
        if self._webhook is None or self._operations.not_ready_because:
            self._stop.set()
            return
        logs.write(logs.Level.INFO, "draining", seconds=self._settings.drain_seconds)
        self._operations.not_ready_because = "draining"
        self._webhook.keeps_connections = False
        asyncio.get_running_loop().call_later(self._settings.drain_seconds, self._stop.set)

    async def _serve(self) -> None:
        settings = self._settings
        self._policy = await self._first_policy()
        self._background.append(self._policy.follow)
        async with contextlib.AsyncExitStack() as stack:
            https = stack.enter_context(listeners.bind(settings.host, settings.port, "--port"))
            http = stack.enter_context(listeners.bind(settings.host, settings.ops_port, "--ops-port"))
            operations = listeners.Listener(http, self._operations.handle)
            stack.push_async_callback(operations.close)
            await operations.start()

            is_offline = settings.snapshot and settings.cert_dir and not settings.register
            api = (
                None if is_offline else await stack.enter_async_context(connect(settings.kubeconfig, settings.context))
            )
            live = await self._load_facts(api, stack)
            readers = (live.read, live.pod) if live else (None, None)
            self._webhook = Webhook(self._policy, self._facts, self._metrics, *readers)
            self._webhook.keeps_connections = settings.keep_alive
            if api:
                self._webhook.owner_events = OwnerEvents(api)
                self._background.append(self._webhook.owner_events.run)
            certificates = await self._load_certificates(api)
            if api and settings.register:
                await self._start_registering(api, live, certificates)

            reviews = listeners.Listener(https, self._webhook.handle)
            stack.push_async_callback(reviews.close)
            await reviews.start(self._tls.listening)
            # What exists by now lives for good, and scanning it would show in the slowest reviews.
            gc.freeze()
            self._operations.not_ready_because = None
            ports = {"port": https.getsockname()[1], "opsPort": http.getsockname()[1]}
            logs.write(logs.Level.INFO, "ready", version=__version__, **ports)
            await _run_together(self._background)

    async def _first_policy(self) -> PolicyFile:
        """After a bad edit, the replicas that were running have left their last good policy in the cluster."""
        settings = self._settings
        try:
            return PolicyFile(settings.policy, self._metrics)
        except FileError:
            with contextlib.suppress(UserError):
                if settings.register:
                    async with connect(settings.kubeconfig, settings.context) as api:
                        if kept := await last_good.read(api, self._namespace):
                            return PolicyFile(settings.policy, self._metrics, kept)
            raise

    async def _load_facts(self, api: Api | None, stack: contextlib.AsyncExitStack) -> LiveFacts | None:
        settings = self._settings
        if settings.snapshot:
            for fact in read_snapshot(settings.snapshot):
                self._facts.put(fact)
            return None
        assert api is not None
        self._facts.server_user = (await who_am_i(api)).username
        live = LiveFacts(api, self._facts, settings.watch_seconds)
        stack.callback(live.close)
        if settings.node_controller:
            nodes = NodeController(api, lambda: self._policy.policy, settings.watch_seconds)
            live.on_node = nodes.see
            self._background.append(nodes.run)

        async def follow(policy: Policy) -> None:
            # Startup taints that an earlier policy left must still be lifted, if we may still see the nodes.
            failures = await live.follow(policy.watches, [kinds.NODE] if settings.node_controller else [])
            self._metrics.track_cache_ages({kind.name: watch.age for kind, watch in live.watches.items()})
            # An edit may turn on a section before its rights are granted. Having no rights at all is a mistake.
            if self._operations.not_ready_because == "starting":
                for error in failures:
                    if error.status != 403 or kinds.NAMESPACE in self._facts.unread:
                        raise error

        await follow(self._policy.policy)
        self._policy.prepare = follow
        return live

    async def _start_registering(self, api: Api, live: LiveFacts | None, certificates: FromFolder | FromSecret) -> None:
        options, policy, wake = self._settings.options, self._policy, self._policy.changes()
        registering = Registering(api, options, policy, self._facts, certificates.trust, self._metrics)
        await self._wake_on(api, kinds.CONFIG_MAP, registrar.PAUSED, wake, self._namespace)
        for kind in registrar.CONFIGURATIONS:
            await self._wake_on(api, kind, registration.NAME, wake)
        if live and options.is_guarded:
            live.on_class = wake.set

        async def keep_last_good() -> float:
            if policy.refusal:
                await last_good.report_refusal(api, self._namespace, str(policy.refusal))
                # An Event lasts an hour.
                return 1800
            await last_good.keep(api, self._namespace, policy.in_use)
            return math.inf

        self._background.append(functools.partial(registering.run, wake))
        self._background.append(
            functools.partial(repeat, "keeping the last good policy", keep_last_good, policy.changes())
        )

    async def _load_certificates(self, api: Api | None) -> FromFolder | FromSecret:
        settings, served, wake = self._settings, Served(self._tls, self._metrics), asyncio.Event()
        source: FromFolder | FromSecret
        if settings.cert_dir:
            publisher = (
                TrustPublisher(api, self._namespace, settings.settle_seconds) if api and settings.register else None
            )
            source = FromFolder(served, settings.cert_dir, publisher, wake)
            # Replicas with another CA may be serving, and the API server must trust ours too before we are ready.
            await source.keep()
            self._background.append(source.follow)
        else:
            assert api is not None
            hosts = {settings.options.target.host, "localhost", "127.0.0.1", settings.host} - {"", "0.0.0.0", "::"}
            source = FromSecret(served, api, self._namespace, hosts, settings.settle_seconds)
            await source.keep()
            await self._wake_on(api, kinds.SECRET, secret.NAME, wake, self._namespace)
        if api and (settings.register or not settings.cert_dir):
            for kind in registrar.CONFIGURATIONS:
                await self._wake_on(api, kind, registration.NAME, wake)
            self._background.append(functools.partial(repeat, "certificate upkeep", source.keep, wake))
        return source

    async def _wake_on(self, api: Api, kind: kinds.Kind, name: str, wake: asyncio.Event, namespace: str = "") -> None:
        seconds = self._settings.watch_seconds
        watch = Watch(
            api, kind, Versioned, lambda *_: wake.set(), namespace=namespace, query=named(name), seconds=seconds
        )
        await watch.list()
        self._background.append(watch.run)


async def _run_together(jobs: list[Callable[[], Coroutine[None, None, None]]]) -> None:
    """Like a TaskGroup, but the first failure is raised as itself, so that a UserError stays one."""
    tasks = [asyncio.create_task(job()) for job in jobs]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
