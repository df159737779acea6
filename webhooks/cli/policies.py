"""Getting the policy that a command works with."""

from typing import TYPE_CHECKING

from webhooks.cli.terminal import complain
from webhooks.policy import Policy
from webhooks.sections import load_policy

if TYPE_CHECKING:
    from webhooks.cluster.client import Api


def _with_cautions_shown(policy: Policy) -> Policy:
    for caution in policy.cautions():
        complain(str(caution), "warning")
    return policy


def from_file(file: str) -> Policy:
    return _with_cautions_shown(load_policy(file))


async def given_or_installed(api: "Api", file: str | None, namespace: str) -> Policy:
    from webhooks.cluster.inventory import installed_policy

    return from_file(file) if file else _with_cautions_shown(await installed_policy(api, namespace))
