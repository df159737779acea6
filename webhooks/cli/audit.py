"""`audit`."""

import typer

from webhooks.cli import options, policies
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
    from webhooks.kube import kinds
    from webhooks.kube.objects import Node
    from webhooks.kube.workloads import Workload

    async def examine(api: Api) -> Report:
        facts = Facts(install_namespace)
        found = Audit(await policies.given_or_installed(api, policy, install_namespace), facts)
        for _, fact in await list_facts(api):
            facts.put(fact)
            if isinstance(fact, Node):
                found.add_node(fact)
        for kind in kinds.WORKLOADS:
            async for workload in api.each(kind, Workload):
                found.add_workload(kind, workload)
        async for pod in inventory.unfinished_pods(api):
            found.add_pod(pod)
        return found.report()

    with Console(stderr=True).status("Reading the cluster"):
        report = options.with_cluster(kubeconfig, context, examine)
    print_report(report, output, strict=strict)
    raise typer.Exit(report.exit_code(strict=strict))
