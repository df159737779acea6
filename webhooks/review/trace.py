"""A record of why each rule did or did not apply, kept only for `explain` and `policy test`."""

from collections.abc import Container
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


class Recorder:
    """Takes the steps of some rules for one pod, and drops those of any other."""

    def __init__(self, steps: dict[str, Step], rules: Container[str]) -> None:
        self._steps, self._rules = steps, rules

    def step(self, rule: str) -> Step:
        return self._steps.setdefault(rule, Step()) if rule in self._rules else Step()

    def record(self, rule: str, applied: bool | None, why: str) -> None:
        step = self.step(rule)
        step.applied, step.why = applied, why


class Trace:
    def __init__(self) -> None:
        # By the path of a pod's template, and then by rule.
        self.steps: dict[FieldPath, dict[str, Step]] = {}

    def recorder(self, path: FieldPath, rules: Container[str]) -> Recorder:
        return Recorder(self.steps.setdefault(path, {}), rules)
