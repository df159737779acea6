"""`explain`."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from webhooks.cli import inputs, options, terminal
from webhooks.errors import UserError
from webhooks.facts import DEFAULT_INSTALL_NAMESPACE
from webhooks.manifests.files import to_json

if TYPE_CHECKING:
    from webhooks.cluster.client import Api
    from webhooks.dryrun.explain import Explanation


def explain(
    target: Annotated[str | None, Argument(metavar="[KIND/NAME]", help="An object in the cluster.")] = None,
    file: Annotated[
        str | None, Option("--filename", "-f", metavar="FILE", help="Manifests instead, or - for standard input.")
    ] = None,
    policy: options.OptionalPolicy = None,
    cluster: options.Snapshot = None,
    live: options.Live = False,
    namespace: Annotated[
        str | None,
        Option("--namespace", "-n", metavar="NAME", help="[default: the context's; for a file, default]"),
    ] = None,
    as_user: options.AsUser = None,
    as_group: options.AsGroup = None,
    enforce: options.Enforce = False,
    at: options.At = None,
    output: options.TextOrJson = "text",
    install_namespace: options.ExemptNamespace = DEFAULT_INSTALL_NAMESPACE,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Say whether each rule applies to an object and why, what it changes, and how it counts."""
    from webhooks.dryrun import explain as explaining
    from webhooks.dryrun.api_server import ApiServer
    from webhooks.dryrun.check import Check, Options

    if bool(target) == bool(file):
        raise UserError("name one thing to explain: KIND/NAME, or -f FILE")
    user, moment = inputs.user(as_user, as_group), inputs.moment(at)
    # With no policy given, both the policy and the facts come from the cluster.
    is_live = live or not (cluster or (file and policy))
    source = inputs.Cluster(cluster, is_live, install_namespace, kubeconfig, context)
    given_namespace = namespace and options.valid_namespace(namespace)

    async def explain_stored(api: "Api") -> "list[Explanation]":
        from webhooks.cluster import inventory

        loaded = await inputs.given_or_installed(api, policy, install_namespace, enforce=enforce)
        kind, value = await inventory.one(api, loaded, target or "", given_namespace or api.namespace)
        found_in = value.metadata.namespace
        facts = await source.live_facts(api, [loaded], lambda: {found_in} - {""}) if is_live else source.facts([loaded])
        return [explaining.explain(ApiServer(loaded, facts, user, moment), kind, value, found_in)]

    if file:
        run = Check([file], Options(namespace=given_namespace or "default"))
        loaded, facts = source.policy_and_facts(policy, run.namespaces, enforce=enforce)
        run.use(facts)
        found = [explaining.explain(ApiServer(loaded, facts, user, moment), *each) for each in run.objects(loaded)]
    else:
        found = options.with_cluster(kubeconfig, context, explain_stored)
    if not found:
        raise UserError(f"there is no Pod, workload or Node in {file}")
    if output == "json":
        terminal.emit(to_json({"results": [each.as_data() for each in found]}))
    else:
        terminal.emit("\n\n".join("\n".join(explaining.render(each, terminal.lines())) for each in found) + "\n")
    raise typer.Exit(int(not all(each.result.allowed for each in found)))
