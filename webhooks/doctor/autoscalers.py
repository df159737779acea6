"""Whether something adds nodes that `fit` cannot foresee."""

from collections.abc import AsyncIterator

from webhooks.cluster.live_facts import each_fact
from webhooks.doctor.diagnosis import Diagnosis, Examination, fine, warning
from webhooks.facts import karpenter
from webhooks.kube import kinds
from webhooks.kube.objects import Node, Versioned

_STATUS = "cluster-autoscaler-status"
# Keys of taints and labels that autoscalers leave on nodes.
_MARKS = {
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/provisioner-name",
    "spotinst.io/node-lifecycle",
    "provisioner.cast.ai/managed-by",
}


async def _signs(exam: Examination) -> AsyncIterator[str]:
    if await exam.api.get(kinds.CONFIG_MAP, Versioned, _STATUS, "kube-system"):
        yield f"ConfigMap kube-system/{_STATUS}"
    sees_karpenter = bool([each async for each in each_fact(exam.api, kinds.NODE_POOL)])
    marks = _MARKS if sees_karpenter else _MARKS | {karpenter.POOL_LABEL}
    async for node in exam.api.each(kinds.NODE, Node):
        for key in sorted(marks & {*(node.metadata.labels or ()), *(each.key for each in node.spec.taints or ())}):
            yield f"{key} on node {node.metadata.name}"
    async for deployment in exam.api.each(kinds.DEPLOYMENT, Versioned):
        if "cluster-autoscaler" in deployment.metadata.name:
            yield f"Deployment {deployment.metadata.namespace}/{deployment.metadata.name}"


async def autoscalers(exam: Examination) -> AsyncIterator[Diagnosis]:
    if any(each.needs_declared_pools for each in exam.policy.pod_sections):
        if signs := [each async for each in _signs(exam)]:
            yield warning(
                f"an autoscaler seems to add nodes ({signs[0]}), and fit cannot see its pools; "
                "enforced, it would deny a pod that needs a pool with no node today",
                "Declare the pools in fit.nodePools, starting from `kube-admit snapshot --pools`",
            )
        else:
            yield fine("there is no sign of an autoscaler whose pools fit cannot see")
