"""`audit`."""

import typer

from webhooks.cli import inputs, options
from webhooks.cli.reporting import Output, print_report
from webhooks.dryrun.results import Report


def audit(
    policy: options.OptionalPolicy = None,
    output: Output = "text",
    strict: options.Strict = False,
    install_namespace: options.InstallNamespace = "",
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Judge the workloads, pods and nodes already in the cluster. Read-only."""
    from rich.console import Console

    from webhooks.cluster import inventory
    from webhooks.cluster.client import Api
    from webhooks.cluster.live_facts import list_facts
    from webhooks.dryrun.audit import Audit
    from webhooks.facts import Facts
    from webhooks.kube.objects import Node

    async def examine(api: Api) -> Report:
        facts = Facts(install_namespace)
        loaded = await inputs.given_or_installed(api, policy, install_namespace)
        found = Audit(loaded, facts)
        for _, fact in await list_facts(api):
            facts.put(fact)
            if isinstance(fact, Node):
                found.add_node(fact)
        async for item in inventory.workloads(api, loaded):
            if isinstance(item, inventory.Unlisted):
                found.add_unlisted(item.kind, item.why)
            else:
                found.add_workload(*item)
        async for pod in inventory.unfinished_pods(api):
            found.add_pod(pod)
        return found.report()

    with Console(stderr=True).status("Reading the cluster"):
        report = options.with_cluster(kubeconfig, context, examine)
    print_report(report, output, strict=strict)
    raise typer.Exit(report.exit_code(strict=strict))
