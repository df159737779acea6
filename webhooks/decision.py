"""What the engine answers."""

import enum
from collections.abc import Mapping, Sequence

import msgspec

from webhooks.kube.fields import FieldPath, dotted
from webhooks.kube.kinds import Kind
from webhooks.kube.lowering import Caps, Requests
from webhooks.kube.objects import Pod
from webhooks.kube.patch import Operation
from webhooks.text import printable


class Reason(enum.StrEnum):
    """Stable words that programs may rely on."""

    NODE_NAME_MISMATCH = "NodeNameMismatch"
    NODE_UNMATCHED = "NodeUnmatched"
    NODE_QUARANTINED = "NodeQuarantined"
    NODE_UNVERIFIED = "NodeUnverified"
    TAINT_MISSING = "TaintMissing"
    PROTECTED_FIELD = "ProtectedField"
    CLASS_MISSING = "ClassMissing"
    CLASS_NOT_ALLOWED = "ClassNotAllowed"
    CLASS_CONFLICT = "ClassConflict"
    TEMPLATE_LACKS_SCHEDULING = "TemplateLacksScheduling"
    EXCEEDS_MAX_POD = "ExceedsMaxPod"
    EXCEEDS_MAX_CONTAINER = "ExceedsMaxContainer"
    CLAMPED = "Clamped"
    DOES_NOT_FIT = "DoesNotFit"
    NO_CANDIDATE = "NoCandidate"
    RESERVED_TAINT = "ReservedTaint"
    WOULD_PATCH = "WouldPatch"
    UNKNOWN_FACT = "UnknownFact"
    UNKNOWN_KIND = "UnknownKind"
    REFUSED_BY_API_SERVER = "RefusedByAPIServer"
    DUPLICATE_KEY = "DuplicateKey"


class Outcome(enum.StrEnum):
    DENY = "denied"
    WOULD_DENY = "would_deny"
    WARN = "warned"


# In what a finding is about, this stands for every value.
ANY = "*"
About = tuple[str, ...]
Key = tuple[str, str, About]


class Finding(msgspec.Struct, frozen=True, gc=False):
    """Compared by `key` and `magnitude`. The sentence in `detail` is only ever shown."""

    rule: str
    reason: Reason
    outcome: Outcome
    detail: str
    path: FieldPath = ()
    # What tells it from the rule's other findings with this reason, such as a container and a resource.
    about: About = ()
    # How large it is in each way that it can grow.
    magnitude: Mapping[str, float] = {}
    # What a fix must bring the pod under, if lowering requests is the remedy.
    caps: Caps | None = None

    @property
    def key(self) -> Key:
        return self.rule, self.reason, self.about

    @property
    def identity(self) -> tuple[Key, FieldPath]:
        """Two findings with the same one are reported once. An unknown fact is news only the first time."""
        return self.key, () if self.reason == Reason.UNKNOWN_FACT else self.path

    @property
    def message(self) -> str:
        mode = "would be denied: " if self.outcome is Outcome.WOULD_DENY else ""
        return printable(f"{self.rule}: {mode}{self.detail}")

    @property
    def field(self) -> str:
        return dotted(self.path)


class Fix(msgspec.Struct, frozen=True):
    """The lower requests that would bring an object under the caps."""

    requests: Requests
    operations: Sequence[Operation]
    summary: str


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

    @property
    def allowed(self) -> bool:
        return not self.violations
