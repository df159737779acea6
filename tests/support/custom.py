"""Objects of custom kinds."""

from tests.support.objects import container


def template(cpu=1, labels=None, **spec):
    return {"metadata": {"labels": labels or {}}, "spec": {"containers": [container(cpu=cpu)], **spec}}


def custom(api_version, kind, spec, namespace="team", name="job"):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec}


def ray_cluster(head=1, namespace="team", **workers):
    groups = [{"groupName": name, "replicas": 1, "template": template(cpu)} for name, cpu in workers.items()]
    spec = {"headGroupSpec": {"template": template(head)}, "workerGroupSpecs": groups}
    return custom("ray.io/v1", "RayCluster", spec, namespace)


def definition(group, kind, plural, *versions, scope="Namespaced"):
    """A CRD that keeps whatever it is given."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = [{"name": each, "served": True, "storage": each == versions[0], "schema": schema} for each in versions]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved, a test"}},
        "spec": {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": served},
    }
