"""What a section of the policy is: its settings, what it needs registered, and its decisions."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import ClassVar, Literal

from msgspec.structs import force_setattr

from webhooks.facts import FactsView
from webhooks.kube import kinds
from webhooks.kube.fields import FieldError, FieldPath, dotted
from webhooks.kube.objects import Labels, Struct
from webhooks.messages.text import one_line
from webhooks.policy.guard import Guard, Pods, StandingGrant
from webhooks.policy.matching import Compiled, PodMatch
from webhooks.policy.values import check_label, check_unique
from webhooks.review.context import Grant, NodeContext, PodContext

Mode = Literal["enforce", "warn"]


class Scope(Compiled, frozen=True):
    """A section or a rule: what a finding is attributed to."""

    # The section's key in the policy file.
    section: ClassVar[str]
    mode: Mode | None = None

    @cached_property
    def id(self) -> str:
        return self.section

    @cached_property
    def enforced(self) -> bool:
        return self.mode == "enforce"

    @cached_property
    def note(self) -> str:
        """The platform team's own words, which follow ours in a finding."""
        return ""

    def inherit(self, mode: Mode | None) -> None:
        force_setattr(self, "mode", self.mode or mode)


class Rule(Scope, frozen=True, kw_only=True):
    name: str
    message: str = ""

    def __post_init__(self) -> None:
        check_label(self.name, ("name",))

    @cached_property
    def note(self) -> str:
        return one_line(self.message)

    @cached_property
    def id(self) -> str:
        return f"{self.section}/{self.name}"


class ExcludingRule(Rule, frozen=True):
    """A rule about pods. It does not apply to one that any entry of `exclude` selects."""

    exclude: tuple[PodMatch, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        for index, match in enumerate(self.exclude):
            if match == PodMatch():
                raise FieldError(("exclude", index), "is empty and would exclude every pod; fill or remove it")

    def selects(self, context: PodContext) -> bool | None:
        """None when the answer rests on namespace labels that cannot be known."""
        excluded = [match.selects(context) for match in self.exclude]
        return False if any(excluded) else None if None in excluded else True

    def why(self, context: PodContext) -> str:
        for match in self.exclude:
            if (excluded := match.selects(context)) is not False:
                return f"it {'excludes' if excluded else 'may exclude'} this pod: {match.why(context)}"
        return "it matches every pod" + " that it does not exclude" * bool(self.exclude)


class PodRule(ExcludingRule, frozen=True):
    match: PodMatch | None = None

    @property
    def pods(self) -> Pods:
        return Pods(self.match, self.exclude)

    @cached_property
    def reads_pod(self) -> bool:
        return any(match and match.reads_pod for match in (self.match, *self.exclude))

    def selects(self, context: PodContext) -> bool | None:
        matched = True if self.match is None else self.match.selects(context)
        if matched is False or not self.exclude:
            return matched
        return super().selects(context) and matched

    def why(self, context: PodContext) -> str:
        if self.match and (not self.match.selects(context) or super().selects(context)):
            return self.match.why(context)
        return super().why(context)

    def selects_all_in(self, namespace: str, labels: Labels | None) -> bool | None:
        """False if it selects no pod there, and None if that depends on more than is given here."""
        covered = True if self.match is None else self.match.covers_namespace(namespace, labels)
        if not covered:
            return covered
        is_open = any(match.covers_namespace(namespace, labels) is not False for match in self.exclude)
        return None if is_open or (self.match and self.match.reads_pod) else True


class Caution(Struct, frozen=True):
    """Something that loads but cannot be meant. A section gives the path from itself."""

    path: FieldPath
    problem: str
    remedy: str

    def __str__(self) -> str:
        return f"{dotted(self.path)}: {self.problem}. {self.remedy}"


class Section(Scope, frozen=True):
    """The settings under one key of the policy, with the decisions that they drive."""

    # Whether the section decides anything itself, apart from its rules.
    has_own_checks: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_unique([rule.name for rule in self.all_rules], "rules")

    @property
    def all_rules(self) -> Sequence[Rule]:
        """A section need not have a `rules` field."""
        return getattr(self, "rules", ())

    def inherit(self, mode: Mode | None) -> None:
        super().inherit(mode)
        for rule in self.all_rules:
            rule.inherit(self.mode)

    @property
    def scopes(self) -> list[Scope]:
        return [self, *self.all_rules] if self.has_own_checks else list(self.all_rules)

    @cached_property
    def enforces_anything(self) -> bool:
        return any(scope.enforced for scope in self.scopes)

    @cached_property
    def warns_of_anything(self) -> bool:
        return not all(scope.enforced for scope in self.scopes)

    @property
    def watches(self) -> set[kinds.Kind]:
        """The kinds of fact that it reads."""
        return set()

    def startup_taints(self) -> Iterable[tuple[str, str]]:
        """The keys and effects of taints that this section gives a node only for a while."""
        return ()

    def cautions(self) -> Iterable[Caution]:
        """What is grave enough to say whenever the policy is loaded."""
        return ()

    def lint(self, facts: FactsView) -> Iterable[Caution]:
        """What only `policy lint` says. The facts are incomplete unless it was given a cluster."""
        return ()


class Coverage(Struct, frozen=True):
    """What must be registered for a section, beyond judging new pods and workloads."""

    patches: bool = False
    resizes: bool = False
    toleration_updates: bool = False
    # Given if bindings are to be judged: globs of the schedulers, whose own are not.
    bindings_except: tuple[str, ...] | None = None


class PodSection(Section, frozen=True):
    # Whether only the first matching rule applies, so that one in warn mode would displace one below it.
    first_match_wins: ClassVar[bool] = False
    # Whether its rules have a maxPod, which an exception may raise.
    has_pod_caps: ClassVar[bool] = False

    @property
    def watches(self) -> set[kinds.Kind]:
        """Matching and the pod that a template makes need these, whatever the section."""
        return {kinds.NAMESPACE, kinds.PRIORITY_CLASS, kinds.RUNTIME_CLASS, kinds.LIMIT_RANGE}

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage(patches=type(self).mutate is not PodSection.mutate)

    def mutate(self, context: PodContext) -> None:
        """Change a new pod through `context.draft`, and then call `context.changed`."""

    def validate(self, context: PodContext) -> None:
        """Report what is wrong with the final pod."""

    def unpatch(self, context: PodContext) -> None:
        """Take off the draft what `mutate` must have put there."""

    def grants(self, context: PodContext) -> Iterable[Grant]:
        """The tolerations that this section gives the pod a right to."""
        return ()

    def standing_grants(self, facts: FactsView) -> Iterable[StandingGrant]:
        """The same for any pod, for the guards."""
        return ()

    def guards(self, facts: FactsView, grants: Sequence[StandingGrant]) -> Iterable[Guard]:
        """Which pods must wait for us in a guarded outage. Unless a section says, all that its rules are about."""
        for scope in self.scopes:
            if scope.enforced:
                yield Guard(
                    scope.id,
                    scope.pods if isinstance(scope, PodRule) else Pods(),
                    also="resize" if self.coverage.resizes else "",
                )


class NodeSection(Section, frozen=True):
    # The annotations that it must be asked about, beside the taints, when an update changes them.
    guarded_annotations: ClassVar[tuple[str, ...]] = ()

    @property
    def watches(self) -> set[kinds.Kind]:
        return {kinds.NODE}

    def tampering(self) -> str | None:
        """CEL for the updates that must not get through even while node webhooks fail open."""
        return None

    def mutate(self, context: NodeContext) -> None:
        """Judge a new node, and add to `context.operations`."""

    def validate(self, context: NodeContext) -> None:
        """Judge an update."""

    def inspect(self, context: NodeContext) -> None:
        """Say how a stored node differs from what `mutate` would make of it."""
