"""The last policy that loaded, kept in the cluster so that a new replica can start after a bad edit."""

from webhooks.cluster.client import Api, ignoring
from webhooks.cluster.configurations import registrar
from webhooks.kube import kinds
from webhooks.kube.objects import Struct

NAME = "kube-admit-last-good-policy"
_KEY = "policy.yaml"


class _Kept(Struct, frozen=True):
    # As bytes, since a policy file need not be UTF-8.
    binary_data: dict[str, bytes] = {}


async def read(api: Api, namespace: str) -> bytes | None:
    with ignoring(403):
        kept = await api.get(kinds.CONFIG_MAP, _Kept, NAME, namespace)
        return kept.binary_data.get(_KEY) if kept else None
    return None


async def keep(api: Api, namespace: str, data: bytes) -> None:
    kept = await api.get(kinds.CONFIG_MAP, _Kept, NAME, namespace)
    if kept is None:
        await registrar.create_in(api, kinds.CONFIG_MAP, namespace, NAME, binaryData={_KEY: data})
    elif kept.binary_data.get(_KEY) != data:
        await api.patch(kinds.CONFIG_MAP, NAME, {"binaryData": {_KEY: data}}, namespace)
