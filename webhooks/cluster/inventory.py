"""What an audit reads, and the policy that is installed."""

from collections.abc import AsyncIterator
from typing import Any

from webhooks.cluster.client import Api, ApiError
from webhooks.errors import UserError
from webhooks.kube import kinds
from webhooks.kube.custom_kinds import CustomKind
from webhooks.kube.objects import Pod, Struct
from webhooks.kube.workloads import Workload
from webhooks.policy import Policy
from webhooks.review.subjects import CustomWorkload
from webhooks.review.templates import read_custom
from webhooks.sections import parse_policy

POLICY_CONFIG_MAP = "kube-admit-policy"


class Unlisted(Struct, frozen=True):
    kind: kinds.Kind
    why: str


Item = tuple[kinds.Kind, Workload | CustomWorkload] | Unlisted


class _ConfigMap(Struct, frozen=True):
    data: dict[str, str] = {}


async def installed_policy(api: Api, namespace: str) -> Policy:
    name = f"ConfigMap {namespace}/{POLICY_CONFIG_MAP}"
    found = await api.get(kinds.CONFIG_MAP, _ConfigMap, POLICY_CONFIG_MAP, namespace)
    if found is None or "policy.yaml" not in found.data:
        raise UserError(f"no policy: there is no {name} with a policy.yaml. Pass --policy, or --install-namespace")
    return parse_policy(name, found.data["policy.yaml"].encode())


class _Version(Struct, frozen=True):
    group_version: str


class _Group(Struct, frozen=True):
    name: str
    versions: list[_Version]


class _Groups(Struct, frozen=True):
    groups: list[_Group]


def _unlisted(kind: kinds.Kind, error: ApiError) -> Unlisted:
    if error.status not in (403, 503):
        raise error
    return Unlisted(kind, "you are not allowed to list it" if error.status == 403 else "its API is unavailable")


async def _custom(api: Api, custom: CustomKind, versions: list[_Version], namespace: str) -> AsyncIterator[Item]:
    """From the first version that serves it. A group's versions come in order of preference."""
    for version in versions:
        kind = kinds.Kind(custom.kind, version.group_version, custom.resource)
        try:
            async for value in api.each(kind, dict[str, Any], namespace=namespace):
                yield kind, read_custom(value, custom)
            return
        except ApiError as error:
            # The API server refuses before it looks whether the kind exists.
            if error.status != 404 and (error.status != 403 or await api.serves(kind)):
                yield _unlisted(kind, error)
                return


async def workloads(api: Api, policy: Policy, namespace: str = "") -> AsyncIterator[Item]:
    for kind in kinds.WORKLOADS:
        try:
            async for workload in api.each(kind, Workload, namespace=namespace):
                yield kind, workload
        except ApiError as error:
            yield _unlisted(kind, error)
    served = {group.name: group.versions for group in (await api.read("/apis", _Groups)).groups}
    for custom in policy.custom_kinds.values():
        if custom.is_namespaced or not namespace:
            async for item in _custom(api, custom, served.get(custom.group, []), namespace):
                yield item


def unfinished_pods(api: Api, namespace: str = "") -> AsyncIterator[Pod]:
    return api.each(kinds.POD, Pod, {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}, namespace)
