"""A record of why each rule did or did not apply, kept only for `explain` and `policy test`."""

from dataclasses import dataclass, field

from webhooks.kube.fields import FieldPath
from webhooks.kube.patch import Operation


@dataclass
class Step:
    # None when that cannot be known.
    applied: bool | None = None
    why: str = ""
    operations: list[Operation] = field(default_factory=list)
    # The arithmetic, by what it is about.
    remarks: dict[str, str] = field(default_factory=dict)


class Trace:
    def __init__(self) -> None:
        # By the path of a pod's template, and then by rule.
        self.steps: dict[FieldPath, dict[str, Step]] = {}
