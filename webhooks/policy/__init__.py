"""The policy file's types and checks."""

from functools import cached_property
from typing import Literal

from webhooks.kube import classes, names
from webhooks.kube.objects import RuntimeClass, Toleration
from webhooks.node_marks import PendingTaint
from webhooks.policy.fit import Fit, TransientTaints
from webhooks.policy.nodes import NodeIdentity, NodeRule
from webhooks.policy.pods import Priority, Requests, ReservedTaints, RuntimeClasses
from webhooks.policy.scopes import Compiled, Mode, Scope


class Policy(Compiled, frozen=True, kw_only=True):
    """A kube-admit policy. A section that is absent does nothing; an empty one is on, with its defaults."""

    api_version: Literal["kube-admit.io/v1"]
    kind: Literal["Policy"]
    mode: Mode = "enforce"
    exempt_namespaces: tuple[str, ...] = ()
    node_identity: NodeIdentity | None = None
    runtime_class: RuntimeClasses | None = None
    priority: Priority | None = None
    requests: Requests | None = None
    fit: Fit | None = None
    reserved_taints: ReservedTaints | None = None

    def __post_init__(self) -> None:
        for index, namespace in enumerate(self.exempt_namespaces):
            names.check_namespace(namespace, ("exemptNamespaces", index))
        for section in (self.node_identity, *self.pod_sections):
            if section:
                section.inherit(self.mode)

    @property
    def pod_sections(self) -> list[Scope]:
        sections = (self.runtime_class, self.priority, self.requests, self.fit, self.reserved_taints)
        return [section for section in sections if section]

    @property
    def node_rules(self) -> tuple[NodeRule, ...]:
        return self.node_identity.rules if self.node_identity else ()

    @cached_property
    def awaited_taints(self) -> dict[PendingTaint, tuple[str, ...]]:
        """The startup taints that the server lifts, with the DaemonSets that each waits for."""
        return {
            PendingTaint(rule.name, spec.key, spec.effect): spec.until_ready
            for rule in self.node_rules
            for spec in rule.startup_taints
            if spec.until_ready
        }

    def tolerations_of(self, runtime_class: RuntimeClass) -> list[Toleration]:
        """All that a class brings to its pods: its own, and the extraTolerations under its name."""
        extra = self.runtime_class.extra.get(runtime_class.metadata.name, ()) if self.runtime_class else ()
        return [*classes.tolerations(runtime_class), *extra]

    def exempts(self, namespace: str, install_namespace: str) -> bool:
        return namespace in ("kube-system", install_namespace) or namespace in self.exempt_namespaces

    @cached_property
    def is_transient(self) -> TransientTaints:
        return TransientTaints({spec.taint.identity for rule in self.node_rules for spec in rule.startup_taints})
