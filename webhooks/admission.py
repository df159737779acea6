"""One object under review: what a rule may ask, and where it reports."""

import enum
from collections.abc import Mapping, Sequence
from typing import TypeVar

import msgspec

from webhooks.decision import About, Finding, Outcome, Reason
from webhooks.facts import Facts
from webhooks.kube import kinds, resources
from webhooks.kube.fields import FieldPath
from webhooks.kube.lowering import Caps
from webhooks.kube.node_index import Shape
from webhooks.kube.objects import LimitRange, Node, Pod, PodSpec, PriorityClass, RuntimeClass, UserInfo
from webhooks.kube.patch import Draft, Operation
from webhooks.kube.quantity import Amounts
from webhooks.kube.workloads import Workload
from webhooks.policy import Policy
from webhooks.policy.scopes import PodMatch, Scope

T = TypeVar("T")
Subject = Pod | Node | Workload

SUBJECT_TYPES: dict[kinds.Kind, type[Subject]] = {
    kinds.POD: Pod,
    kinds.NODE: Node,
    **dict.fromkeys(kinds.WORKLOADS, Workload),
}
SUBJECT_KINDS = {kind.type_meta: kind for kind in SUBJECT_TYPES}


class Phase(enum.StrEnum):
    MUTATE = "mutate"
    VALIDATE = "validate"


class Request(msgspec.Struct, frozen=True, gc=False):
    phase: Phase
    kind: kinds.Kind
    object: Subject
    # Present on UPDATE.
    old_object: Subject | None = None
    namespace: str = ""
    subresource: str = ""
    user: UserInfo = UserInfo()


class Admission:
    def __init__(self, request: Request, policy: Policy, facts: Facts) -> None:
        self.request = request
        self.policy = policy
        self.facts = facts
        self.findings: list[Finding] = []
        self.applied: list[str] = []
        self.missing: list[tuple[kinds.Kind, str]] = []

    def violate(
        self,
        scope: Scope,
        reason: Reason,
        detail: str,
        path: FieldPath,
        about: About = (),
        magnitude: Mapping[str, float] | None = None,
        caps: Caps | None = None,
    ) -> None:
        """Deny, or in warn mode say that it would be denied."""
        outcome = Outcome.DENY if scope.enforced else Outcome.WOULD_DENY
        self.findings.append(Finding(scope.id, reason, outcome, detail, path, about, magnitude or {}, caps))

    def warn(self, scope: Scope, reason: Reason, detail: str, path: FieldPath = (), about: About = ()) -> None:
        self.findings.append(Finding(scope.id, reason, Outcome.WARN, detail, path, about))

    def _look_up(self, kind: kinds.Kind, table: Mapping[str, T], name: str) -> T | None:
        found = table.get(name)
        if found is None:
            self.missing.append((kind, name))
        return found

    def node(self, name: str) -> Shape | None:
        return self._look_up(kinds.NODE, self.facts.nodes, name)


class NodeAdmission(Admission):
    def __init__(self, request: Request, policy: Policy, facts: Facts, node: Node) -> None:
        super().__init__(request, policy, facts)
        self.subject = node
        self.operations: list[Operation] = []


class PodAdmission(Admission):
    """A pod, or the pod that a workload would create. Paths in findings are relative to that pod."""

    def __init__(self, request: Request, policy: Policy, facts: Facts, pod: Pod) -> None:
        super().__init__(request, policy, facts)
        self.written = pod
        self.draft = Draft(pod)
        self.is_template = request.kind is not kinds.POD
        self.is_pod_update = request.old_object is not None and not self.is_template
        self._requested: tuple[PodSpec, Amounts] | None = None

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

    def selected_by(self, match: PodMatch | None) -> bool | None:
        """None when the answer rests on namespace labels that cannot be known."""
        if match is None:
            return True
        namespace = self.request.namespace
        if match.namespaces and not match.namespace_glob(namespace):
            return False
        if match.pod_selector and not match.pod_selector.matches(self.draft.metadata.labels):
            return False
        selector = match.namespace_selector
        if selector is None:
            return True
        labels = self.facts.namespaces.get(namespace)
        if labels is None and selector.keys - {kinds.NAMESPACE_NAME_LABEL}:
            self.missing.append((kinds.NAMESPACE, namespace))
            if not self.facts.complete:
                return None
        return selector.matches(labels or {kinds.NAMESPACE_NAME_LABEL: namespace})

    def warn_unknown(self, scope: Scope, what: str, path: FieldPath = ()) -> None:
        self.warn(
            scope, Reason.UNKNOWN_FACT, f"cannot be judged without {what}; pass --cluster or --live", path, (what,)
        )

    def warn_unknown_namespace(self, scope: Scope) -> None:
        self.warn_unknown(scope, f"the labels of namespace {self.request.namespace}")
