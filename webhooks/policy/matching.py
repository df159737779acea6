"""Which pods a rule is about. Globs are compiled once, on first use."""

from functools import cached_property

from msgspec.structs import fields

from webhooks.kube import kinds
from webhooks.kube.fields import FieldError
from webhooks.kube.objects import Labels
from webhooks.kube.selectors import Glob, LabelSelector, Strict, compile_globs
from webhooks.review.context import PodContext

Globs = tuple[str, ...]


class Compiled(Strict, frozen=True, dict=True):
    """Has room for cached properties."""


class Match(Compiled, frozen=True):
    """All given fields must hold; within a list, any entry."""

    def __post_init__(self) -> None:
        for field in fields(self):
            if getattr(self, field.name) in ((), {}):
                raise FieldError((field.encode_name,), "is empty and would match nothing; fill or remove it")


class PodMatch(Match, frozen=True):
    """Selects pods. All given fields must hold."""

    namespaces: Globs | None = None
    namespace_selector: LabelSelector | None = None
    pod_selector: LabelSelector | None = None

    @cached_property
    def namespace_glob(self) -> Glob:
        return compile_globs(self.namespaces or ["*"])

    @cached_property
    def reads_pod(self) -> bool:
        return self.pod_selector is not None

    @cached_property
    def reads_namespace_labels(self) -> bool:
        return bool(self.namespace_selector and self.namespace_selector.keys - {kinds.NAMESPACE_NAME_LABEL})

    @property
    def narrows_namespaces(self) -> bool:
        """An empty selector and a bare star are written like a limit, and are none."""
        by_name = self.namespaces is not None and all(glob.strip("*") for glob in self.namespaces)
        return by_name or bool(self.namespace_selector and self.namespace_selector.keys)

    def covers_namespace(self, name: str, labels: Labels | None) -> bool | None:
        """None when the answer rests on labels that are not known."""
        if not name:
            # A template in a cluster-wide object may end up in any namespace.
            return None if self.narrows_namespaces else True
        if not self.namespace_glob(name):
            return False
        if self.namespace_selector is None:
            return True
        if labels is None and self.reads_namespace_labels:
            return None
        return self.namespace_selector.matches(labels or {kinds.NAMESPACE_NAME_LABEL: name})

    def _covers_pod(self, context: PodContext) -> bool:
        if self.pod_selector is None:
            return True
        labels = context.draft.metadata.labels
        if context.subject.is_open:
            context.deciding_labels += self.pod_selector.overturning(labels or {})
        return self.pod_selector.matches(labels)

    def selects(self, context: PodContext) -> bool | None:
        name = context.request.namespace
        if (name and not self.namespace_glob(name)) or not self._covers_pod(context):
            return False
        return self.covers_namespace(name, context.namespace_labels() if self.reads_namespace_labels else None)
