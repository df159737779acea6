"""`snapshot`."""

from typing import Annotated, Literal

from typer import Option

from webhooks.cli import options
from webhooks.cli.terminal import complain, emit
from webhooks.errors import UserError
from webhooks.kube import kinds
from webhooks.kube.objects import Node


def snapshot(
    output: Annotated[Literal["yaml", "json"], Option("--output", "-o", help="The format.")] = "yaml",
    pools: Annotated[bool, Option("--pools", help="Print today's nodes as `fit.nodePools` entries.")] = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Print the cluster's facts, for `check --cluster`."""
    from webhooks.cluster.live_facts import list_facts
    from webhooks.facts import shape_of
    from webhooks.facts.snapshot import to_list
    from webhooks.manifests.files import to_json, to_yaml
    from webhooks.sections.fit.survey import pools_of

    unread: set[kinds.Kind] = set()
    facts = options.with_cluster(kubeconfig, context, lambda api: list_facts(api, unread))
    if not pools:
        listed = to_list(facts)
        for kind in sorted(unread, key=lambda each: each.name):
            complain(f"you may not list {kind.resource}, so the snapshot lacks them; only fit reads them", "warning")
    elif entries := pools_of(shape_of(fact) for _, fact in facts if isinstance(fact, Node)):
        listed = {"fit": {"nodePools": entries}}
    else:
        raise UserError("no node belongs to a pool that needs declaring; Karpenter's and Fargate's need none")
    emit(to_json(listed) if output == "json" else to_yaml([listed]))
