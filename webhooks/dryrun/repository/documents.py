"""The objects in a source, each with the place where a person wrote it."""

import bisect
import functools
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from webhooks.dryrun.repository.sources import Source, shown
from webhooks.dryrun.results import Origin
from webhooks.errors import FileError
from webhooks.kube.fields import FieldPath
from webhooks.manifests import files
from webhooks.manifests.manifest import Manifest, manifests_in

_ORIGIN = "config.kubernetes.io/origin"


class Found(msgspec.Struct, frozen=True):
    manifest: Manifest
    # Which of the source's documents holds it.
    document: int
    file: str
    # The object as it stands in that file. None for one that a template makes.
    written: Manifest | None
    rendered_from: str | None = None

    def line(self, path: FieldPath = ()) -> int:
        if self.written is self.manifest:
            return self.manifest.line(path)
        return self.written.line(_same_field(path, self.manifest.value, self.written.value)) if self.written else 1

    def origin(self, paths: Iterable[FieldPath] = ()) -> Origin:
        lines = {path: self.line(path) for path in paths}
        return Origin(self.file, self.line(), lines, self.document, self.manifest.path, self.rendered_from)


def _same_field(path: FieldPath, built: Any, written: Any) -> FieldPath:
    """A patch may reorder containers, so a list's item is found again by its name."""
    steps: list[str | int] = []
    try:
        for step in path:
            built = built[step]
            if isinstance(step, int) and isinstance(built, dict) and "name" in built:
                step = [item["name"] for item in written].index(built["name"])
            written = written[step]
            steps.append(step)
    except (LookupError, TypeError, ValueError):
        pass
    return tuple(steps)


def objects_in(source: Source) -> Iterator[Found]:
    """Those before a fault are yielded before `FileError` is raised."""
    name, data = shown(source.path), source.read()
    # Many objects come from one file, and each overlay of a base asks again.
    written_in = functools.cache(_written_in)
    comments = _source_comments(data) if source.renderer == "helm" else []
    for index, document in enumerate(files.parse(name, data)):
        for manifest in manifests_in(name, document):
            if source.renderer is None:
                yield Found(manifest, index, name, manifest)
                continue
            file = _template_of(manifest, source, comments) if comments else _take_origin(manifest, source)
            alike = [each for each in written_in(file) if each.type_meta == manifest.type_meta]
            # An overlay may put a prefix or a suffix on the name.
            written = max(
                (each for each in alike if each.name in manifest.name), key=lambda each: len(each.name), default=None
            )
            yield Found(manifest, index, shown(file), written, name)


def _written_in(file: str) -> list[Manifest]:
    try:
        return [each for document in files.parse(file, files.read_bytes(file)) for each in manifests_in(file, document)]
    except FileError:
        return []


def _source_comments(data: bytes) -> list[tuple[int, str]]:
    """Helm's `# Source: CHART/FILE` lines, by number."""
    lines = enumerate(data.decode(errors="replace").split("\n"), 1)
    return [(number, line.partition("/")[2].rstrip()) for number, line in lines if line.startswith("# Source: ")]


def _template_of(manifest: Manifest, source: Source, comments: list[tuple[int, str]]) -> str:
    above = bisect.bisect_left(comments, (manifest.line(), ""))
    return os.path.normpath(os.path.join(source.path, comments[above - 1][1] if above else ""))


def _take_origin(manifest: Manifest, source: Source) -> str:
    """Removes the annotation, which we asked for and the user did not."""
    metadata = manifest.value.get("metadata", {}) if isinstance(manifest.value, dict) else {}
    annotations = metadata.get("annotations") or {}
    path = re.search(r"^path: (.*)", annotations.pop(_ORIGIN, ""), re.MULTILINE)
    if not annotations:
        metadata.pop("annotations", None)
    if path is None:
        return source.path
    real = os.path.normpath(os.path.join(source.origins, path[1]))
    return os.path.normpath(os.path.join(source.path, os.path.relpath(real, os.path.realpath(source.path))))
