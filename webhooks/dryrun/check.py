"""`check`: the verdict that the cluster would give each manifest.

Files are read twice and never held: once, if they may hold a fact, and once to be judged.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from webhooks.dryrun import reading, sources
from webhooks.dryrun.api_server import ApiServer
from webhooks.dryrun.judging import Judge
from webhooks.dryrun.results import Report
from webhooks.dryrun.sources import Source
from webhooks.errors import FileError
from webhooks.facts import FACT_KINDS, Facts
from webhooks.facts.snapshot import read_fact
from webhooks.kube import kinds
from webhooks.kube.objects import UserInfo
from webhooks.manifests import files
from webhooks.policy import Policy

# A Node among the files is there to be judged, and says nothing of the cluster.
_FILE_FACTS = {type_meta: kind for type_meta, kind in FACT_KINDS.items() if kind is not kinds.NODE}
_MAY_HOLD_A_FACT = re.compile("|".join(kind.name for kind in _FILE_FACTS.values()))
_OBJECTS_PER_PART = 200


@dataclass(frozen=True, kw_only=True)
class Options:
    namespace: str = "default"
    user: UserInfo | None = None
    exclude: Sequence[str] = ()
    render: bool = True
    named_must_be_manifests: bool = True
    # Whether the report needs each object, as read and as admitted.
    keep_objects: bool = True


class Check:
    def __init__(self, paths: Iterable[str], policy: Policy, facts: Facts, options: Options) -> None:
        """Facts among the files are added to `facts`, whatever their order, as one apply would create them."""
        self._options, self._opening = options, Report()
        self.sources = sources.find(
            paths, self._opening, namespace=options.namespace, exclude=options.exclude, render=options.render
        )
        # A namespace that the facts lack is yet to be made, with labels that nobody here knows.
        facts.unread.add(kinds.NAMESPACE)
        for source in self.sources:
            # The second reading reports a file's faults.
            with contextlib.suppress(FileError):
                self._add_facts(source, facts)
        self._facts, self._policy = facts, policy

    def _add_facts(self, source: Source, facts: Facts) -> None:
        if not _MAY_HOLD_A_FACT.search(files.decode(source.path, source.read())):
            return
        for found in reading.objects_in(source):
            if kind := _FILE_FACTS.get(found.manifest.type_meta):
                try:
                    facts.put(read_fact(found.manifest, kind, self._options.namespace))
                except FileError as error:
                    self._opening.errors.append(error)

    def _parts_of(self, source: Source, policy: Policy) -> Iterator[Report]:
        options, part = self._options, Report()
        judge = Judge(
            ApiServer(policy, self._facts, options.user), options.namespace, keep_objects=options.keep_objects
        )
        try:
            for count, found in enumerate(reading.objects_in(source), 1):
                judge.add(found, part, must_be_manifest=source.is_named and options.named_must_be_manifests)
                if count % _OBJECTS_PER_PART == 0:
                    yield part
                    part = Report()
        except FileError as error:
            part.errors.append(FileError(sources.shown(source.path), error.line, error.cause))
        yield part

    def parts(self, policy: Policy | None = None) -> Iterator[Report]:
        """The report in pieces and in order, so that a caller need not hold it all."""
        yield self._opening
        for source in self.sources:
            yield from self._parts_of(source, policy or self._policy)


def check(paths: Iterable[str], policy: Policy, facts: Facts, options: Options | None = None) -> Report:
    return Report.joined(Check(paths, policy, facts, options or Options()).parts())
