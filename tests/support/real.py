"""The pods and workloads in a folder of real manifests."""

from demonstration import own_manifests
from webhooks.manifests.manifest import without_nulls
from webhooks.review.request import SUBJECT_KINDS


def objects_in(folder):
    found = (without_nulls(each.value) for each in own_manifests.read([str(folder)]) if each.type_meta in SUBJECT_KINDS)
    return [each for each in found if each["kind"] != "Node"]


def pods_in(folder, namespace):
    pods = [each if each["kind"] == "Pod" else own_manifests.pod_of(each) for each in objects_in(folder)]
    return [each | {"metadata": each["metadata"] | {"namespace": namespace}} for each in pods]
