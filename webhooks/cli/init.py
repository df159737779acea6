"""`init` and `schema`."""

from typing import Annotated

from typer import Option

from webhooks.cli.terminal import emit
from webhooks.kube import kinds


def init() -> None:
    """Print a commented starter policy, in warn mode."""
    from importlib.resources import files

    emit(files("webhooks.policy").joinpath("starter.yaml").read_text())


def schema(
    exception: Annotated[bool, Option("--exception", help="That of a PolicyException.")] = False,
    crds: Annotated[bool, Option("--crds", help="The CRDs of both kinds instead.")] = False,
) -> None:
    """Print the policy's JSON Schema."""
    from webhooks.manifests.files import to_json, to_yaml
    from webhooks.sections import definitions, policy_schema

    emit(
        to_yaml(definitions())
        if crds
        else to_json(policy_schema(kinds.POLICY_EXCEPTION if exception else kinds.POLICY))
    )
