"""Webhooks that decide nothing, on the same HTTP stack as ours: the floor under any figure of ours.

`/read` only reads the body. `/validate` allows, and `/mutate` also returns the patch given as an argument.
"""

import asyncio
import socket
import sys
from pathlib import Path

import msgspec
import uvloop
from aiohttp import web

from benchmarks.reviews import on_core
from benchmarks.setting import Setting
from certs import folder
from certs.tls import SwappableContext
from devcluster.processes import Process, free_port


class _Request(msgspec.Struct):
    uid: str


class _Review(msgspec.Struct):
    request: _Request


async def _serve(port: str, cert_dir: str, patch: str) -> None:
    decode = msgspec.json.Decoder(_Review).decode

    async def handle(request: web.BaseRequest) -> web.Response:
        body = await request.read()
        if request.path == "/read":
            return web.Response()
        response = {"uid": decode(body).request.uid, "allowed": True}
        if request.path == "/mutate":
            response |= {"patchType": "JSONPatch", "patch": patch}
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        return web.Response(body=msgspec.json.encode(review), content_type="application/json")

    tls = SwappableContext()
    tls.use(folder.read_leaf(Path(cert_dir)))
    loop = asyncio.get_running_loop()
    server = await loop.create_server(web.Server(handle, access_log=None), "127.0.0.1", int(port), ssl=tls.listening)
    await server.serve_forever()


def listens(port: int) -> bool:
    socket.create_connection(("127.0.0.1", port)).close()
    return True


def start(setting: Setting, patch: str = "", *, pinned: bool) -> tuple[Process, str]:
    port = free_port()
    command = [sys.executable, "-m", __name__, str(port), str(setting.cert_dir), patch]
    process = Process([*(on_core(0) if pinned else []), *command], setting.home / "idle.log")
    process.wait_until(lambda: listens(port), "it listened")
    return process, f"https://127.0.0.1:{port}"


if __name__ == "__main__":
    uvloop.run(_serve(*sys.argv[1:]))
