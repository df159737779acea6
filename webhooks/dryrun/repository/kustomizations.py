"""What a kustomization uses, read without running anything."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from webhooks.errors import FileError
from webhooks.manifests import files

NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_INCLUDES = ("resources", "bases", "components")
_PLUGINS = ("generators", "transformers", "validators")
_FILE_FIELDS = {*_INCLUDES, *_PLUGINS, "path", "paths", "files", "envs", "env", "crds", "configurations"}
_FILE_FIELDS |= {"patches", "patchesStrategicMerge", "valuesFile", "additionalValuesFiles"}


@dataclass
class Kustomization:
    folder: str
    is_component: bool = False
    # The real paths of the files and folders that it uses, at any depth.
    uses: set[str] = field(default_factory=set)
    # What it would have to fetch.
    remote: list[str] = field(default_factory=list)


def file_in(folder: str) -> str | None:
    return next(filter(os.path.isfile, (os.path.join(folder, name) for name in NAMES)), None)


def read(folder: str) -> Kustomization:
    found, own = Kustomization(folder), file_in(folder) or ""
    found.is_component = any(value.get("kind") == "Component" for value in _mappings(own))
    pending = [own]
    while pending:
        file = pending.pop()
        for key, reference in (each for value in _mappings(file) for each in _references(value, "")):
            path = os.path.realpath(os.path.join(os.path.dirname(file), reference))
            if os.path.exists(path):
                if path not in found.uses and (inner := file_in(path) or (key in _PLUGINS and path)):
                    pending.append(inner)
                found.uses.add(path)
            elif key in _INCLUDES or re.match(r"\w+://|git@|github\.com", reference):
                found.remote.append(reference)
    return found


def _mappings(file: str) -> list[dict[str, object]]:
    try:
        return [each.value for each in files.parse(file, files.read_bytes(file)) if isinstance(each.value, dict)]
    except FileError:
        # kustomize says what is wrong with it.
        return []


def _references(value: object, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, child in value.items():
            yield from _references(child, name)
    elif isinstance(value, list):
        for child in value:
            yield from _references(child, key)
    elif isinstance(value, str) and key in _FILE_FIELDS and value.isprintable():
        yield key, value.split("=", 1)[-1] if key == "files" else value
