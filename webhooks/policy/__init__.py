"""What sections share, and the policy that holds them. `webhooks.sections` adds a field for each section."""

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar, Literal, TypeVar

from msgspec.structs import force_setattr, replace

from webhooks.kube import names
from webhooks.kube.custom_kinds import CustomKind
from webhooks.kube.fields import FieldError
from webhooks.kube.kinds import Kind
from webhooks.kube.objects import Labels
from webhooks.kube.selectors import Glob, compile_globs
from webhooks.policy.exceptions import PolicyException, by_rule
from webhooks.policy.matching import Compiled
from webhooks.policy.rule_index import RuleIndex
from webhooks.policy.section import Caution, Mode, PodSection, Section
from webhooks.policy.values import check_unique
from webhooks.policy.workload_kinds import WorkloadKind, check_distinct, table_of
from webhooks.review.context import Candidates, Grant, PodContext

S = TypeVar("S", bound=Section)


class Policy(Compiled, frozen=True, kw_only=True):
    """A kube-admit policy. A section that is absent does nothing; an empty one is on, with its defaults."""

    # The attribute of each section, in the order that they run.
    section_fields: ClassVar[tuple[str, ...]] = ()
    section_types: ClassVar[tuple[type[Section], ...]] = ()

    api_version: Literal["kube-admit.io/v1"]
    kind: Literal["Policy"]
    mode: Mode = "enforce"
    exempt_namespaces: tuple[str, ...] = ()
    annotate_pods: bool = False
    exceptions: tuple[PolicyException, ...] = ()
    workload_kinds: tuple[WorkloadKind, ...] = ()

    def __post_init__(self) -> None:
        check_distinct(self.workload_kinds)
        for index, namespace in enumerate(self.exempt_namespaces):
            if not names.is_namespace(namespace.replace("*", "x")):
                cause = f"{namespace!r} is not a namespace's name or a glob; use a-z, 0-9, '-' and '*'"
                raise FieldError(("exemptNamespaces", index), cause)
        check_unique([each.name for each in self.exceptions], "exceptions")
        for section in self.sections:
            section.inherit(self.mode)

    @cached_property
    def sections(self) -> tuple[Section, ...]:
        return tuple(filter(None, (getattr(self, field) for field in self.section_fields)))

    def section(self, kind: type[S]) -> S | None:
        return next((each for each in self.sections if isinstance(each, kind)), None)

    @cached_property
    def pod_sections(self) -> tuple[PodSection, ...]:
        return tuple(each for each in self.sections if isinstance(each, PodSection))

    @cached_property
    def enforcing(self) -> tuple[PodSection, ...]:
        return tuple(each for each in self.pod_sections if each.enforces_anything)

    @cached_property
    def warning(self) -> tuple[PodSection, ...]:
        return tuple(each for each in self.pod_sections if each.warns_of_anything)

    @cached_property
    def would_patch(self) -> bool:
        """Whether enforcing everything could give a pod another patch."""
        return any(each.coverage.patches for each in self.warning)

    @cached_property
    def custom_kinds(self) -> dict[tuple[str, str], CustomKind]:
        return table_of(self.workload_kinds)

    @cached_property
    def ignored_kinds(self) -> set[tuple[str, str]]:
        return {(each.group, each.kind) for each in self.workload_kinds if each.ignore}

    def cautions(self) -> Iterator[Caution]:
        """What is grave enough to say whenever the policy is loaded."""
        for index, namespace in enumerate(self.exempt_namespaces):
            if not namespace.strip("*"):
                yield Caution(("exemptNamespaces", index), "exempts every namespace", "Narrow it, or use mode: warn")
        for section in self.sections:
            for caution in section.cautions():
                yield replace(caution, path=(section.id, *caution.path))

    @property
    def watches(self) -> set[Kind]:
        return {kind for section in self.sections for kind in section.watches}

    def exempt(self, install_namespace: str) -> tuple[str, ...]:
        return "kube-system", install_namespace, *self.exempt_namespaces

    def exempts(self, namespace: str, install_namespace: str) -> bool:
        return namespace in ("kube-system", install_namespace) or bool(self._exempt_glob(namespace))

    @cached_property
    def _exempt_glob(self) -> Glob:
        return compile_globs(self.exempt_namespaces)

    @cached_property
    def exceptions_by_rule(self) -> dict[str, list[PolicyException]]:
        return by_rule(self.exceptions)

    def enforcing_everything(self) -> "Policy":
        """A copy in which every `warn` is `enforce`."""
        enforced = copy.deepcopy(self)
        for section in enforced.sections:
            for scope in (section, *section.all_rules):
                force_setattr(scope, "mode", "enforce")
        return enforced

    @cached_property
    def _index(self) -> RuleIndex:
        return RuleIndex(self.pod_sections)

    def candidates(self, namespace: str, labels: Labels | None) -> Candidates:
        return self._index.candidates(namespace, labels)

    @cached_property
    def startup_taints(self) -> frozenset[tuple[str, str]]:
        return frozenset(identity for each in self.sections for identity in each.startup_taints())

    def patch(self, context: PodContext) -> None:
        """Change the draft as the mutating webhook would."""
        if not self.exempts(context.request.namespace, context.facts.install_namespace):
            for section in self.enforcing:
                section.mutate(context)

    def grants(self, context: PodContext) -> Iterator[Grant]:
        for section in self.pod_sections:
            yield from section.grants(context)
