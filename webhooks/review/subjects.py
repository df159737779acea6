"""The pods that an object is, or would create."""

import msgspec

from webhooks.kube import kinds, workloads
from webhooks.kube.fields import FieldPath
from webhooks.kube.objects import Pod
from webhooks.review.request import Reviewed


class Subject(msgspec.Struct, frozen=True, gc=False):
    pod: Pod
    # Where its template is in the object. A Pod's is empty.
    path: FieldPath = ()
    # What pairs it with its earlier self in an update.
    name: FieldPath = ()

    def locate(self, path: FieldPath) -> FieldPath:
        """From a field of the pod to that field in the object."""
        return (*self.path, *path)


def subjects_of(kind: kinds.Kind, value: Reviewed) -> list[Subject]:
    if isinstance(value, Pod):
        return [Subject(value)]
    if isinstance(value, workloads.Workload):
        return [Subject(workloads.pod_of(kind, value), workloads.template_path(kind))]
    return []
