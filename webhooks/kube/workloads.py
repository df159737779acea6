"""Objects that hold a pod template, and the pod that each would create."""

from msgspec.structs import replace

from webhooks.kube import kinds
from webhooks.kube.fields import FieldPath
from webhooks.kube.objects import Metadata, Pod, PodMetadata, Struct
from webhooks.kube.selectors import LabelSelector


class _JobSpec(Struct, frozen=True):
    template: Pod | None = None
    manual_selector: bool | None = None


class _JobTemplate(Struct, frozen=True):
    spec: _JobSpec = _JobSpec()


class WorkloadSpec(_JobSpec, frozen=True):
    job_template: _JobTemplate = _JobTemplate()


class Workload(Struct, frozen=True):
    metadata: Metadata = Metadata()
    spec: WorkloadSpec = WorkloadSpec()


class DaemonSetSpec(Struct, frozen=True):
    template: Pod
    selector: LabelSelector = LabelSelector()


class DaemonSet(Struct, frozen=True):
    metadata: Metadata
    spec: DaemonSetSpec

    def trimmed(self) -> "DaemonSet":
        """Only what decides where its pods run and how large they are."""
        template = Pod(PodMetadata(labels=self.spec.template.metadata.labels), self.spec.template.spec)
        return DaemonSet(Metadata(self.metadata.name, self.metadata.namespace), DaemonSetSpec(template))


def template_path(kind: kinds.Kind) -> FieldPath:
    if kind is kinds.POD:
        return ()
    return ("spec", "jobTemplate", "spec", "template") if kind is kinds.CRON_JOB else ("spec", "template")


def pod_of(kind: kinds.Kind, workload: Workload) -> Pod:
    spec = workload.spec.job_template.spec if kind is kinds.CRON_JOB else workload.spec
    pod = spec.template or Pod()
    if kind.group != "batch" or spec.manual_selector:
        return pod
    # The API server gives a Job's pods these labels, and they are how a podSelector picks out jobs.
    generated = dict.fromkeys(("batch.kubernetes.io/job-name", "job-name"), workload.metadata.name)
    return replace(pod, metadata=replace(pod.metadata, labels=generated | (pod.metadata.labels or {})))
