# Lastcall's injection as an OPA policy, for the benchmark's pod and pods like it.
# `data.parts` holds the fixed pieces, so OPA has less to work out than Lastcall has.
package system

pod := input.request.object

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": object.union({"uid": input.request.uid, "allowed": true}, mutation),
}

default mutation := {}

mutation := {"patchType": "JSONPatch", "patch": base64.encode(json.marshal(patch))} if {
	input.request.operation == "CREATE"
	pod.metadata.labels["lastcall.dev/inject"] == "true"
	not injected
}

injected if pod.spec.initContainers[_].name == "lastcall"

default user := 0

user := i if {
	some i, container in pod.spec.containers
	container.name == pod.metadata.annotations["lastcall.dev/container"]
}

user_path := sprintf("/spec/containers/%d", [user])

add(path, value) := {"op": "add", "path": path, "value": value}

append(parent, path, key, items) := [add(concat("/", [path, key, "-"]), item) | some item in items] if {
	parent[key]
} else := [add(concat("/", [path, key]), items)]

merge(parent, path, key, members) := [add(concat("/", [path, key]), object.union(members, object.get(parent, key, {})))]

patch := [operation |
	some operations in [
		append(pod.spec, "/spec", "initContainers", [data.parts.sidecar]),
		append(pod.spec, "/spec", "volumes", data.parts.volumes),
		append(pod.spec, "/spec", "tolerations", [data.parts.toleration]),
		[add("/metadata/annotations/lastcall.dev~1link", data.parts.link)],
		merge(pod.spec, "/spec", "nodeSelector", data.parts.nodeSelector),
		append(pod.spec.containers[user], user_path, "volumeMounts", [data.parts.mount]),
		merge(pod.spec.containers[user], user_path, "lifecycle", data.parts.lifecycle),
		[add("/spec/terminationGracePeriodSeconds", pod.spec.terminationGracePeriodSeconds + data.parts.wait)],
	]
	some operation in operations
]
