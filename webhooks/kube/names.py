"""What the API server accepts as a name, a label or a resource name."""

import re

from webhooks.kube.fields import FieldError, FieldPath
from webhooks.messages.text import suggestion

_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_NAMESPACE = re.compile(rf"(?=.{{1,63}}\Z){_LABEL}")
_NAME = re.compile(rf"(?=.{{1,253}}\Z){_LABEL}(?:\.{_LABEL})*")
_VALUE = re.compile(r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_VALUE_RULE = "up to 63 letters, digits, '-', '_' or '.', beginning and ending with a letter or digit"
_NATIVE_RESOURCES = ("cpu", "memory", "ephemeral-storage")


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def is_namespace(text: str) -> bool:
    return _NAMESPACE.fullmatch(text) is not None


def is_label_value(text: str) -> bool:
    return not text or _VALUE.fullmatch(text) is not None


def is_extended_resource(name: str) -> bool:
    return "/" in name and "kubernetes.io/" not in name


def check_namespace(text: str, path: FieldPath) -> None:
    if not is_namespace(text):
        raise FieldError(path, f"{text!r} is not a namespace's exact name; use a-z, 0-9 and '-'")


def check_name(text: str, path: FieldPath) -> None:
    if not is_name(text):
        raise FieldError(path, f"{text!r} is not an object's name; use a-z, 0-9, '-' and '.'")


def check_key(text: str, path: FieldPath) -> None:
    prefix, slash, name = text.rpartition("/")
    if not _VALUE.fullmatch(name) or (slash and not is_name(prefix)):
        raise FieldError(path, f"{text!r} is not a valid key; use an optional 'domain/', then {_VALUE_RULE}")


def check_value(text: str, path: FieldPath) -> None:
    if not is_label_value(text):
        raise FieldError(path, f"{text!r} is not a valid value; use {_VALUE_RULE}")


def check_labels(labels: dict[str, str], path: FieldPath) -> None:
    for key, value in labels.items():
        check_key(key, (*path, key))
        check_value(value, (*path, key))


def check_resource(name: str, path: FieldPath) -> None:
    if "/" not in name and name not in _NATIVE_RESOURCES and not name.startswith("hugepages-"):
        hint = suggestion(name, (*_NATIVE_RESOURCES, "hugepages-2Mi", "nvidia.com/gpu"))
        raise FieldError(path, f"no pod can request {name!r}; {hint}")
    check_key(name, path)
