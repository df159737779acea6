import asyncio

import pytest
from aiohttp import web

from webhooks.cluster.client import ApiError
from webhooks.cluster.retry import Backoff
from webhooks.cluster.watch import Watch
from webhooks.kube import kinds
from webhooks.kube.objects import Node


def item(name, version="1"):
    return {"metadata": {"name": name, "resourceVersion": version}}


def page(*names, version="1", more=""):
    return {"metadata": {"resourceVersion": version, "continue": more}, "items": [item(name) for name in names]}


async def test_a_list_follows_its_pages(scripted):
    api, requests = await scripted(page("a", more="next"), page("b"))
    assert [each.metadata.name async for each in api.each(kinds.NODE, Node)] == ["a", "b"]
    assert [each.query.get("continue") for each in requests] == [None, "next"]


@pytest.mark.parametrize(
    ("status", "body", "words"),
    [
        (403, '{"message": "no nodes for you"}', "missing permission: no nodes for you"),
        (401, "{}", "does not accept these credentials"),
        (502, "<html>gateway</html>", "failed with 502: <html>gateway"),
        (200, "<html>a portal</html>", "did not answer GET /api/v1/nodes/a as an API server would"),
    ],
)
async def test_a_refusal_names_its_cause(scripted, status, body, words):
    api, _ = await scripted(web.Response(status=status, text=body))
    with pytest.raises(ApiError, match=words):
        await api.get(kinds.NODE, Node, "a")


async def test_a_watch_applies_events_and_lists_again_once_its_version_has_expired(scripted):
    events = [
        {"type": "ADDED", "object": item("c", "2")},
        {"type": "DELETED", "object": item("a", "3")},
        {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "4"}}},
    ]
    expired = [{"type": "ERROR", "object": {"code": 410, "message": "too old"}}]
    api, requests = await scripted(page("a", "b"), events, expired, page("c", version="9"))
    seen = asyncio.Queue()
    watch = Watch(api, kinds.NODE, Node, lambda name, value: seen.put_nowait((name.name, value is not None)))
    running = asyncio.create_task(watch.run())
    changes = [await seen.get() for _ in range(6)]
    running.cancel()
    assert changes == [("a", True), ("b", True), ("c", True), ("a", False), ("c", True), ("b", False)]
    assert [each.query.get("resourceVersion") for each in requests[:4]] == [None, "1", "4", None]


def test_a_backoff_doubles_up_to_its_limit_and_starts_again():
    backoff = Backoff(most=4)
    for most in (0.5, 1, 2, 4, 4):
        assert most / 2 <= backoff.next() <= most
    backoff.reset()
    assert backoff.next() <= 0.5
