package webhook

import data.rules

review(response) := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": object.union({"uid": input.request.uid}, response),
}

mutate := review({"allowed": true, "patchType": "JSONPatch", "patch": base64.encode(json.marshal(rules.patch))})

validate := review({"allowed": true}) if count(rules.violations) == 0

else := review({"allowed": false, "status": {"code": 403, "message": concat("\n", rules.violations)}})
