"""One side of a comparison: a namespace in a plain cluster, or in a tenant."""

import json
from dataclasses import dataclass, replace
from typing import Any

from tests.harness.process import Argument, Completed
from tests.harness.wait import wait_until
from tests.lab.image import IMAGE
from tests.lab.kubectl import Kubectl, Manifest
from tests.lab.tenant_lab import Api

_GROUPS = {
    "apps/v1": "DaemonSet Deployment ReplicaSet StatefulSet",
    "autoscaling/v2": "HorizontalPodAutoscaler",
    "batch/v1": "CronJob Job",
    "discovery.k8s.io/v1": "EndpointSlice",
    "networking.k8s.io/v1": "Ingress NetworkPolicy",
    "node.k8s.io/v1": "RuntimeClass",
    "policy/v1": "PodDisruptionBudget",
    "scheduling.k8s.io/v1": "PriorityClass",
    "storage.k8s.io/v1": "CSIDriver StorageClass",
}
_CLUSTER_WIDE = "CSIDriver Node PersistentVolume PriorityClass RuntimeClass StorageClass".split()
_APPLY = {"Content-Type": "application/apply-patch+yaml"}


class Refused(Exception):
    """The API refused a write."""


def _version_of(kind: str) -> str:
    return next((group for group, kinds in _GROUPS.items() if kind in kinds.split()), "v1")


def _plural_of(kind: str) -> str:
    name = kind.lower()
    if name.endswith("y"):
        return f"{name[:-1]}ies"
    return f"{name}es" if name.endswith("ss") else f"{name.removesuffix('s')}s"


def container(script: str, **fields: Any) -> Manifest:
    return {"name": "main", "image": IMAGE, "command": ["sh", "-ec", script], **fields}


def running(script: str = "exec sleep inf", **spec: Any) -> Manifest:
    """A pod's spec."""
    return {"terminationGracePeriodSeconds": 1, "containers": [container(script)], **spec}


def template(name: str, spec: Manifest) -> Manifest:
    """The part of a workload's spec that says which pods it has."""
    labels = {"app": name}
    pods = {"metadata": {"labels": labels}, "spec": spec}
    return {"selector": {"matchLabels": labels}, "template": pods}


@dataclass(frozen=True)
class Side:
    api: Api
    kubectl: Kubectl
    namespace: str
    dry_run: bool = False

    def within(self, namespace: str) -> "Side":
        self.api.create_namespace(namespace)
        root = f"/api/v1/namespaces/{namespace}/configmaps/kube-root-ca.crt"
        wait_until("its controllers", lambda: self.api.find(root) is not None)
        return replace(self, namespace=namespace)

    def path(self, kind: str, name: str = "") -> str:
        version = _version_of(kind)
        place = "" if kind in _CLUSTER_WIDE else f"/namespaces/{self.namespace}"
        root = "/api" if version == "v1" else "/apis"
        return f"{root}/{version}{place}/{_plural_of(kind)}/{name}".rstrip("/")

    def apply(self, kind: str, name: str, metadata: Any = None, **fields: Any) -> Any:
        about = {"name": name, "labels": {"app": name}, **(metadata or {})}
        manifest = {"apiVersion": _version_of(kind), "kind": kind, "metadata": about, **fields}
        return self._write(self.path(kind, name), manifest, _APPLY, "force=true")

    def patch(self, kind: str, name: str, **fields: Any) -> Any:
        strategic = {"Content-Type": "application/strategic-merge-patch+json"}
        return self._write(self.path(kind, name), fields, strategic, "")

    def get(self, kind: str, name: str) -> Any:
        return self.api.get(self.path(kind, name))

    def status(self, kind: str, name: str) -> Any:
        return self.get(kind, name)["status"]

    def start(self, name: str, spec: Manifest) -> str:
        """Gives the pod's address, once it is Ready."""

        def is_ready() -> bool:
            return bool(self.status("Pod", name)["containerStatuses"][0]["ready"])

        self.apply("Pod", name, spec=spec)
        wait_until(name, is_ready, 180)
        return str(self.status("Pod", name)["podIP"])

    def log(self, name: str, of: str = "main") -> str:
        answer = self.api.request("GET", f"{self.path('Pod', name)}/log?container={of}")
        assert answer.status == 200, answer
        return answer.text

    def run(self, *arguments: Argument, check: bool = True) -> Completed:
        return self.kubectl.run("--namespace", self.namespace, *arguments, check=check)

    def _write(self, path: str, body: Any, headers: dict[str, str], query: str) -> Any:
        query += "&fieldManager=test" + ("&dryRun=All" if self.dry_run else "")
        answer = self.api.request("PATCH", f"{path}?{query}", json.dumps(body).encode(), headers)
        if answer.status >= 300:
            raise Refused(answer.json()["message"])
        return answer.json()
