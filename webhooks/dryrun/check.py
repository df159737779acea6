"""`check`: the verdict that the cluster would give each manifest."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

import jsonpatch
import msgspec
from msgspec.structs import replace

from webhooks.dryrun import sources
from webhooks.dryrun.api_server import ApiServer
from webhooks.dryrun.results import Report, Result
from webhooks.errors import FileError
from webhooks.facts import FACT_KINDS, Facts
from webhooks.facts.snapshot import read_fact
from webhooks.kube import kinds, resources, workloads
from webhooks.kube.fields import FieldError, dotted
from webhooks.kube.objects import Node, Pod, UserInfo
from webhooks.kube.patch import Operation
from webhooks.manifests.document import DuplicateKey
from webhooks.manifests.manifest import Manifest, without_nulls
from webhooks.policy import Policy
from webhooks.review.finding import Finding, Outcome, Reason
from webhooks.review.request import SUBJECT_KINDS, SUBJECT_TYPES, Reviewed

T = TypeVar("T")

_JUDGED_BY_NAME = {kind.name.lower(): kind for kind in SUBJECT_TYPES}


class Progress(Protocol):
    def __call__(self, items: Sequence[T], doing: str, /) -> Iterable[T]: ...


def check(
    paths: Iterable[str],
    policy: Policy,
    facts: Facts,
    *,
    namespace: str = "default",
    user: UserInfo | None = None,
    named_must_be_manifests: bool = True,
    progress: Progress = lambda items, _: items,
) -> Report:
    """Facts among the files are added to `facts` first, whatever their order, as one apply would create them."""
    report = Report()
    manifests = [
        manifest
        for file, is_named in progress(list(sources.find_files(paths, report).items()), "Reading")
        for manifest in sources.read_manifests(file, report, is_named=is_named and named_must_be_manifests)
    ]
    for manifest in manifests:
        if (kind := FACT_KINDS.get(manifest.type_meta)) and kind is not kinds.NODE:
            try:
                facts.put(read_fact(manifest, kind, namespace))
            except FileError as error:
                report.errors.append(error)
    api_server, report.objects = ApiServer(policy, facts, user), []
    for manifest in progress(manifests, "Checking"):
        result = None
        try:
            result = _judge(manifest, api_server, namespace)
        except FieldError as error:
            report.errors.append(manifest.error(error))
        else:
            if result:
                report.results.append(result)
            else:
                report.skipped += 1
                report.notices += _notices(manifest)
        report.objects.append(result or manifest)
    return report


def _judge(manifest: Manifest, api_server: ApiServer, default_namespace: str) -> Result | None:
    kind = SUBJECT_KINDS.get(manifest.type_meta)
    if kind is None:
        return None
    subject = manifest.typed(SUBJECT_TYPES[kind])
    if isinstance(subject, workloads.Workload) and subject.metadata.controller:
        return None
    _check_well_formed(kind, subject)
    metadata = subject.metadata
    namespace = "" if kind is kinds.NODE else metadata.namespace or default_namespace
    verdict = api_server.create(kind, subject, namespace)
    if manifest.duplicates:
        repeats = [
            Finding("manifest", Reason.DUPLICATE_KEY, Outcome.WARN, _repeat(each), each.path)
            for each in manifest.duplicates
        ]
        verdict = replace(verdict, warnings=[*repeats, *verdict.warnings])
    admitted: Callable[[], dict[str, Any]] = functools.partial(_admitted, manifest, kind, namespace, verdict.changes)
    name = metadata.name or metadata.generate_name
    return Result(kind.name, namespace, name, verdict, manifest, None if verdict.violations else admitted)


def _check_well_formed(kind: kinds.Kind, subject: Reviewed) -> None:
    if isinstance(subject, Node):
        return
    pod = subject if isinstance(subject, Pod) else workloads.pod_of(kind, subject)
    try:
        resources.check_pod_quantities(pod.spec)
    except FieldError as error:
        raise error.under(*workloads.template_path(kind)) from None


def _repeat(duplicate: DuplicateKey) -> str:
    return f"{dotted(duplicate.path)} is written twice, and kubectl keeps only the last. Merge the two"


def _notices(manifest: Manifest) -> list[FileError]:
    notices = [FileError(manifest.file, each.line, _repeat(each)) for each in manifest.duplicates]
    api_version, name = manifest.type_meta
    kind = _JUDGED_BY_NAME.get(name.lower())
    # A group with a dot belongs to a custom resource that only shares the name.
    if kind and manifest.type_meta != kind.type_meta and "." not in api_version:
        cause = f"skipped: clusters serve {kind.api_version} {kind.name}, not {api_version} {name}"
        notices.append(FileError(manifest.file, manifest.line(("apiVersion",)), cause))
    return notices


def _admitted(manifest: Manifest, kind: kinds.Kind, namespace: str, changes: Sequence[Operation]) -> dict[str, Any]:
    value = without_nulls(manifest.value)
    if kind in kinds.WORKLOADS:
        name = value.get("metadata", {}).get("name", "")
        for step in workloads.template_path(kind):
            value = value.get(step, {})
        metadata = value.get("metadata", {})
        kept = {key: metadata[key] for key in ("labels", "annotations") if key in metadata}
        value = kinds.POD.manifest(metadata={"generateName": f"{name}-", **kept}, spec=value.get("spec", {}))
    value.setdefault("metadata", {}).update({"namespace": namespace} if namespace else {})
    value.setdefault("spec", {})
    # The manifest has none of the managedFields that the API server would add.
    changes = [each for each in changes if not each.path.startswith("/metadata/managedFields/")]
    # Through JSON, so that the result shares nothing with the policy or the facts.
    admitted: dict[str, Any] = jsonpatch.apply_patch(
        value, msgspec.json.decode(msgspec.json.encode(changes)), in_place=True
    )
    _drop_empty_fields(admitted["spec"])
    return admitted


def _drop_empty_fields(spec: dict[str, Any]) -> None:
    """The API server stores no empty text and no empty collection in the fields that we read."""
    for entry in (*spec.get("tolerations", ()), *spec.get("taints", ())):
        for key in [key for key, item in entry.items() if item == ""]:
            del entry[key]
    for key in ("priorityClassName", "nodeName", "nodeSelector", "tolerations", "overhead", "initContainers"):
        if key in spec and not spec[key]:
            del spec[key]
