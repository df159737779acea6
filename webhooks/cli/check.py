"""`check`."""

import gc
from typing import Annotated

import typer
from typer import Argument, Option

from webhooks.cli import options, policies, terminal
from webhooks.cli.reporting import Output, print_report
from webhooks.errors import UserError
from webhooks.facts import DEFAULT_INSTALL_NAMESPACE, Fact, Facts
from webhooks.kube.objects import UserInfo


def check(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Files, folders, or - for standard input.")],
    policy: options.RequiredPolicy,
    cluster: options.Snapshot = None,
    live: Annotated[bool, Option("--live", help="Read the facts from the cluster.")] = False,
    namespace: Annotated[
        str,
        Option(
            "--namespace", "-n", metavar="NAME", callback=options.valid_namespace, help="For objects that name none."
        ),
    ] = "default",
    as_user: Annotated[
        str | None, Option("--as", metavar="USER", help="Who creates the objects. [default: a Node's own kubelet]")
    ] = None,
    as_group: Annotated[list[str] | None, Option(metavar="GROUP", help="A group of that user. Repeatable.")] = None,
    output: Output = "text",
    strict: options.Strict = False,
    allow_empty: Annotated[
        bool, Option("--allow-empty", help="For hooks that pass any changed file: skip what is not a manifest.")
    ] = False,
    # Not the pod's own: `check` often runs in a CI pod, whose namespace must not become exempt.
    install_namespace: Annotated[
        str, Option(metavar="NAME", callback=options.valid_namespace, help="The server's namespace, which is exempt.")
    ] = DEFAULT_INSTALL_NAMESPACE,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Dry-run manifests, with the cluster's own verdict."""
    from webhooks.dryrun.check import check as check_paths

    if cluster and live:
        raise UserError("--cluster and --live both supply the facts; pass one")
    if as_group and not as_user:
        raise UserError("--as-group needs --as")
    loaded = policies.from_file(policy)
    # Parsed documents hold no cycles and live until the end, so collecting would only rescan them.
    gc.disable()
    facts = Facts(install_namespace, complete=bool(cluster or live))
    for fact in _cluster_facts(cluster, live, kubeconfig, context):
        facts.put(fact)
    user = UserInfo(as_user, [*(as_group or ()), "system:authenticated"]) if as_user else None
    report = check_paths(
        paths,
        loaded,
        facts,
        namespace=namespace,
        user=user,
        named_must_be_manifests=not allow_empty,
        progress=terminal.progress,
    )
    print_report(report, output, strict=strict)
    if not (report.results or report.errors or allow_empty):
        raise UserError("nothing was checked: there is no Pod, workload or Node in these paths")
    raise typer.Exit(report.exit_code(strict=strict))


def _cluster_facts(snapshot: str | None, live: bool, kubeconfig: str | None, context: str | None) -> list[Fact]:
    if live:
        from webhooks.cluster.live_facts import list_facts

        return [fact for _, fact in options.with_cluster(kubeconfig, context, list_facts)]
    from webhooks.facts.snapshot import read_snapshot

    return read_snapshot(snapshot) if snapshot else []
