# Written by scripts/render-install.
argoproj.io:
- rollouts
- experiments
- analysisruns
- analysistemplates
- clusteranalysistemplates
- workflows
- workflowtemplates
- clusterworkflowtemplates
- cronworkflows
jobset.x-k8s.io:
- jobsets
leaderworkerset.x-k8s.io:
- leaderworkersets
ray.io:
- rayclusters
- rayjobs
- rayservices
- raycronjobs
kubeflow.org:
- pytorchjobs
- tfjobs
- xgboostjobs
- paddlejobs
- jaxjobs
- mpijobs
- notebooks
- experiments
workload.codeflare.dev:
- appwrappers
keda.sh:
- scaledjobs
serving.knative.dev:
- services
- configurations
- revisions
apps.kruise.io:
- clonesets
- statefulsets
- daemonsets
- broadcastjobs
- advancedcronjobs
- uniteddeployments
- sidecarsets
apps.openshift.io:
- deploymentconfigs
game.kruise.io:
- gameserversets
batch.volcano.sh:
- jobs
- cronjobs
flow.volcano.sh:
- jobtemplates
- jobflows
training.volcano.sh:
- hyperjobs
sources.knative.dev:
- containersources
sinks.knative.dev:
- jobsinks
trainer.kubeflow.org:
- trainingruntimes
- clustertrainingruntimes
- trainjobs
sparkoperator.k8s.io:
- sparkapplications
- scheduledsparkapplications
- sparkconnects
spark.apache.org:
- sparkapplications
- sparkclusters
flink.apache.org:
- flinkdeployments
- flinkbluegreendeployments
- flinksessionjobs
kubernetes.dask.org:
- daskclusters
- daskworkergroups
- daskjobs
agents.x-k8s.io:
- sandboxes
extensions.agents.x-k8s.io:
- sandboxtemplates
- sandboxclaims
- sandboxwarmpools
serving.kserve.io:
- inferenceservices
- inferencegraphs
- servingruntimes
- clusterservingruntimes
- llminferenceservices
tekton.dev:
- tasks
- clustertasks
- pipelines
- taskruns
- pipelineruns
kubevirt.io:
- virtualmachines
- virtualmachineinstances
- virtualmachineinstancereplicasets
pool.kubevirt.io:
- virtualmachinepools
postgresql.cnpg.io:
- clusters
- poolers
kafka.strimzi.io:
- kafkas
- kafkanodepools
- kafkaconnects
- kafkamirrormakers
- kafkamirrormaker2s
- kafkabridges
elasticsearch.k8s.elastic.co:
- elasticsearches
kibana.k8s.elastic.co:
- kibanas
apm.k8s.elastic.co:
- apmservers
enterprisesearch.k8s.elastic.co:
- enterprisesearches
maps.k8s.elastic.co:
- elasticmapsservers
logstash.k8s.elastic.co:
- logstashes
beat.k8s.elastic.co:
- beats
agent.k8s.elastic.co:
- agents
monitoring.coreos.com:
- prometheuses
- prometheusagents
- alertmanagers
- thanosrulers
agones.dev:
- gameservers
- gameserversets
- fleets
actions.github.com:
- autoscalingrunnersets
- ephemeralrunnersets
- ephemeralrunners
actions.summerwind.dev:
- runnersets
- runners
- runnerreplicasets
- runnerdeployments
