"""Requests to the API server. The official client supplies configuration, credentials and transport.

Its generated models cost ten times the memory of narrow structs, so responses are decoded here.
"""

import contextlib
import logging
import os
from collections.abc import AsyncIterator, Iterator, Mapping
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, Generic, TypeVar

import aiohttp
import msgspec
from kubernetes.aio import config
from kubernetes.aio.client import ApiClient, Configuration

from webhooks.errors import UserError
from webhooks.kube.kinds import Kind
from webhooks.kube.objects import Name, Struct

T = TypeVar("T")
Query = Mapping[str, str]

# Larger pages only raise the peak of memory: 100 nodes are about 1 MiB of JSON.
_PAGE = "100"
_TIMEOUT_SECONDS = 15.0


class ApiError(UserError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Status(Struct, frozen=True):
    code: int = 0
    message: str = ""


class _ListMetadata(Struct, frozen=True):
    resource_version: str = ""
    continue_token: str = msgspec.field(default="", name="continue")


class Page(Struct, Generic[T], frozen=True):
    metadata: _ListMetadata
    items: list[T] | None = None


class _Resources(Struct, frozen=True):
    resources: list[Name]


class Api:
    def __init__(self, client: Any) -> None:
        self._client = client
        self.host: str = client.configuration.host
        self.namespace = "default"

    @contextlib.asynccontextmanager
    async def request(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        body: object = None,
        content_type: str = "application/json",
        seconds: float = _TIMEOUT_SECONDS,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Raises `ApiError`, whose status is 0 if the server could not be reached or stopped answering."""
        parameters = await self._client.param_serialize(
            method,
            path,
            query_params=list((query or {}).items()),
            header_params={"Accept": "application/json", "Content-Type": content_type},
            body=msgspec.to_builtins(body),
            auth_settings=["BearerToken"],
        )
        try:
            sent = await self._client.call_api(*parameters, _request_timeout=aiohttp.ClientTimeout(total=seconds))
            async with sent.response as response:
                if response.status >= 400:
                    raise _refusal(f"{method} {path}", response.status, await response.read())
                yield response
        except (aiohttp.ClientError, OSError) as error:
            why = f"no answer in {seconds:g} s" if isinstance(error, TimeoutError) else str(error)
            raise ApiError(0, f"cannot reach the API server at {self.host}: {why}") from None

    async def _call(self, method: str, path: str, target: type[T], **options: Any) -> T:
        async with self.request(method, path, **options) as response:
            body = await response.read()
        try:
            return msgspec.json.decode(body, type=target)
        except msgspec.DecodeError as error:
            raise ApiError(0, f"{self.host} did not answer {method} {path} as an API server would: {error}") from None

    async def read(self, path: str, target: type[T]) -> T:
        return await self._call("GET", path, target)

    async def serves(self, kind: Kind) -> bool:
        """Anyone may ask this, even of a kind that they may not list."""
        with ignoring(404):
            listed = await self.read(kind.path().rpartition("/")[0], _Resources)
            return any(each.name == kind.resource for each in listed.resources)
        return False

    async def get(
        self, kind: Kind, target: type[T], name: str, namespace: str = "", seconds: float = _TIMEOUT_SECONDS
    ) -> T | None:
        with ignoring(404):
            return await self._call("GET", kind.path(name, namespace), target, seconds=seconds)
        return None

    async def pages(
        self, kind: Kind, target: type[T], namespace: str = "", query: Query | None = None
    ) -> AsyncIterator[Page[T]]:
        query = {**(query or {}), "limit": _PAGE}
        while True:
            page = await self._call("GET", kind.path("", namespace), Page[target], query=query)  # type: ignore[valid-type]
            yield page
            if not page.metadata.continue_token:
                return
            query["continue"] = page.metadata.continue_token

    async def each(
        self, kind: Kind, target: type[T], query: Query | None = None, namespace: str = ""
    ) -> AsyncIterator[T]:
        async for page in self.pages(kind, target, namespace, query):
            for item in page.items or ():
                yield item

    async def create(self, kind: Kind, namespace: str = "", **fields: object) -> msgspec.Raw:
        return await self._call("POST", kind.path("", namespace), msgspec.Raw, body=kind.manifest(**fields))

    async def dry_run(self, path: str, manifest: object) -> list[str]:
        """Send a create through admission without storing it. Returns the warnings."""
        async with self.request("POST", path, {"dryRun": "All"}, manifest) as response:
            return response.headers.getall("Warning", [])

    async def apply(self, kind: Kind, name: str, manifest: object) -> None:
        """Unlike a POST, this creates under an RBAC rule that is limited to the one name."""
        query = {"fieldManager": "kube-admit", "force": "true"}
        await self._call(
            "PATCH",
            kind.path(name),
            msgspec.Raw,
            query=query,
            body=manifest,
            content_type="application/apply-patch+yaml",
        )

    async def patch(self, kind: Kind, name: str, changes: object, namespace: str = "") -> None:
        """A merge patch. With a resourceVersion in it, it is a compare-and-swap that fails with 409."""
        path, query = kind.path(name, namespace), {"fieldManager": "kube-admit"}
        await self._call(
            "PATCH", path, msgspec.Raw, query=query, body=changes, content_type="application/merge-patch+json"
        )

    async def delete(self, kind: Kind, name: str, namespace: str = "") -> None:
        with ignoring(404):
            await self._call("DELETE", kind.path(name, namespace), msgspec.Raw)

    async def now(self) -> datetime:
        """The clock that stamps creationTimestamp, to the second."""
        async with self.request("GET", "/version") as response:
            return parsedate_to_datetime(response.headers["Date"])


def _refusal(what: str, status: int, body: bytes) -> ApiError:
    try:
        message = msgspec.json.decode(body, type=Status).message
    except msgspec.DecodeError:
        message = body[:200].decode(errors="replace")
    advice = {401: "the API server does not accept these credentials", 403: "missing permission"}
    return ApiError(status, f"{advice.get(status, f'{what} failed with {status}')}: {message}")


@contextlib.contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


async def _load_kubeconfig(configuration: Any, files: str, context: str | None) -> None:
    loader = await config.load_kube_config(files, context, configuration, persist_config=False)

    async def refresh(_: object) -> None:
        await loader.load_from_exec_plugin()
        configuration.api_key["BearerToken"] = loader.token

    # The client renews an in-cluster token by itself, but not one from an exec plugin.
    if hasattr(loader, "exec_plugin_expiry"):
        configuration.refresh_api_key_hook = refresh


async def _client(kubeconfig: str | None, context: str | None) -> Any:
    files = kubeconfig or os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
    has_file = any(map(os.path.exists, files.split(os.pathsep)))
    if not has_file and (kubeconfig or context or "KUBERNETES_SERVICE_HOST" not in os.environ):
        raise UserError(f"no cluster to talk to: {files} does not exist. Pass --kubeconfig")
    configuration = Configuration()
    try:
        if has_file:
            await _load_kubeconfig(configuration, files, context)
        else:
            config.load_incluster_config(configuration)
        return ApiClient(configuration)
    # A malformed kubeconfig surfaces as whatever the loader trips over. Later lines may quote a credential.
    except Exception as error:
        first_line = str(error).partition("\n")[0]
        raise UserError(f"cannot use {files if has_file else 'the service account'}: {first_line}") from None


@contextlib.asynccontextmanager
async def connect(kubeconfig: str | None, context: str | None) -> AsyncIterator[Api]:
    logging.getLogger("kubernetes").setLevel(logging.ERROR)
    async with await _client(kubeconfig, context) as client:
        yield Api(client)
