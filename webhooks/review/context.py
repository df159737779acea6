"""What a section may ask about the object under review, and where it reports.

A section reports as if it enforced. The context heeds a scope in warn mode only on the engine's shadow run.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from webhooks.facts import FactsView
from webhooks.facts.shape import Shape
from webhooks.kube import classes, kinds, resources
from webhooks.kube.fields import FieldPath
from webhooks.kube.objects import Labels, LimitRange, Node, PodSpec, PriorityClass, RuntimeClass, Struct, Toleration
from webhooks.kube.patch import Draft, Operation
from webhooks.kube.quantity import Amounts
from webhooks.review.finding import About, Finding, Outcome, Reason, Unknown
from webhooks.review.lowering import Caps
from webhooks.review.request import Request
from webhooks.review.subjects import Subject
from webhooks.review.trace import Step


class Scope(Protocol):
    """A section or a rule: what a finding is attributed to."""

    @property
    def id(self) -> str: ...
    @property
    def enforced(self) -> bool: ...
    @property
    def note(self) -> str: ...


class PodRule(Scope, Protocol):
    def selects(self, context: "PodContext") -> bool | None: ...
    def why(self, context: "PodContext") -> str: ...


T = TypeVar("T")
S = TypeVar("S", bound=Scope)
R_co = TypeVar("R_co", bound=PodRule, covariant=True)


class RuleList(Protocol[R_co]):
    @property
    def id(self) -> str: ...
    @property
    def rules(self) -> Sequence[R_co]: ...


class Grant(Struct, frozen=True):
    """Tolerations that a pod has by right, or what would have to be known to tell."""

    tolerations: Sequence[Toleration] = ()
    unknown: Unknown | None = None


# By section: the rules that a namespace does not rule out, each with whether that alone selects the pod.
Candidates = Mapping[str, Sequence[tuple[Any, bool]]]


class PolicyView(Protocol):
    @property
    def startup_taints(self) -> frozenset[tuple[str, str]]: ...
    def candidates(self, namespace: str, labels: Labels | None) -> Candidates: ...
    def grants(self, context: "PodContext") -> Iterable[Grant]: ...
    def patch(self, context: "PodContext") -> None: ...


class Context:
    __slots__ = ("changes", "facts", "findings", "is_shadow", "missing", "request", "steps")

    def __init__(self, request: Request, facts: FactsView, *, is_shadow: bool) -> None:
        self.request = request
        self.facts = facts
        self.is_shadow = is_shadow
        self.findings: list[Finding] = []
        # What the author is told of the patch.
        self.changes: list[Finding] = []
        self.missing: list[tuple[kinds.Kind, str]] = []
        # By rule, while a trace is being kept.
        self.steps: dict[str, Step] | None = None

    def _step(self, scope: Scope) -> Step | None:
        """The real run records what enforces, and the shadow run what does not."""
        if self.steps is None or self.is_shadow == scope.enforced:
            return None
        return self.steps.setdefault(scope.id, Step())

    def record(self, scope: Scope, applied: bool | None, why: str) -> None:
        if step := self._step(scope):
            step.applied, step.why = applied, why

    def remark(self, scope: Scope, about: str, arithmetic: str) -> None:
        if step := self._step(scope):
            step.remarks[about] = arithmetic

    def heeds(self, scope: Scope) -> bool:
        return self.is_shadow or scope.enforced

    def foremost(self, scopes: Sequence[S]) -> S:
        """Of several that say the same thing, the one to name."""
        return min(scopes, key=lambda scope: not scope.enforced)

    def violate(
        self,
        scope: Scope,
        reason: str,
        detail: str,
        path: FieldPath,
        about: About = (),
        magnitude: Mapping[str, float] | None = None,
        caps: Caps | None = None,
        *,
        unless: Unknown | None = None,
    ) -> None:
        """`unless` is an unknown fact that could show this to be no violation."""
        if self.heeds(scope):
            finding = Finding(
                scope.id, reason, Outcome.DENY, detail, path, about, magnitude or {}, caps, unless, scope.note
            )
            self.findings.append(finding)

    def warn(
        self, scope: Scope, reason: str, detail: str, path: FieldPath = (), about: About = (), caps: Caps | None = None
    ) -> None:
        if self.heeds(scope):
            self.findings.append(Finding(scope.id, reason, Outcome.WARN, detail, path, about, caps=caps))

    def cannot_tell(self, scope: Scope, unknown: Unknown) -> None:
        self.violate(scope, Reason.UNKNOWN_FACT, "", unknown.path, unless=unknown)

    def _announce(self, scope: Scope, reason: str, path: FieldPath, about: About, would: str, did: str) -> None:
        """The real run tells of what enforces, and the shadow run of what does not."""
        if self.is_shadow != scope.enforced and (detail := would if self.is_shadow else did):
            self.changes.append(Finding(scope.id, reason, Outcome.WARN, detail, path, about))

    def _look_up(self, kind: kinds.Kind, table: Mapping[str, T], name: str) -> T | None:
        found = table.get(name)
        if found is None:
            self.missing.append((kind, name))
        return found

    def node(self, name: str) -> Shape | None:
        return self._look_up(kinds.NODE, self.facts.nodes, name)


class NodeContext(Context):
    __slots__ = ("applied", "operations", "subject")

    def __init__(self, request: Request, facts: FactsView, node: Node, *, is_shadow: bool) -> None:
        super().__init__(request, facts, is_shadow=is_shadow)
        self.subject = node
        self.operations: list[Operation] = []
        self.applied: list[str] = []

    def tainted(self, scope: Scope, taint: str, would: str, did: str = "", reason: str = Reason.WOULD_PATCH) -> None:
        self._announce(scope, reason, ("spec", "taints"), (taint,), would, did)


class PodContext(Context):
    """A pod, or the pod that a workload would create. Paths in findings are relative to that pod."""

    __slots__ = (
        "_candidates",
        "_requested",
        "deciding_labels",
        "draft",
        "is_pod_update",
        "is_template",
        "policy",
        "sources",
        "subject",
        "undecided",
        "unsourced",
    )

    def __init__(
        self,
        request: Request,
        policy: PolicyView,
        facts: FactsView,
        subject: Subject,
        draft: Draft,
        *,
        is_shadow: bool = False,
    ) -> None:
        Context.__init__(self, request, facts, is_shadow=is_shadow)
        self.policy = policy
        self.subject = subject
        self.draft = draft
        self.is_template = request.kind is not kinds.POD
        self.is_pod_update = request.old_object is not None and not self.is_template
        # The rule behind each operation of the patch, and where the draft's operations that have none yet begin.
        self.sources: list[str] = []
        self.unsourced = 0
        # Rules of which it cannot be known whether they match.
        self.undecided: list[Any] = []
        # For an operator's pod: labels that it lacks, and that would change what a selector says of it.
        self.deciding_labels: list[Labels] = []
        self._requested: tuple[PodSpec, Amounts] | None = None
        self._candidates = policy.candidates(request.namespace, facts.namespaces.get(request.namespace))

    @property
    def is_daemon_set(self) -> bool:
        """Whether it is the template of one, OpenKruise's included."""
        return self.request.kind.name == kinds.DAEMON_SET.name

    @property
    def limit_ranges(self) -> Sequence[LimitRange]:
        return self.facts.limit_ranges.get(self.request.namespace, ())

    @property
    def requested(self) -> Amounts:
        """The draft's effective request."""
        spec = self.draft.spec
        if self._requested is None or self._requested[0] is not spec:
            self._requested = spec, resources.effective_request(spec)
        return self._requested[1]

    def priority_class(self, name: str) -> PriorityClass | None:
        return self._look_up(kinds.PRIORITY_CLASS, self.facts.priority_classes, name)

    def runtime_class(self, name: str) -> RuntimeClass | None:
        return self._look_up(kinds.RUNTIME_CLASS, self.facts.runtime_classes, name)

    def namespace_labels(self) -> Labels | None:
        """None if they cannot be known."""
        name = self.request.namespace
        labels = self._look_up(kinds.NAMESPACE, self.facts.namespaces, name)
        if labels is None and self.facts.has_every(kinds.NAMESPACE):
            return {kinds.NAMESPACE_NAME_LABEL: name}
        return labels

    @property
    def unknown_labels(self) -> Unknown:
        name = self.request.namespace
        return Unknown(f"the labels of namespace {name}" if name else "the namespace that its pods will run in")

    def matching(self, section: RuleList[R_co]) -> list[R_co]:
        """The rules that certainly select the pod. One that may is reported."""
        if self.steps is not None:
            self._record_matches(section, first_only=False)
        return [
            rule
            for rule, is_settled in self._candidates[section.id]
            if (rule.enforced or self.is_shadow) and (is_settled or self._selects(rule))
        ]

    def first(self, section: RuleList[R_co]) -> R_co | None:
        """The first rule that selects the pod, unless one above it may."""
        rule: R_co
        if self.steps is not None:
            self._record_matches(section, first_only=True)
        for rule, is_settled in self._candidates[section.id]:
            if rule.enforced or self.is_shadow:
                selected = is_settled or self._selects(rule)
                if selected is not False:
                    return rule if selected else None
        return None

    def _record_matches(self, section: RuleList[R_co], *, first_only: bool) -> None:
        winner = None
        for rule in filter(self.heeds, section.rules):
            selected = rule.selects(self)
            if winner and selected is not False:
                self.record(rule, False, f"it matches, but {winner.id} comes first")
            else:
                self.record(rule, selected, rule.why(self))
            if first_only and selected is not False:
                winner = winner or rule

    def _selects(self, rule: PodRule) -> bool | None:
        selected = rule.selects(self)
        if selected is None:
            self.undecided.append(rule)
            self.cannot_tell(rule, self.unknown_labels)
        return selected

    def changed(
        self, scope: Scope, path: FieldPath, would: str, did: str = "", reason: str = Reason.WOULD_PATCH
    ) -> None:
        """Credit `scope` with what was just done to the draft, if anything. `would` says it for warn mode."""
        count = len(self.draft.operations) - self.unsourced
        if count:
            self.unsourced += count
            self.sources += [scope.id] * count
            if self.steps is not None and (step := self._step(scope)):
                step.operations = self.draft.operations[-count:]
            self._announce(scope, reason, path, (), would, did)

    def grants(self) -> list[Grant]:
        """What the pod's RuntimeClass brings, and what each section adds to that."""
        grants = list(self.policy.grants(self))
        if name := self.draft.spec.runtime_class_name:
            if found := self.runtime_class(name):
                grants.append(Grant(classes.tolerations(found)))
            elif not self.facts.has_every(kinds.RUNTIME_CLASS):
                grants.insert(0, Grant(unknown=Unknown(f"RuntimeClass {name}")))
        return grants
