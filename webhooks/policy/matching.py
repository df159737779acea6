"""Which pods a rule is about. Globs are compiled once, on first use."""

import itertools
import re
from functools import cached_property

from msgspec.structs import fields, replace

from webhooks.kube import kinds, names, owners
from webhooks.kube.fields import FieldError
from webhooks.kube.objects import Labels
from webhooks.kube.selectors import Expression, Glob, LabelSelector, Strict, compile_globs
from webhooks.messages.text import listing
from webhooks.review.finding import Unknown
from webhooks.review.pod_view import PodView

Globs = tuple[str, ...]
_HAS_A_NAME = Expression(kinds.NAMESPACE_NAME_LABEL, "Exists")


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
    service_accounts: Globs | None = None
    requesting: Globs | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for index, glob in enumerate(self.requesting or ()):
            if "*" not in glob:
                names.check_resource(glob, ("requesting", index))
        for index, glob in enumerate(self.service_accounts or ()):
            if ":" in glob or "/" in glob:
                raise FieldError(("serviceAccounts", index), "must be a bare name; give its namespace in `namespaces`")

    @cached_property
    def _account_glob(self) -> Glob:
        return compile_globs(self.service_accounts or ())

    @cached_property
    def _resource_glob(self) -> Glob:
        return compile_globs(self.requesting or ())

    @cached_property
    def namespace_glob(self) -> Glob:
        return compile_globs(self.namespaces or ["*"])

    @cached_property
    def reads_pod(self) -> bool:
        return bool(self.pod_selector or self.service_accounts or self.requesting)

    @cached_property
    def names_devices(self) -> bool:
        return any("/" in glob or glob.startswith("*") for glob in self.requesting or ())

    def unknown_devices(self, pod: PodView) -> Unknown | None:
        """Given if it would select the pod, should that get a device which cannot be counted."""
        unknown = pod.unknown_devices(self._resource_glob)
        return unknown if unknown and replace(self, requesting=None).selects(pod) is not False else None

    @cached_property
    def reads_namespace_labels(self) -> bool:
        return bool(self.namespace_selector and self.namespace_selector.keys - {kinds.NAMESPACE_NAME_LABEL})

    @cached_property
    def narrows_namespaces(self) -> bool:
        """A bare star, an empty selector and a label that all have are written like a limit, and are none."""
        by_name = self.namespaces is not None and all(glob.strip("*") for glob in self.namespaces)
        required = self.namespace_selector.requirements if self.namespace_selector else ()
        return by_name or any(each != _HAS_A_NAME for each in required)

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

    def _requested(self, pod: PodView) -> list[str]:
        return [name for name, amount in pod.requested.items() if amount > 0 and self._resource_glob(name)]

    def _covers_pod(self, pod: PodView) -> bool:
        if self.service_accounts and not self._account_glob(pod.draft.spec.account):
            return False
        if self.requesting and not self._requested(pod):
            return False
        return self.pod_selector is None or self.pod_selector.matches(pod.draft.metadata.labels)

    def selects(self, pod: PodView) -> bool | None:
        name = pod.request.namespace
        if (name and not self.namespace_glob(name)) or not self._covers_pod(pod):
            return False
        return self.covers_namespace(name, pod.namespace_labels() if self.reads_namespace_labels else None)

    def why(self, pod: PodView) -> str:
        """The conditions that fail, or else all of them."""
        name, draft = pod.request.namespace, pod.draft
        conditions: list[tuple[object, str, str]] = []
        if self.namespaces:
            conditions.append((self.namespace_glob(name), f"namespace {name}", listing(self.namespaces)))
        if self.namespace_selector:
            labels = pod.namespace_labels()
            if labels is None and self.reads_namespace_labels and self.selects(pod) is None:
                return f"{pod.unknown_labels.what} cannot be known"
            holds = self.namespace_selector.matches(labels or {kinds.NAMESPACE_NAME_LABEL: name})
            conditions.append((holds, f"namespace {name}", f"the selector {self.namespace_selector}"))
        if self.pod_selector:
            conditions.append(
                (self.pod_selector.matches(draft.metadata.labels), "the pod", f"the selector {self.pod_selector}")
            )
        if self.service_accounts:
            account = draft.spec.account
            conditions.append(
                (self._account_glob(account), f"service account {account}", listing(self.service_accounts))
            )
        if self.requesting:
            conditions.append((self._requested(pod), "what the pod requests", listing(self.requesting)))
        failed = [f"{what} does not match {pattern}" for holds, what, pattern in conditions if not holds]
        return (
            ", and ".join(failed or [f"{what} matches {pattern}" for _, what, pattern in conditions])
            or "it matches every pod"
        )

    def contains(self, other: "PodMatch") -> bool:
        """Whether it certainly selects every pod that the other does."""
        globs = (self.namespaces, other.namespaces), (self.service_accounts, other.service_accounts)
        for wide, narrow in (*globs, (self.requesting, other.requesting)):
            # A star in the narrow glob can be matched only by a star in the wide one.
            if wide and not all(map(compile_globs(wide), narrow or ["*"])):
                return False
        selectors = (self.namespace_selector, other.namespace_selector), (self.pod_selector, other.pod_selector)
        return all(wide is None or (narrow or LabelSelector()).implies(wide) for wide, narrow in selectors)

    def is_apart_from(self, other: "PodMatch") -> bool:
        """Whether their namespaces' names show that no pod can match both."""
        pairs = itertools.product(self.namespaces or ["*"], other.namespaces or ["*"])
        return not any(itertools.starmap(_may_overlap, pairs))


class ExceptionMatch(PodMatch, frozen=True):
    """Selects pods, and may name their workloads. All given fields must hold."""

    workloads: Globs | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for index, entry in enumerate(self.workloads or ()):
            if not re.fullmatch(r"[A-Z][A-Za-z0-9]*/[-a-z0-9.*]+", entry):
                raise FieldError(("workloads", index), f"{entry!r} is not KIND/NAME, as in Deployment/web")

    @cached_property
    def _workload_glob(self) -> Glob:
        return compile_globs(self.workloads or ())

    def _covers_pod(self, pod: PodView) -> bool:
        if self.workloads:
            own = pod.request.object.metadata
            known = [(pod.request.kind.name, own.name)] if pod.is_template else owners.workloads_of(own)
            if not any(self._workload_glob(f"{kind}/{name}") for kind, name in known):
                return False
        return super()._covers_pod(pod)


def _may_overlap(one: str, other: str) -> bool:
    (first, first_star, _), (second, second_star, _) = one.partition("*"), other.partition("*")
    return first == second or bool(
        (first_star and second.startswith(first)) or (second_star and first.startswith(second))
    )
