"""Reading a policy file, and describing its format."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, cast

import msgspec

from webhooks.errors import FileError
from webhooks.kube.fields import FieldError, FieldPath, convert, dotted
from webhooks.manifests import files
from webhooks.policy import Policy
from webhooks.policy.section import Section


def policy_type(sections: Sequence[type[Section]]) -> type[Policy]:
    """`Policy`, with an optional field for each section."""
    names = tuple(re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", each.section) for each in sections)
    fields: list[Any] = [(name, section | None, None) for name, section in zip(names, sections, strict=True)]
    namespace = {"section_fields": names, "__doc__": Policy.__doc__}
    made = msgspec.defstruct("Policy", fields, bases=(Policy,), namespace=namespace, frozen=True, kw_only=True)
    return cast(type[Policy], made)


def parse(file: str, data: bytes, target: type[Policy]) -> Policy:
    documents = list(files.parse(file, data))
    if not documents:
        raise FileError(file, 1, "the policy is empty; `kube-admit init` prints a starter")
    if len(documents) > 1:
        raise FileError(file, documents[1].line_of(()), "a policy file holds one document; this is a second")
    document = documents[0]
    for duplicate in document.duplicates:
        raise FileError(file, duplicate.line, f"{dotted(duplicate.path)}: duplicate key")
    try:
        policy = convert(document.value, target)
        # `priority:` might mean on or off, and `match:` with its body commented out would match everything.
        for path in _nulls(document.value, ()):
            raise FieldError(path, "has no value; give it one ({} for the defaults) or remove the line")
    except FieldError as error:
        raise FileError(file, document.line_of(error.path), str(error)) from None
    return policy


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
