"""What an administrator of the admission cluster has set up: policies, and a profile for them."""

import re

from tests.lab import registry
from tests.lab.admission_cluster import AdmissionCluster
from tests.lab.kubectl import Kubectl, Manifest
from tests.lab.network import CONTROL_ADDRESS, POD_CIDR

NAMESPACE = "tenants"
CONTROLLER = {"site.node-restriction.kubernetes.io/role": "controller"}
APPROVED = {
    "site.node-restriction.kubernetes.io/approved": "true",
    "site.node-restriction.kubernetes.io/identity": "{node}",
}
TAINT = "site.example/unapproved"

INSTALL = {"action": "install", "podRanges": [POD_CIDR]}

EGRESS = f"{NAMESPACE}/workload-egress"
REGISTRY = "default/registry-ingress"
INGRESS = f"{NAMESPACE}/workload-ingress"
OFFICE = "203.0.113.7/32"  # The administrator's own entry in each of them.

API = "default/kubernetes:443"
REGISTRY_SERVICE = f"default/{registry.NAME}:{registry.PORT}"
KUBELET_PORT = 10250
PORT = 7000

FELIS_SERVICES = ("felis/felis-api:443", "felis/registry:5000", "minecraft/felis-archive:8090")


def metadata(cluster: AdmissionCluster) -> str:
    return f"{cluster.metadata_address}:80"


def nothing_listening(cluster: AdmissionCluster) -> str:
    return f"{cluster.metadata_address}:81"


def closed_to_workloads(cluster: AdmissionCluster) -> list[str]:
    return ["10.0.0.0/8", f"{CONTROL_ADDRESS}/32", f"{cluster.metadata_address}/32", OFFICE]


def policies(cluster: AdmissionCluster) -> list[Manifest]:
    """None names a node yet: workloads could reach the nodes, and no node could pull."""
    closed = closed_to_workloads(cluster)
    world = [{"ipBlock": {"cidr": "0.0.0.0/0", "except": closed}}, {"ipBlock": {"cidr": "::/0"}}]
    office = [{"ipBlock": {"cidr": OFFICE}}]
    workloads = {"role": "workload"}
    return [
        _policy(EGRESS, workloads, "Egress", {"to": world}),
        _policy(INGRESS, workloads, "Ingress", {"from": office, "ports": [{"port": PORT}]}),
        _policy(REGISTRY, {"app": registry.NAME}, "Ingress", {"from": office}),
    ]


def profile(**sections: Manifest) -> Manifest:
    """With no probes. Each of `sections` adds to the section of its name."""
    base: Manifest = {
        "approval": {"labels": APPROVED, "taints": [f"{TAINT}=true:NoSchedule"]},
        "controller": {"labels": CONTROLLER},
        "eligibility": {"architecture": "controller", "version": "controller"},
        "workload": {"namespace": NAMESPACE, "port": PORT},
        "policies": {"egress": EGRESS, "registry": REGISTRY, "podGateways": True},
    }
    if "image" in sections.get("probes", {}):
        base["workload"]["labels"] = {"role": "workload", "instance": "{probe}"}
    return {name: base.get(name, {}) | sections.get(name, {}) for name in base | sections}


def whole_profile(cluster: AdmissionCluster) -> Manifest:
    """Every check that needs no systemd, and leaves the host as it is."""
    return profile(
        policies={"ingress": INGRESS},
        host={"links": {"eth0": "veth"}, "pull": True},
        probes={
            "image": registry.PROBE_IMAGE,
            "betweenNodes": True,
            "fromController": True,
            "open": [API, REGISTRY_SERVICE],
            "closed": [metadata(cluster), nothing_listening(cluster)],
            "closedNodePorts": [KUBELET_PORT],
        },
    )


def imitate_felis(kubectl: Kubectl) -> None:
    """Makes the objects that deploy/admission/felis.yaml names. They select no pod."""
    nobody, world = {"app": "none"}, [{"ipBlock": {"cidr": "0.0.0.0/0"}}]
    office = {"from": [{"ipBlock": {"cidr": OFFICE}}]}
    objects = [
        _policy("minecraft/felis-server-egress", nobody, "Egress", {"to": world}),
        _policy("minecraft/felis-allow-game-from-velocity", nobody, "Ingress", office),
        _policy("felis/felis-registry-ingress", nobody, "Ingress", office),
    ]
    for namespace, name, port in (re.split("[/:]", each) for each in FELIS_SERVICES):
        spec: Manifest = {"selector": nobody, "ports": [{"port": int(port)}]}
        if name == "felis-api":
            spec["type"], spec["ports"][0]["nodePort"] = "NodePort", 30443
        about = {"namespace": namespace, "name": name}
        objects.append({"apiVersion": "v1", "kind": "Service", "metadata": about, "spec": spec})
    for namespace in "felis", "minecraft":
        kubectl.run("create", "namespace", namespace)
    kubectl.create(*objects)


def _policy(name: str, labels: dict[str, str], direction: str, rule: Manifest) -> Manifest:
    namespace, name = name.split("/")
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {
            "podSelector": {"matchLabels": labels},
            "policyTypes": [direction],
            direction.lower(): [rule],
        },
    }
