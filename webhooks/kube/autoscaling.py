"""Karpenter's NodePool, and the DeviceClass through which resource claims can stand in for a device plugin."""

from webhooks.kube.objects import Labels, Name, Requirement, Struct, Taint
from webhooks.kube.quantity import ResourceList


class NodeClassReference(Struct, frozen=True):
    group: str = ""
    kind: str = ""
    name: str = ""


class NodeClaimSpec(Struct, frozen=True):
    requirements: list[Requirement] | None = None
    taints: list[Taint] | None = None
    startup_taints: list[Taint] | None = None
    node_class_ref: NodeClassReference | None = None


class NodeClaimMetadata(Struct, frozen=True):
    labels: Labels | None = None


class NodeClaimTemplate(Struct, frozen=True):
    metadata: NodeClaimMetadata = NodeClaimMetadata()
    spec: NodeClaimSpec = NodeClaimSpec()


class NodePoolSpec(Struct, frozen=True):
    template: NodeClaimTemplate = NodeClaimTemplate()
    limits: ResourceList | None = None
    # Given for a pool of a fixed size, which no pod makes grow.
    replicas: int | None = None


class NodePool(Struct, frozen=True):
    metadata: Name
    spec: NodePoolSpec = NodePoolSpec()


class DeviceClassSpec(Struct, frozen=True):
    extended_resource_name: str | None = None


class DeviceClass(Struct, frozen=True):
    metadata: Name
    spec: DeviceClassSpec = DeviceClassSpec()
