"""What a section says so that the API server can tell good pods from doubtful ones while we are down."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from webhooks.kube import cel
from webhooks.kube.objects import Toleration
from webhooks.kube.quantity import Amounts
from webhooks.policy.matching import PodMatch

# Beside a create, the update that can break the rule.
Also = Literal["", "resize", "tolerations"]


@dataclass(frozen=True)
class Pods:
    """Those that `match` selects and no entry of `exclude` does, and of which the CEL in `holds` is true."""

    match: PodMatch | None = None
    exclude: Sequence[PodMatch] = ()
    holds: str = cel.TRUE


@dataclass(frozen=True)
class Guard:
    """A pod in `scope` is doubtful unless `keeps` is true of it, or it is one of the `spared`."""

    rule: str
    scope: Pods = Pods()
    # CEL that may be false of a good pod, and is never true of a bad one.
    keeps: str = cel.FALSE
    spared: Sequence[Pods] = ()
    also: Also = ""
    # Whether the doubt is about a patch, which an exception stops only with skipPatch.
    is_patch: bool = False
    # `keeps` under the caps that an exception raises, by their field.
    keeps_raised: Callable[[Mapping[str, Amounts]], str] | None = None


@dataclass(frozen=True)
class StandingGrant:
    """Tolerations that certain pods have by right."""

    pods: Pods
    tolerations: Sequence[Toleration]
