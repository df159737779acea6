"""The custom kinds that hold pod templates, and where they hold them. A new kind is one row of `KNOWN`.

In a path, `[*]` is every item of a list and `*` is every value of a mapping.
"""

from webhooks.kube.objects import Struct


class CustomKind(Struct, frozen=True):
    group: str
    kind: str
    resource: str
    # Paths to a PodTemplateSpec, to a bare PodSpec, and to a whole object of any kind.
    templates: tuple[str, ...] = ()
    pod_specs: tuple[str, ...] = ()
    wrapped: tuple[str, ...] = ()
    is_namespaced: bool = True


_TEMPLATE = ("spec.template",)
_ANALYSIS = ("spec.metrics[*].provider.job.spec.template",)
_LEADER_AND_WORKER = ("spec.leaderWorkerTemplate.leaderTemplate", "spec.leaderWorkerTemplate.workerTemplate")


def _ray_cluster(at: str) -> tuple[str, ...]:
    return f"{at}.headGroupSpec.template", f"{at}.workerGroupSpecs[*].template"


def _ray_job(at: str) -> tuple[str, ...]:
    return *_ray_cluster(f"{at}.rayClusterSpec"), f"{at}.submitterPodTemplate"


KNOWN = (
    CustomKind("argoproj.io", "Rollout", "rollouts", _TEMPLATE),
    CustomKind("argoproj.io", "Experiment", "experiments", ("spec.templates[*].template",)),
    CustomKind("argoproj.io", "AnalysisRun", "analysisruns", _ANALYSIS),
    CustomKind("argoproj.io", "AnalysisTemplate", "analysistemplates", _ANALYSIS),
    CustomKind("argoproj.io", "ClusterAnalysisTemplate", "clusteranalysistemplates", _ANALYSIS, is_namespaced=False),
    CustomKind("jobset.x-k8s.io", "JobSet", "jobsets", ("spec.replicatedJobs[*].template.spec.template",)),
    CustomKind("leaderworkerset.x-k8s.io", "LeaderWorkerSet", "leaderworkersets", _LEADER_AND_WORKER),
    CustomKind("ray.io", "RayCluster", "rayclusters", _ray_cluster("spec")),
    CustomKind("ray.io", "RayJob", "rayjobs", _ray_job("spec")),
    CustomKind("ray.io", "RayService", "rayservices", _ray_cluster("spec.rayClusterConfig")),
    CustomKind("ray.io", "RayCronJob", "raycronjobs", _ray_job("spec.jobTemplate")),
    CustomKind("kubeflow.org", "PyTorchJob", "pytorchjobs", ("spec.pytorchReplicaSpecs.*.template",)),
    CustomKind("kubeflow.org", "TFJob", "tfjobs", ("spec.tfReplicaSpecs.*.template",)),
    CustomKind("kubeflow.org", "XGBoostJob", "xgboostjobs", ("spec.xgbReplicaSpecs.*.template",)),
    CustomKind("kubeflow.org", "PaddleJob", "paddlejobs", ("spec.paddleReplicaSpecs.*.template",)),
    CustomKind("kubeflow.org", "JAXJob", "jaxjobs", ("spec.jaxReplicaSpecs.*.template",)),
    CustomKind("kubeflow.org", "MPIJob", "mpijobs", ("spec.mpiReplicaSpecs.*.template",)),
    CustomKind("workload.codeflare.dev", "AppWrapper", "appwrappers", wrapped=("spec.components[*].template",)),
    CustomKind("batch.volcano.sh", "Job", "jobs", ("spec.tasks[*].template",)),
    CustomKind("keda.sh", "ScaledJob", "scaledjobs", ("spec.jobTargetRef.template",)),
    CustomKind("serving.knative.dev", "Service", "services", _TEMPLATE),
    CustomKind("apps.kruise.io", "CloneSet", "clonesets", _TEMPLATE),
    CustomKind("apps.kruise.io", "StatefulSet", "statefulsets", _TEMPLATE),
    CustomKind("apps.kruise.io", "DaemonSet", "daemonsets", _TEMPLATE),
    CustomKind("apps.openshift.io", "DeploymentConfig", "deploymentconfigs", _TEMPLATE),
)
