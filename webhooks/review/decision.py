"""What the engine answers."""

from collections.abc import Sequence

import msgspec

from webhooks.kube.admission.plugins import Refusal
from webhooks.kube.kinds import Kind
from webhooks.kube.objects import Pod
from webhooks.kube.patch import Operation
from webhooks.review.finding import Finding
from webhooks.review.lowering import Requests
from webhooks.review.subjects import Subject


class Fix(msgspec.Struct, frozen=True):
    """The lower requests that would satisfy every rule about size."""

    # Those of the first pod that needs any.
    requests: Requests
    operations: Sequence[Operation]
    summary: str


class Created(msgspec.Struct, frozen=True):
    """What admission makes of one subject."""

    subject: Subject
    pod: Pod
    # What `/mutate` returns for it, and the rule behind each operation.
    patch: Sequence[Operation] = ()
    sources: Sequence[str] = ()
    # Every change from the pod as written to the stored one, the built-in plugins' included.
    changes: Sequence[Operation] = ()
    refusals: Sequence[Refusal] = ()


class Decision(msgspec.Struct, frozen=True):
    violations: Sequence[Finding] = ()
    warnings: Sequence[Finding] = ()
    patch: Sequence[Operation] = ()
    # The rules that the patch comes from.
    applied: Sequence[str] = ()
    fix: Fix | None = None
    # Objects that were looked for and not found. A server reads them live and asks again.
    missing: Sequence[tuple[Kind, str]] = ()
    # The pod with the patch applied, if there is one.
    patched: Pod | None = None
    # For a pod, the rule behind each operation of the patch.
    sources: Sequence[str] = ()
    # For a workload, the pods that it would create.
    pods: Sequence[Created] = ()
    # Violations that an exception lifts.
    excepted: Sequence[Finding] = ()

    @property
    def allowed(self) -> bool:
        return not self.violations
