"""Reading a policy file, and describing its format."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, cast

import msgspec

from webhooks.errors import FileError, Mistakes
from webhooks.kube.fields import FieldError, FieldPath, dotted
from webhooks.manifests import files
from webhooks.messages.text import suggestion
from webhooks.policy import Policy, mistakes
from webhooks.policy.exceptions import CAP_FIELDS
from webhooks.policy.section import PodSection, Section


def policy_type(sections: Sequence[type[Section]]) -> type[Policy]:
    """`Policy`, with an optional field for each section."""
    names = tuple(re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", each.section) for each in sections)
    fields: list[Any] = [(name, section | None, None) for name, section in zip(names, sections, strict=True)]
    namespace = {"section_fields": names, "section_types": tuple(sections), "__doc__": Policy.__doc__}
    made = msgspec.defstruct("Policy", fields, bases=(Policy,), namespace=namespace, frozen=True, kw_only=True)
    return cast(type[Policy], made)


def parse(file: str, data: bytes, target: type[Policy]) -> Policy:
    documents = list(files.parse(file, data))
    if not documents:
        raise FileError(file, 1, "the policy is empty; `kube-admit init` prints a starter")
    if len(documents) > 1:
        raise FileError(file, documents[1].line_of(()), "a policy file holds one document; this is a second")
    document = documents[0]
    faults = [FileError(file, each.line, f"{dotted(each.path)}: duplicate key") for each in document.duplicates]
    # `priority:` might mean on or off, and `match:` with its body commented out would match everything.
    nulls = list(_nulls(document.value, ()))
    errors = [FieldError(path, "has no value; give it one ({} for the defaults) or remove the line") for path in nulls]
    errors += _unknown_rules(document.value, target)
    try:
        policy = msgspec.convert(document.value, target)
        if not (errors or faults):
            return policy
    except msgspec.ValidationError:
        errors += [each for each in mistakes.find(document.value, target) if each.path not in nulls]
    faults += [FileError(file, document.line_of(each.path), str(each)) for each in errors]
    raise Mistakes(sorted(faults, key=lambda each: each.line or 0)[: mistakes.MOST])


def _listed(value: object, key: str) -> list[Any]:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, list) else []


def _unknown_rules(value: Any, target: type[Policy]) -> Iterator[FieldError]:
    """Read from the file as written, so that a rule with a mistake of its own still counts."""
    exceptions = _listed(value, "exceptions")
    sections = [each for each in target.section_types if issubclass(each, PodSection)] if exceptions else []
    known: dict[str, type[PodSection]] = {}
    for section in sections:
        if section.section in value:
            rules = [rule for rule in _listed(value[section.section], "rules") if isinstance(rule, dict)]
            known |= dict.fromkeys(
                [section.section, *(f"{section.section}/{rule.get('name')}" for rule in rules)], section
            )
    for index, exception in enumerate(exceptions):
        for position, name in enumerate(_listed(exception, "rules")):
            path = ("exceptions", index, "rules", position)
            if isinstance(name, str) and name not in known:
                yield FieldError(path, f"the policy has no rule about pods named {name!r}; {suggestion(name, known)}")
            elif isinstance(name, str) and not known[name].has_caps:
                for cap in filter(exception.get, CAP_FIELDS):
                    yield FieldError(path, f"{name} has no {cap} for this exception's {cap} to raise")


def _nulls(value: object, path: FieldPath) -> Iterator[FieldPath]:
    if value is None:
        yield path
    elif isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _nulls(child, (*path, step))


def schema(target: type[Policy]) -> dict[str, Any]:
    whole = _without_null(msgspec.json.schema(target))
    definitions = whole["$defs"]
    root = definitions.pop("Policy")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}


def _without_null(schema: Any) -> Any:
    """A field that is optional in Python may be left out of the file, but not written as null."""
    if not isinstance(schema, dict):
        return schema
    result = {key: _without_null(value) for key, value in schema.items() if value is not None}
    if "$ref" in result:
        result.pop("default", None)
    options = [option for option in result.pop("anyOf", ()) if option != {"type": "null"}]
    if len(options) > 1:
        result["anyOf"] = options
    return result | options[0] if len(options) == 1 else result
