"""`init` and `schema`."""

from webhooks.cli.terminal import emit


def init() -> None:
    """Print a commented starter policy, in warn mode."""
    from importlib.resources import files

    emit(files("webhooks.policy").joinpath("starter.yaml").read_text())


def schema() -> None:
    """Print the policy's JSON Schema."""
    from webhooks.manifests.files import to_json
    from webhooks.sections import policy_schema

    emit(to_json(policy_schema()))
