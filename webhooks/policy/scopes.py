"""What all sections share: modes, rule names and pod matches. Globs are compiled once, on first use."""

from functools import cached_property
from typing import ClassVar, Literal

from msgspec.structs import fields, force_setattr

from webhooks.kube import names
from webhooks.kube.fields import FieldError, FieldPath
from webhooks.kube.quantity import ONE, ResourceList, is_bytes, milli
from webhooks.kube.resources import check_quantities
from webhooks.kube.selectors import Glob, LabelSelector, Strict, compile_globs

Mode = Literal["enforce", "warn"]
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


class Scope(Compiled, frozen=True):
    """A section or a rule: what a finding is attributed to."""

    section: ClassVar[str]
    mode: Mode | None = None

    @property
    def id(self) -> str:
        return self.section

    @property
    def enforced(self) -> bool:
        return self.mode == "enforce"

    def inherit(self, mode: Mode | None) -> None:
        force_setattr(self, "mode", self.mode or mode)


class Rule(Scope, frozen=True, kw_only=True):
    name: str

    def __post_init__(self) -> None:
        if not self.name.strip() or not self.name.isprintable():
            raise FieldError(("name",), "must be one line of text")

    @cached_property
    def id(self) -> str:
        return f"{self.section}/{self.name}"


class PodRule(Rule, frozen=True):
    match: PodMatch | None = None


class Section(Scope, frozen=True):
    rules: tuple[Rule, ...] = ()

    def __post_init__(self) -> None:
        check_unique([rule.name for rule in self.rules], "rules")

    def inherit(self, mode: Mode | None) -> None:
        super().inherit(mode)
        for rule in self.rules:
            rule.inherit(self.mode)

    @property
    def enforces_anything(self) -> bool:
        return self.enforced or any(rule.enforced for rule in self.rules)


def check_unique(used: list[str], field: str) -> None:
    seen = set()
    for index, name in enumerate(used):
        if name in seen:
            raise FieldError((field, index, "name"), f"{name!r} is used twice in this section")
        seen.add(name)


def check_resources(resources: ResourceList, path: FieldPath) -> None:
    check_quantities(resources, path)
    for name, quantity in resources.items():
        if (*path, name) != ("allocatable", "pods"):
            names.check_resource(name, (*path, name))
        if not any(map(str.isdigit, str(quantity))):
            raise FieldError((*path, name), f"{quantity!r} has no number")
        if is_bytes(name) and str(quantity).endswith("m") and milli(quantity) < 2**20 * ONE:
            raise FieldError((*path, name), f"'m' means thousandths of a byte; did you mean '{str(quantity)[:-1]}Mi'?")
