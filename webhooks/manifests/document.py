"""One parsed YAML or JSON document, and the limits that both readers keep."""

from collections.abc import Callable
from typing import Any

import msgspec

from webhooks.kube.fields import FieldPath

# `kubectl get nodes -o yaml` for 5,000 nodes is about 70 MiB.
MAX_FILE_BYTES = 128 * 2**20
# The deepest CustomResourceDefinitions in common use nest about 40 levels.
MAX_DEPTH = 100
# Per file, in characters of source text. Enough for 10,000 objects that each repeat 1.5 KiB.
MAX_ALIAS_EXPANSION = 16 * 2**20

# In a file of more characters than this, a List is read an item at a time.
LARGE = 2**20
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"


class ParseError(Exception):
    def __init__(self, line: int, cause: str, *, is_certain: bool = False) -> None:
        super().__init__(cause)
        self.line = line
        # Whether it is a mistake in any format that the text could be in.
        self.is_certain = is_certain


class DuplicateKey(msgspec.Struct, frozen=True):
    path: FieldPath
    line: int


class Document(msgspec.Struct, frozen=True):
    value: Any
    # The line of a field, or of its nearest parent that is written.
    line_of: Callable[[FieldPath], int]
    duplicates: list[DuplicateKey]
    # A large List comes as several documents. This is the index of the first item in this one.
    first_item: int = 0


def is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        parents = {id(each): each for each in level if isinstance(each, dict | list)}.values()
        level = [child for each in parents for child in (each.values() if isinstance(each, dict) else each)]
        if not level:
            return False
    return any(isinstance(each, dict | list) for each in level)
