"""Watches of single objects, such as our Secret. Each is opened once, however many parts follow it."""

import asyncio
import functools
from collections.abc import Callable
from typing import Any

from webhooks.cluster.client import Api, ignoring
from webhooks.cluster.configurations.registrar import CONFIGURATIONS, Configuration
from webhooks.cluster.watch import Watch, named
from webhooks.kube.kinds import NAMESPACE, Kind
from webhooks.kube.objects import Name, Versioned
from webhooks.server.parts import Part

# It is given the object, or None once that is deleted.
Follower = Callable[[Any], None]


def _tell(followers: list[Follower], _: Name, value: object) -> None:
    for follower in followers:
        follower(value)


class NamedWatches(Part):
    def __init__(self, api: Api, seconds: int) -> None:
        self._api, self._seconds = api, seconds
        self._followers: dict[tuple[Kind, str, str], list[Follower]] = {}
        self._watches: list[Watch[Any]] = []

    def follow(self, follower: Follower, kind: Kind, name: str, namespace: str = "") -> None:
        """Must come before `start`."""
        self._followers.setdefault((kind, name, namespace), []).append(follower)

    def wake(self, event: asyncio.Event, kind: Kind, name: str, namespace: str = "") -> None:
        self.follow(lambda _: event.set(), kind, name, namespace)

    async def start(self) -> None:
        for (kind, name, namespace), followers in self._followers.items():
            target = Configuration if kind in CONFIGURATIONS else Versioned
            changed = functools.partial(_tell, followers)
            watch = Watch(
                self._api, kind, target, changed, namespace=namespace, query=named(name), seconds=self._seconds
            )
            # A server that takes its facts from a snapshot need not have the right to list namespaces.
            with ignoring(403, when=kind is NAMESPACE):
                await watch.list()
                self._watches.append(watch)

    async def run(self) -> None:
        await asyncio.gather(*(watch.run() for watch in self._watches))
