"""What there is to read under the paths that a user names: files, and folders that must be rendered."""

import fnmatch
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from webhooks.dryrun.repository import kustomizations, rendering
from webhooks.dryrun.repository.kustomizations import Kustomization
from webhooks.dryrun.results import Origin, Report, Result, Skipped, Verdict
from webhooks.errors import FileError
from webhooks.manifests import files
from webhooks.review.finding import Finding, Outcome, Reason

_SUFFIXES = (".yaml", ".yml", ".json")
_CHART = "Chart.yaml"


@dataclass(frozen=True)
class Source:
    # A file, or a folder that was rendered.
    path: str
    # Whether the user named it, rather than a folder above it.
    is_named: bool = False
    # What cannot be read a second time.
    data: bytes | None = None
    renderer: Literal["helm", "kustomize"] | None = None
    # The folder that kustomize's origin annotations are relative to.
    origins: str = ""

    def read(self) -> bytes:
        return files.read_bytes(self.path) if self.data is None else self.data


def shown(path: str) -> str:
    """A name need not be UTF-8, and a report must be."""
    return os.fsencode(path).decode(errors="backslashreplace")


class _Search:
    def __init__(self, report: Report, exclude: Sequence[str], *, render: bool) -> None:
        self._report, self._exclude, self._render = report, [os.path.normpath(each) for each in exclude], render
        # By real path, so that whatever is linked is taken once.
        self.found: dict[str, Source | Kustomization] = {}
        self.named: set[str] = set()
        self._folders: set[str] = set()

    def skip(self, path: str, why: str) -> None:
        self._report.skipped.append(Skipped(shown(path), why=why))

    def _is_excluded(self, path: str, root: str) -> bool:
        for glob in self._exclude:
            spellings = (path, os.path.relpath(path, root), os.path.basename(path))
            # `vendor/**` means the folder, whether or not it is rendered.
            patterns = {glob, glob.removeprefix("**/"), glob.removesuffix("/**").removesuffix("/*")}
            if any(fnmatch.fnmatchcase(spelling, pattern) for spelling in spellings for pattern in patterns):
                self.skip(path, f"it matches --exclude {glob}")
                return True
        return False

    def add(self, path: str) -> None:
        path = os.path.normpath(path)
        if self._is_excluded(path, os.curdir):
            return
        if self._render and os.path.basename(path) in (*kustomizations.NAMES, _CHART) and os.path.isfile(path):
            path = os.path.dirname(path) or os.curdir
        self.named.add(os.path.realpath(path))
        if not os.path.isdir(path):
            self.found[os.path.realpath(path)] = Source(path, is_named=True)
            return
        # Links come last, so that a folder is reported under its own name.
        links = [path]
        for link in links:
            self._walk(link, path, links)

    def _walk(self, folder: str, root: str, links: list[str]) -> None:
        real = os.path.realpath(folder)
        if real in self._folders:
            return
        self._folders.add(real)
        if self._render and kustomizations.file_in(folder):
            self.found[real] = kustomizations.read(folder)
        elif self._render and os.path.isfile(os.path.join(folder, _CHART)):
            self.found[real] = Source(folder, renderer="helm")
            return
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: (entry.is_dir(), entry.name))
        except OSError as error:
            self._report.errors.append(FileError(shown(folder), None, f"cannot be read: {error.strerror}"))
            return
        for entry in entries:
            path, is_folder = os.path.normpath(entry.path), entry.is_dir()
            is_wanted = entry.name != ".git" if is_folder else entry.name.lower().endswith(_SUFFIXES)
            if entry.is_symlink() and not is_wanted and not os.path.exists(path):
                self.skip(path, "it is a link that leads nowhere")
            if not is_wanted or self._is_excluded(path, root):
                continue
            if is_folder and entry.is_symlink():
                links.append(path)
            elif is_folder:
                self._walk(path, root, links)
            elif os.path.exists(path) and not entry.is_file():
                self.skip(path, "it is not a regular file")
            else:
                key = os.path.realpath(path) if entry.is_symlink() else os.path.join(real, entry.name)
                self.found.setdefault(key, Source(path))


def find(
    paths: Iterable[str],
    report: Report,
    *,
    namespace: str = "default",
    exclude: Sequence[str] = (),
    render: bool = True,
) -> list[Source]:
    """Adds to `report` whatever it passes over, cannot read or cannot render."""
    search, sources = _Search(report, exclude, render=render), []
    for path in paths:
        search.add(path)
    overlays = {real: each for real, each in search.found.items() if isinstance(each, Kustomization)}
    users = {used: each.folder for real, each in overlays.items() for used in each.uses if used != real}
    for real, each in search.found.items():
        is_named = real in search.named
        if isinstance(each, Kustomization):
            # Two that use each other must not both be left to the other.
            if real in users and real not in each.uses and not is_named:
                search.skip(each.folder, f"it is a base, judged through overlays such as {shown(users[real])}")
            elif each.is_component:
                search.skip(each.folder, "it is a kustomize component that no overlay here uses")
            else:
                sources += _rendered(each, namespace, report)
        elif each.renderer:
            sources += _rendered(each, namespace, report)
        elif is_named and not os.path.isfile(each.path):
            sources += _held(each, report)
        elif is_named or not (real in users or os.path.dirname(real) in overlays):
            sources.append(each)
        elif real not in users and os.path.basename(real) not in kustomizations.NAMES:
            search.skip(each.path, "the kustomization in its folder does not use it")
    return sources


def _held(source: Source, report: Report) -> list[Source]:
    """Standard input or a pipe, which can be read only once."""
    try:
        return [Source(source.path, is_named=True, data=source.read())]
    except FileError as error:
        report.errors.append(FileError(shown(source.path), None, error.cause))
        return []


def _rendered(what: Source | Kustomization, namespace: str, report: Report) -> list[Source]:
    if isinstance(what, Kustomization):
        kind, folder, file = "Kustomization", what.folder, kustomizations.file_in(what.folder) or what.folder
    else:
        kind, folder, file = "Chart", what.path, os.path.join(what.path, _CHART)
    try:
        if isinstance(what, Source):
            return [Source(folder, data=rendering.render(folder, namespace), renderer="helm")]
        data, origins = rendering.build(what)
        return [Source(folder, data=data, renderer="kustomize", origins=origins)]
    except (rendering.NotRendered, FileError) as error:
        why, file = shown(f"not rendered: {error}"), shown(os.path.normpath(file))
    warning = Finding("manifest", Reason.NOT_RENDERED, Outcome.WARN, why)
    report.results.append(
        Result(kind, "", shown(folder), Verdict(warnings=[warning]), Origin(file, 1), is_judged=False)
    )
    report.skipped.append(Skipped(file, 1, kind=kind, name=shown(folder), why=why))
    return []
