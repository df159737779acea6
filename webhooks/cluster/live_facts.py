"""Facts from a running cluster."""

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Iterable

import msgspec

from webhooks.cluster.client import Api, ApiError, ignoring
from webhooks.cluster.watch import Watch
from webhooks.facts import FACT_TYPES, Fact, Facts
from webhooks.kube import kinds
from webhooks.kube.names import is_name
from webhooks.kube.objects import Name, Node, Struct, UserInfo

# Well inside the five seconds that the API server waits for us.
_READ_SECONDS = 1.5


class _SelfStatus(Struct, frozen=True):
    user_info: UserInfo


class _SelfSubjectReview(Struct, frozen=True):
    status: _SelfStatus


async def who_am_i(api: Api) -> UserInfo:
    return msgspec.json.decode(await api.create(kinds.SELF_SUBJECT_REVIEW), type=_SelfSubjectReview).status.user_info


async def list_facts(api: Api) -> list[tuple[kinds.Kind, Fact]]:
    return [(kind, fact) for kind, target in FACT_TYPES.items() async for fact in api.each(kind, target)]


async def readable(api: Api, facts: Facts, namespaces: Callable[[], set[str]]) -> AsyncIterator[Fact]:
    """What this user may read. A kind that they may not list is added to `facts.unread`."""
    names: list[str] | None = None
    for kind, target in FACT_TYPES.items():
        with ignoring(403):
            async for fact in api.each(kind, target):
                yield fact
            continue
        facts.unread.add(kind)
        if kind not in (kinds.NAMESPACE, kinds.LIMIT_RANGE):
            continue
        # Rights in one namespace reach that namespace's own object, and its LimitRanges.
        names = sorted(filter(is_name, namespaces())) if names is None else names
        refused = set(names)
        for name in names:
            with ignoring(403):
                if kind is kinds.LIMIT_RANGE:
                    async for fact in api.each(kind, target, namespace=name):
                        yield fact
                elif found := await api.get(kind, target, name):
                    yield found
                refused.remove(name)
        if names and not refused and kind is kinds.LIMIT_RANGE:
            facts.unread.remove(kind)


class LiveFacts:
    """Keeps `facts` current. Every kind is watched whatever the policy says, so that a reload needs no wait."""

    def __init__(self, api: Api, facts: Facts, on_node: Callable[[str, Node | None], None], watch_seconds: int) -> None:
        self._api, self._facts, self._on_node = api, facts, on_node
        self.watches = [
            Watch(api, kind, target, functools.partial(self._changed, kind), seconds=watch_seconds)
            for kind, target in FACT_TYPES.items()
        ]

    def _changed(self, kind: kinds.Kind, name: Name, fact: Fact | None) -> None:
        if fact is None:
            self._facts.remove(kind, name)
        else:
            self._facts.put(fact)
        if kind is kinds.NODE:
            self._on_node(name.name, fact if isinstance(fact, Node) else None)

    async def load(self) -> None:
        self._facts.server_user = (await who_am_i(self._api)).username
        for watch in self.watches:
            await watch.list()

    async def read(self, missing: Iterable[tuple[kinds.Kind, str]]) -> list[Fact]:
        """Objects that a watch may not have delivered yet."""
        found = await asyncio.gather(*(self._read(kind, name) for kind, name in missing if is_name(name)))
        return [fact for fact in found if fact]

    async def _read(self, kind: kinds.Kind, name: str) -> Fact | None:
        try:
            return await self._api.get(kind, FACT_TYPES[kind], name, seconds=_READ_SECONDS)
        except ApiError:
            # The namespace surely exists, and guessing at its labels could let a pod past its rules.
            if kind is kinds.NAMESPACE:
                raise
            return None
