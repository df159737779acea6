"""A warning about the policy itself."""

from webhooks.kube.fields import FieldPath, dotted
from webhooks.kube.objects import Struct


class PolicyWarning(Struct, frozen=True):
    """Something that loads but cannot be meant. A section gives the path from itself."""

    path: FieldPath
    problem: str
    remedy: str
    is_cured_natively: bool = False

    def __str__(self) -> str:
        return f"{dotted(self.path)}: {self.problem}. {self.remedy}"
