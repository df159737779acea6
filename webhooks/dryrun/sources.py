"""The manifests under the paths that a user names."""

import os
from collections.abc import Iterable, Iterator

from webhooks.dryrun.results import Report
from webhooks.errors import FileError
from webhooks.manifests import files
from webhooks.manifests.manifest import Manifest, manifests_in
from webhooks.review.request import SUBJECT_TYPES

_SUFFIXES = (".yaml", ".yml", ".json")
_JUDGED_NAMES = {kind.name for kind in SUBJECT_TYPES}


def find_files(paths: Iterable[str], report: Report) -> dict[str, bool]:
    """Each file once, with whether the user named it rather than a folder above it."""
    found: dict[str, bool] = {}

    def unreadable(error: OSError) -> None:
        report.errors.append(FileError(error.filename, None, f"cannot be read: {error.strerror}"))

    for path in paths:
        if not os.path.isdir(path):
            found[os.path.normpath(path)] = True
            continue
        for folder, folders, names in os.walk(path, onerror=unreadable):
            folders[:] = sorted(set(folders) - {".git"})
            for name in sorted(names):
                if name.lower().endswith(_SUFFIXES):
                    found.setdefault(os.path.normpath(os.path.join(folder, name)), False)
    return found


def read_manifests(file: str, report: Report, *, is_named: bool) -> Iterator[Manifest]:
    # A name need not be UTF-8, and a report must be.
    shown = os.fsencode(file).decode(errors="backslashreplace")
    try:
        for document in files.parse(file, files.read_bytes(file)):
            for manifest in manifests_in(shown, document):
                api_version, kind = manifest.type_meta
                if api_version and kind:
                    yield manifest
                elif is_named or kind in _JUDGED_NAMES:
                    lacking = "apiVersion" if kind else "kind"
                    cause = f"is not a Kubernetes manifest: it has no {lacking}"
                    report.errors.append(FileError(shown, manifest.line(), cause))
                else:
                    report.skipped += 1
    except FileError as error:
        report.errors.append(FileError(shown, error.line, error.cause))
