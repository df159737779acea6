"""Our own client logic against scripted answers. What a real API server does is tested in tests/live."""

import contextlib
import json

import pytest
from aiohttp import web

from webhooks.cluster.client import connect


@pytest.fixture
async def scripted(aiohttp_raw_server, tmp_path):
    """Takes the answers to give in turn, and returns a client with the list of requests that it has made."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(*answers):
            pending, requests = list(answers), []

            async def handle(request):
                requests.append(request.rel_url)
                answer = pending.pop(0) if pending else web.Response(status=503)
                if isinstance(answer, list):
                    return web.Response(text="".join(f"{json.dumps(event)}\n" for event in answer))
                return web.json_response(answer) if isinstance(answer, dict) else answer

            server = await aiohttp_raw_server(handle)
            config = {
                "current-context": "scripted",
                "contexts": [{"name": "scripted", "context": {"cluster": "a", "user": "a"}}],
                "clusters": [{"name": "a", "cluster": {"server": f"http://127.0.0.1:{server.port}"}}],
                "users": [{"name": "a", "user": {"token": "secret"}}],
            }
            (tmp_path / "kubeconfig").write_text(json.dumps(config))
            return await stack.enter_async_context(connect(str(tmp_path / "kubeconfig"), None)), requests

        yield start
