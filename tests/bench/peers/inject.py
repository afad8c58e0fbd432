"""Lastcall's injection as a kopf handler, for the benchmark's pod and pods like it.

Run from a folder with tls.crt, tls.key and parts.json. That holds the fixed pieces, so
kopf has less to work out than Lastcall has.
"""

import json
import os
from pathlib import Path
from typing import Any

import kopf

PARTS = json.loads(Path("parts.json").read_text())["parts"]


@kopf.on.startup()
def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
    settings.posting.enabled = False
    settings.admission.server = kopf.WebhookServer(
        addr="127.0.0.1",
        port=int(os.environ["PORT"]),
        certfile="tls.crt",
        pkeyfile="tls.key",
    )


@kopf.on.mutate("pods", id="mutate", labels={"lastcall.dev/inject": "true"})
def inject(
    spec: kopf.Spec, annotations: kopf.Annotations, patch: kopf.Patch, **_: Any
) -> None:
    init_containers = spec.get("initContainers", [])
    if any(container["name"] == "lastcall" for container in init_containers):
        return
    containers = [dict(container) for container in spec["containers"]]
    wanted = annotations.get("lastcall.dev/container")
    user = next((c for c in containers if c["name"] == wanted), containers[0])
    user["volumeMounts"] = [*user.get("volumeMounts", []), PARTS["mount"]]
    user["lifecycle"] = PARTS["lifecycle"] | user.get("lifecycle", {})
    grace = spec["terminationGracePeriodSeconds"]
    patch.metadata.annotations["lastcall.dev/link"] = PARTS["link"]
    patch.spec.update(
        containers=containers,
        initContainers=[*init_containers, PARTS["sidecar"]],
        volumes=[*spec.get("volumes", []), *PARTS["volumes"]],
        tolerations=[*spec.get("tolerations", []), PARTS["toleration"]],
        nodeSelector=PARTS["nodeSelector"] | spec.get("nodeSelector", {}),
        terminationGracePeriodSeconds=grace + PARTS["wait"],
    )
