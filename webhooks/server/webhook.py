"""`POST /mutate` and `/validate`: HTTP around the engine."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable

from aiohttp import web

from webhooks import engine
from webhooks.facts import Fact, Facts
from webhooks.kube.kinds import POD, Kind
from webhooks.kube.objects import UserInfo
from webhooks.kube.quantity import QuantityError
from webhooks.messages import logs
from webhooks.review.decision import Decision
from webhooks.review.finding import Reason
from webhooks.review.request import Phase, Request
from webhooks.server import bindings, wire
from webhooks.server.metrics import Metrics
from webhooks.server.owner_events import OwnerEvents
from webhooks.server.policy_file import PolicyFile

# The API server takes objects of 3 MiB. Go may write one byte as six, and an UPDATE holds two objects.
MAX_BODY_BYTES = 40 * 2**20
# Ordinary reviews are under 50 KiB. Only two larger than this are in memory at a time.
_LARGE_BODY_BYTES = 256 * 2**10
# The API server gives up after five.
UPLOAD_SECONDS = 5.0
# Long enough for a watch to deliver a node that was created just before the pod.
_WATCH_LAG_SECONDS = 0.05

_PHASES = {f"/{phase}": phase for phase in Phase}
# A guard's call comes beside the ordinary one. It gets the same verdict, but is not warned, counted or logged twice.
_GUARD = "/guard"
_PHASES[_GUARD] = Phase.VALIDATE
_JSON = {"Content-Type": "application/json"}

ReadLive = Callable[[Iterable[tuple[Kind, str]]], Awaitable[list[Fact]]]


class _Refused(Exception):
    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        self.status = status


class Webhook:
    def __init__(
        self,
        policy: PolicyFile,
        facts: Facts,
        metrics: Metrics,
        read_live: ReadLive | None,
        read_pod: bindings.ReadPod | None = None,
    ) -> None:
        self._policy, self._facts, self._metrics, self._read_live = policy, facts, metrics, read_live
        self._read_pod = read_pod
        self._large_bodies = asyncio.Semaphore(2)
        self.keeps_connections = True
        self.owner_events: OwnerEvents | None = None

    async def handle(self, request: web.BaseRequest) -> web.Response:
        try:
            response = web.Response(body=await self._receive(request), headers=_JSON)
        except _Refused as refusal:
            response = self._failure(refusal.status, str(refusal))
        except (wire.BadReview, QuantityError) as error:
            response = self._failure(400, str(error))
        # Never a denial: with a 500 the registered failure policy decides.
        except Exception as error:
            response = self._failure(500, "kube-admit could not decide; its log says why", error=logs.cause(error))
        if not self.keeps_connections:
            response.force_close()
        return response

    def _failure(self, status: int, why: str, **fields: object) -> web.Response:
        self._metrics.failures.labels(status).inc()
        logs.write(logs.Level.ERROR if status == 500 else logs.Level.WARNING, "request failed", status=status, **fields)
        response = web.Response(status=status, text=f"{why}\n", headers={"Allow": "POST"} if status == 405 else None)
        if status in (408, 413):
            response.force_close()
        return response

    async def _receive(self, request: web.BaseRequest) -> bytes:
        started = time.perf_counter()
        route = request.path
        if route not in _PHASES:
            raise _Refused(404, "the routes are /mutate, /validate and /guard")
        if request.method != "POST":
            raise _Refused(405, "send an AdmissionReview by POST")
        if request.content.is_eof():
            return await self._answer(request.content.read_nowait(), route, started)
        size = request.content_length
        if size is not None and size <= _LARGE_BODY_BYTES:
            return await self._answer(await _upload(request), route, started)
        _check_size(size or 0)
        async with self._large_bodies:
            return await self._answer(await _upload(request), route, started)

    async def _answer(self, body: bytes, route: str, started: float) -> bytes:
        phase = _PHASES[route]
        envelope, request = wire.decode(body, phase, self._policy.policy)
        binding = wire.binding_in(envelope) if request is None else None
        if binding:
            user = envelope.user_info or UserInfo()
            request = await bindings.as_update(binding, envelope.namespace or "", user, self._facts, self._read_pod)
        if request is None:
            decision = Decision() if binding else wire.not_judged(envelope)
        else:
            decision = engine.review(request, self._policy.policy, self._facts)
            if self._read_live and (decision.missing or decision.violations):
                decision = await self._reconsider(request, decision, self._read_live)
            if route == _GUARD:
                return wire.encode(envelope.uid, None, Decision(decision.violations, fix=decision.fix))
            is_real_pod = request.kind is POD and phase is Phase.VALIDATE and not envelope.dry_run
            if decision.warnings and is_real_pod and self.owner_events and not request.old_object:
                self.owner_events.offer(request, decision)
        reply = wire.encode(envelope.uid, request, decision)
        kind, outcome = request.kind.name if request else "other", _outcome(decision)
        self._metrics.count(phase, kind, envelope.namespace or "", outcome, decision, time.perf_counter() - started)
        logs.write(
            logs.Level.DEBUG if outcome == "allowed" else logs.Level.INFO,
            outcome,
            uid=envelope.uid,
            phase=phase,
            operation=envelope.operation,
            kind=kind,
            namespace=envelope.namespace,
            name=envelope.name or (request and request.object.metadata.generate_name),
            user=request and request.user.username,
            dryRun=bool(envelope.dry_run),
            applied=decision.applied,
            findings={
                each.rule: each.reason for each in (*decision.excepted, *decision.warnings, *decision.violations)
            },
        )
        return reply

    async def _reconsider(self, request: Request, decision: Decision, read_live: ReadLive) -> Decision:
        """A cache may be a moment behind, so ask the API server for whatever was looked for and not found."""
        policy, facts = self._policy.policy, self._facts
        if any(finding.reason.startswith(Reason.DOES_NOT_FIT) for finding in decision.violations):
            before = facts.node_changes
            await asyncio.sleep(_WATCH_LAG_SECONDS)
            if facts.node_changes != before:
                decision = engine.review(request, policy, facts)
        asked: set[tuple[Kind, str]] = set()
        found: list[Fact] = []
        # A namespace's labels may select a rule whose class is new too.
        while unasked := set(decision.missing) - asked:
            asked |= unasked
            if news := await read_live(unasked):
                found += news
                decision = engine.review(request, policy, facts.overlaid(found))
        return decision


def _outcome(decision: Decision) -> str:
    if decision.violations:
        return "denied"
    return "patched" if decision.patch else "warned" if decision.warnings or decision.excepted else "allowed"


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise _Refused(413, f"a review may be at most {MAX_BODY_BYTES >> 20} MiB")


async def _upload(request: web.BaseRequest) -> bytes:
    chunks, size = [], 0
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            while chunk := await request.content.readany():
                chunks.append(chunk)
                _check_size(size := size + len(chunk))
    except TimeoutError:
        raise _Refused(408, f"the body did not arrive within {UPLOAD_SECONDS:g} s") from None
    except (ConnectionError, web.RequestPayloadError):
        raise _Refused(400, "the body was cut short") from None
    return b"".join(chunks)
