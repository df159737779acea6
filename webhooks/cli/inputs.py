"""Getting the policy, the facts and the user that a command works with."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from webhooks.cli import options
from webhooks.cli.terminal import complain
from webhooks.errors import UserError
from webhooks.facts import Facts
from webhooks.facts.snapshot import read_snapshot
from webhooks.kube.objects import UserInfo
from webhooks.policy import Policy
from webhooks.sections import load_policy

if TYPE_CHECKING:
    from webhooks.cluster.client import Api


def _with_cautions_shown(policy: Policy) -> Policy:
    for caution in policy.cautions():
        complain(str(caution), "warning")
    return policy


def policy_in(file: str) -> Policy:
    return _with_cautions_shown(load_policy(file))


async def given_or_installed(api: "Api", file: str | None, namespace: str) -> Policy:
    from webhooks.cluster.inventory import installed_policy

    return policy_in(file) if file else _with_cautions_shown(await installed_policy(api, namespace))


def user(name: str | None, groups: list[str] | None) -> UserInfo | None:
    if groups and not name:
        raise UserError("--as-group needs --as")
    return UserInfo(name, [*(groups or ()), "system:authenticated"]) if name else None


@dataclass(frozen=True)
class Cluster:
    """Where a dry run takes its facts from: a snapshot, a live cluster, or nowhere."""

    snapshot: str | None
    live: bool
    install_namespace: str
    kubeconfig: str | None
    context: str | None

    def __post_init__(self) -> None:
        if self.snapshot and self.live:
            raise UserError("--cluster and --live both supply the facts; pass one")

    def facts(self) -> Facts:
        if self.live:
            return options.with_cluster(self.kubeconfig, self.context, self.live_facts)
        facts = Facts(self.install_namespace, complete=bool(self.snapshot))
        for fact in read_snapshot(self.snapshot) if self.snapshot else []:
            facts.put(fact)
        return facts

    async def live_facts(self, api: "Api") -> Facts:
        from webhooks.cluster.live_facts import list_facts

        facts = Facts(self.install_namespace)
        for _, fact in await list_facts(api):
            facts.put(fact)
        return facts

    def policy_and_facts(self, file: str | None) -> tuple[Policy, Facts]:
        if file:
            return policy_in(file), self.facts()
        if not self.live:
            raise UserError("no policy: pass --policy, or --live to use the installed one")

        async def read(api: "Api") -> tuple[Policy, Facts]:
            return await given_or_installed(api, None, self.install_namespace), await self.live_facts(api)

        return options.with_cluster(self.kubeconfig, self.context, read)
