"""`snapshot`."""

from typing import Annotated, Literal

from typer import Option

from webhooks.cli import options
from webhooks.cli.terminal import emit


def snapshot(
    output: Annotated[Literal["yaml", "json"], Option("--output", "-o", help="The format.")] = "yaml",
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Print the cluster's facts, for `check --cluster`."""
    from webhooks.cluster.live_facts import list_facts
    from webhooks.facts.snapshot import to_list
    from webhooks.manifests.files import to_json, to_yaml

    listed = to_list(options.with_cluster(kubeconfig, context, list_facts))
    emit(to_json(listed) if output == "json" else to_yaml([listed]))
