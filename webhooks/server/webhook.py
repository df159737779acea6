"""`POST /mutate` and `/validate`: HTTP around the engine."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Awaitable, Callable, Iterable

from aiohttp import web

from webhooks.facts import Fact, Facts
from webhooks.kube.kinds import POD, Kind
from webhooks.kube.objects import UserInfo
from webhooks.kube.quantity import QuantityError
from webhooks.messages import logs
from webhooks.review.decision import Decision
from webhooks.review.finding import Reason
from webhooks.review.request import Phase
from webhooks.server import answers, bindings, forked, wire
from webhooks.server.answers import GUARD, PHASES, Answer
from webhooks.server.metrics import Metrics
from webhooks.server.owner_events import OwnerEvents
from webhooks.server.policy_file import PolicyFile

# The API server takes objects of 3 MiB. Go may write one byte as six, and an UPDATE holds two objects.
MAX_BODY_BYTES = 40 * 2**20
# Ordinary reviews are under 50 KiB. Only two larger than this are in memory at a time.
_LARGE_BODY_BYTES = 256 * 2**10
# One larger than this could take tens of milliseconds, so it is judged in a process of its own.
_INLINE_BYTES = 64 * 2**10
# The API server gives up after five.
UPLOAD_SECONDS, JUDGING_SECONDS = 5.0, 4.0
# Long enough for a watch to deliver a node that was created just before the pod.
_WATCH_LAG_SECONDS = 0.05

_NEW_POD = POD.name, Phase.VALIDATE, "CREATE", ""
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
        # Apart from those, so that the largest objects cannot keep the merely large waiting.
        self._middling_bodies = asyncio.Semaphore(2)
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
        if route not in PHASES:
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
        answer = await self._judge(body, route, started, self._facts)
        if self._read_live and (answer.decision.missing or answer.decision.violations):
            answer = await self._reconsider(
                answer, functools.partial(self._judge, body, route, started), self._read_live
            )
        if route != GUARD:
            self._record(answer, PHASES[route], time.perf_counter() - started)
        return answer.reply

    async def _judge(self, body: bytes, route: str, started: float, facts: Facts) -> Answer:
        policy = self._policy.policy
        if len(body) <= _INLINE_BYTES and (usual := wire.new_pod(body, PHASES[route])):
            return answers.to_request(*usual, route, policy, facts)
        envelope = wire.envelope_of(body)
        if binding := wire.binding_in(envelope):
            user = envelope.user_info or UserInfo()
            request = await bindings.as_update(binding, envelope.namespace or "", user, facts, self._read_pod)
            if request is None:
                return answers.unjudged(envelope, Decision())
            return answers.to_request(envelope, request, route, policy, facts)
        if len(body) <= _INLINE_BYTES:
            return answers.to_envelope(envelope, route, policy, facts)
        turn = self._middling_bodies if len(body) <= _LARGE_BODY_BYTES else contextlib.nullcontext()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(started + JUDGING_SECONDS - time.perf_counter()), turn:
                answer = await forked.run(lambda: answers.to_envelope(envelope, route, policy, facts).slimmed())
                return answer.with_our_kinds()
        return answers.out_of_time(envelope, len(body), policy, facts)

    async def _reconsider(
        self, answer: Answer, judge: Callable[[Facts], Awaitable[Answer]], read_live: ReadLive
    ) -> Answer:
        """A cache may be a moment behind, so ask the API server for whatever was looked for and not found."""
        facts = self._facts
        if any(finding.reason.startswith(Reason.DOES_NOT_FIT) for finding in answer.decision.violations):
            before = facts.node_changes
            await asyncio.sleep(_WATCH_LAG_SECONDS)
            if facts.node_changes != before:
                answer = await judge(facts)
        asked: set[tuple[Kind, str]] = set()
        found: list[Fact] = []
        # A namespace's labels may select a rule whose class is new too.
        while unasked := set(answer.decision.missing) - asked:
            asked |= unasked
            if news := await read_live(unasked):
                found += news
                answer = await judge(facts.overlaid(found))
        return answer

    def _record(self, answer: Answer, phase: Phase, seconds: float) -> None:
        envelope, decision = answer.envelope, answer.decision
        namespace, outcome = envelope.namespace or "", _outcome(decision)
        self._metrics.count(phase, answer.kind, namespace, outcome, decision, seconds)
        if decision.warnings and self.owner_events:
            what = answer.kind, phase, envelope.operation, envelope.sub_resource or ""
            if what == _NEW_POD and not envelope.dry_run:
                self.owner_events.offer(namespace, answer.metadata.controller, decision)
        level = logs.Level.DEBUG if outcome == "allowed" else logs.Level.INFO
        if logs.is_shown(level):
            findings = (*decision.excepted, *decision.warnings, *decision.violations)
            logs.write_soon(
                level,
                outcome,
                uid=envelope.uid,
                phase=phase,
                operation=envelope.operation,
                kind=answer.kind,
                namespace=envelope.namespace,
                name=envelope.name or answer.metadata.generate_name,
                user=envelope.user_info and envelope.user_info.username,
                dryRun=bool(envelope.dry_run),
                applied=decision.applied,
                findings={each.rule: each.reason for each in findings},
            )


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
