"""What an audit reads, and the policy that is installed."""

from collections.abc import AsyncIterator

from webhooks.cluster.client import Api
from webhooks.errors import UserError
from webhooks.kube import kinds
from webhooks.kube.objects import Pod, Struct
from webhooks.policy import Policy
from webhooks.sections import parse_policy

POLICY_CONFIG_MAP = "kube-admit-policy"


class _ConfigMap(Struct, frozen=True):
    data: dict[str, str] = {}


async def installed_policy(api: Api, namespace: str) -> Policy:
    name = f"ConfigMap {namespace}/{POLICY_CONFIG_MAP}"
    found = await api.get(kinds.CONFIG_MAP, _ConfigMap, POLICY_CONFIG_MAP, namespace)
    if found is None or "policy.yaml" not in found.data:
        raise UserError(f"no policy: there is no {name} with a policy.yaml. Pass --policy, or --install-namespace")
    return parse_policy(name, found.data["policy.yaml"].encode())


def unfinished_pods(api: Api) -> AsyncIterator[Pod]:
    return api.each(kinds.POD, Pod, {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"})
