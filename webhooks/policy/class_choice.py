"""What `runtimeClass` and `priority` have in common: a rule with a default class and the allowed ones."""

from collections.abc import Callable, Container, Iterator, Sequence
from typing import TypeVar

import msgspec

from webhooks.facts import FactsView
from webhooks.kube import cel, names, pod_cel
from webhooks.kube.fields import FieldError, FieldPath
from webhooks.kube.kinds import Kind
from webhooks.messages.text import listing
from webhooks.policy.guard import Guard, Pods
from webhooks.policy.section import Caution, PodRule, Scope
from webhooks.review.context import PodContext
from webhooks.review.finding import Reason, Unknown


class ClassRule(PodRule, frozen=True):
    default: str | None = None
    allowed: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.default is not None:
            names.check_name(self.default, ("default",))
        if self.allowed == ():
            raise FieldError(("allowed",), 'is empty and would deny every pod; [""] allows only having no class')
        for index, name in enumerate(self.allowed or ()):
            if name:
                names.check_name(name, ("allowed", index))
        if self.default and self.allowed and self.default not in self.allowed:
            raise FieldError(("default",), f"{self.default!r} is not in allowed, so its pods would be denied")


R = TypeVar("R", bound=ClassRule)


class ClassField(msgspec.Struct, frozen=True):
    """The field of a pod that names a class of one kind."""

    kind: Kind
    name: str

    @property
    def path(self) -> FieldPath:
        return ("spec", self.name)

    def report_missing(self, context: PodContext, scope: Scope, name: str, *, chosen: bool) -> bool:
        """Returns whether the class may yet turn out to exist, so that naming it does no harm."""
        what = f"{self.kind.name} {name}"
        if not context.facts.has_every(self.kind):
            context.cannot_tell(scope, Unknown(what, self.path))
            return True
        if context.is_template:
            detail = f"{what} does not exist yet; pods will be refused until it is created"
            context.warn(scope, Reason.CLASS_MISSING, detail, self.path, (name,))
            return True
        remedy = f"Create it or change {self.name}" if chosen else "It is this rule's default, so create it"
        context.violate(scope, Reason.CLASS_MISSING, f"{what} does not exist. {remedy}", self.path, (name,))
        return False

    def check_allowed(self, context: PodContext, rule: ClassRule, name: str) -> None:
        if rule.allowed is None or name in rule.allowed:
            return
        options = [option for option in rule.allowed if option]
        remedies = [f"Set it to {'one of ' * (len(options) > 1)}{listing(options)}"] if options else []
        if "" in rule.allowed or rule.default:
            remedies.append("leave it out" if options else "Leave it out")
        problem = f"{self.name} {name} is not allowed" if name else f"{self.name} is required"
        detail = f"{problem} in namespace {context.request.namespace}. {', or '.join(remedies)}"
        context.violate(rule, Reason.CLASS_NOT_ALLOWED, detail, self.path, (name,))

    def lint(self, rules: Sequence[ClassRule], facts: FactsView, existing: Container[str]) -> Iterator[Caution]:
        if not facts.has_every(self.kind):
            return
        for index, rule in enumerate(rules):
            named: list[tuple[FieldPath, str | None]] = [(("default",), rule.default)]
            named += [
                (("allowed", position), name)
                for position, name in enumerate(rule.allowed or ())
                if name != rule.default
            ]
            for path, name in named:
                if name and name not in existing:
                    yield Caution(
                        ("rules", index, *path),
                        f"{self.kind.name} {name} does not exist",
                        "Create it, or correct the name",
                    )

    def guards(self, rules: Sequence[R], keeps: Callable[[R, str], str]) -> Iterator[Guard]:
        """`keeps` is given CEL for the class's name. Only the first enforcing match applies, so earlier ones spare."""
        name, earlier = pod_cel.text_field(self.name), list[Pods]()
        for rule in rules:
            if rule.enforced:
                if rule.allowed is not None:
                    yield Guard(rule.id, rule.pods, f"{name} in {cel.listed(rule.allowed)}", tuple(earlier))
                yield Guard(rule.id, rule.pods, keeps(rule, name), tuple(earlier), is_patch=True)
                earlier.append(rule.pods)
