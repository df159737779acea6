# ../policy.yaml in Rego. It does less than kube-admit: no fix, no pod-level resources, no globalDefault class.
package rules

workload := input.request.object if input.request

else := input

namespace := input.request.namespace if input.request

else := input.metadata.namespace

spec := workload.spec if workload.kind == "Pod"

else := workload.spec.jobTemplate.spec.template.spec if workload.kind == "CronJob"

else := workload.spec.template.spec

untrusted if data.namespaces[namespace].trust == "untrusted"

batch if startswith(namespace, "batch-")

runtime_name := spec.runtimeClassName if spec.runtimeClassName

else := "gvisor" if untrusted

runtime := data.runtime_classes[runtime_name]

priority_name := spec.priorityClassName if spec.priorityClassName

else := "low" if batch

else := "normal"

priority := data.priority_classes[priority_name]

patch contains {"op": "add", "path": "/spec/runtimeClassName", "value": runtime_name} if not spec.runtimeClassName

patch contains {"op": "add", "path": "/spec/overhead", "value": runtime.overhead.podFixed} if not spec.overhead

patch contains {"op": "add", "path": "/spec/nodeSelector", "value": selector} if {
	own := object.get(spec, "nodeSelector", {})
	selector := object.union(own, runtime.scheduling.nodeSelector)
	selector != own
}

patch contains {"op": "add", "path": "/spec/tolerations/-", "value": toleration} if {
	some toleration in runtime.scheduling.tolerations
	not toleration in spec.tolerations
}

patch contains {"op": "add", "path": concat("", ["/spec/", field]), "value": value} if {
	some field, value in {
		"priorityClassName": priority_name,
		"priority": priority.value,
		"preemptionPolicy": priority.preemptionPolicy,
	}
	object.get(spec, field, null) != value
}

amount(quantity) := quantity if is_number(quantity)

else := units.parse(quantity)

request(container, resource) := amount(quantity) if quantity := container.resources.requests[resource]

else := amount(quantity) if quantity := container.resources.limits[resource]

else := 0

inits := object.get(spec, "initContainers", [])

sidecars_before(index, resource) := sum([request(container, resource) |
	some container in array.slice(inits, 0, index)
	container.restartPolicy == "Always"
])

default overhead(_) := 0

overhead(resource) := amount(runtime.overhead.podFixed[resource])

total(resource) := overhead(resource) + max(array.concat([running], starting)) if {
	running := sum([request(container, resource) | some container in spec.containers]) + sidecars_before(count(inits), resource)
	starting := [(request(container, resource) + sidecars_before(index, resource)) | some index, container in inits]
}

violations contains sprintf("pod requests %v %s; the most is %v", [requested, resource, most]) if {
	some resource, most in {"cpu": 8, "memory": 34359738368}
	requested := total(resource)
	requested > most
}

violations contains sprintf("container %s requests more than 6 cpu", [container.name]) if {
	some container in array.concat(spec.containers, inits)
	request(container, "cpu") > 6
}

violations contains sprintf("runtimeClassName %s is not allowed", [runtime_name]) if {
	untrusted
	runtime_name != "gvisor"
}

violations contains sprintf("priorityClassName %s is not allowed", [priority_name]) if {
	batch
	not priority_name in {"low", "normal"}
}

violations contains "a toleration covers the reserved taint example.com/sandbox" if {
	some toleration in spec.tolerations
	object.get(toleration, "key", "") in {"", "example.com/sandbox"}
	not brought(toleration)
}

brought(toleration) if {
	some given in runtime.scheduling.tolerations
	given.effect == toleration.effect
}
