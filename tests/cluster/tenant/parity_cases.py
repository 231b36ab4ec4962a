"""Manifests and changes that must have the same outcome in a tenant as in a plain cluster.

A case makes its writes, and returns a function that looks at the outcome. That raises or gives a
false value until there is one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from tests.cluster.tenant.parity_side import Refused, Side, container, running, template
from tests.harness.wait import wait_until
from tests.lab.image import IMAGE
from tests.lab.kubectl import Manifest

Outcome = Callable[[], Any]
Case = Callable[[Side, str], Outcome]

SERVING = running("hostname >/tmp/index.html; exec httpd -f -p 8080 -h /tmp")
_PORTS = [{"name": "http", "port": 80, "targetPort": 8080}]
_CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}


def prepare(side: Side) -> None:
    """What several cases use, and none changes."""
    side.apply("ConfigMap", "settings", data={"COLOUR": "teal"})
    side.apply("Secret", "password", stringData={"PASSWORD": "hush"})
    side.apply("PriorityClass", "urgent", value=900)
    side.start("server", SERVING)
    side.start("client", running())


def fetch(side: Side, address: str, source: str = "client") -> str:
    command = ("exec", source, "--", "timeout", "3", "wget", "-qO-", f"http://{address}/")
    return side.run(*command, check=False).stdout


def _prints(script: str, spec: Any = None, **fields: Any) -> Case:
    """A pod that runs once. Its outcome is its log, and how it ended."""

    def case(side: Side, name: str) -> Outcome:
        containers = [container(script, **fields)]
        once = running(restartPolicy="Never", containers=containers, **spec or {})
        side.apply("Pod", name, spec=once)

        def ended() -> Any:
            status = side.status("Pod", name)
            assert status["phase"] in ("Succeeded", "Failed"), status
            end = status["containerStatuses"][0]["state"]["terminated"]
            return status["phase"], end["exitCode"], end.get("message"), side.log(name)

        return ended

    return case


def _mounting(script: str, **volume: Any) -> Case:
    mounts = [{"name": "it", "mountPath": "/it"}]
    return _prints(script, {"volumes": [{"name": "it", **volume}]}, volumeMounts=mounts)


def _field(path: str) -> Manifest:
    return {"fieldRef": {"fieldPath": path}}


def _workload(kind: str, field: str, **spec: Any) -> Case:
    def case(side: Side, name: str) -> Outcome:
        side.apply(kind, name, spec=template(name, running()) | spec)
        return lambda: side.status(kind, name)[field] == spec.get("replicas", 1)

    return case


def _job(script: str, **spec: Any) -> Case:
    def case(side: Side, name: str) -> Outcome:
        pods = {"spec": running(script, restartPolicy="Never")}
        side.apply("Job", name, spec={"template": pods, "backoffLimit": 0, **spec})

        def ended() -> Any:
            conditions = side.status("Job", name)["conditions"]
            return [it["reason"] for it in conditions if it["type"] in ("Complete", "Failed")]

        return ended

    return case


def _service(*types: str, **spec: Any) -> Case:
    """It goes through the types, and the last answer's address must lead to the pod."""

    def case(side: Side, name: str) -> Outcome:
        for kind in types:
            alias = {"externalName": "a.test"} if kind == "ExternalName" else {}
            wanted = {"type": kind, "selector": {"app": "server"}, "ports": _PORTS, **alias, **spec}
            answer = side.apply("Service", name, spec=wanted)["spec"]

        def reached() -> Any:
            assert side.get("Service", name)["spec"] == answer
            return fetch(side, answer["clusterIP"]) and (sorted(answer), sorted(answer["ports"][0]))

        return reached

    return case


def _by_hand(kind: str, side: Side, name: str) -> Outcome:
    address, ports = side.status("Pod", "server")["podIP"], [{"name": "http", "port": 8080}]
    service = side.apply("Service", name, spec={"ports": _PORTS})["spec"]["clusterIP"]
    if kind == "Endpoints":
        side.apply(kind, name, subsets=[{"addresses": [{"ip": address}], "ports": ports}])
    else:
        labels = {"labels": {"kubernetes.io/service-name": name}}
        endpoints = [{"addresses": [address]}]
        side.apply(kind, name, labels, addressType="IPv4", ports=ports, endpoints=endpoints)
    return partial(fetch, side, service)


def _headless(side: Side, name: str) -> Outcome:
    side.apply("Service", name, spec={"clusterIP": "None", "selector": {"app": "server"}})
    return lambda: side.get("Endpoints", name)["subsets"][0]["addresses"][0]["targetRef"]["name"]


def _resize(side: Side, name: str) -> Outcome:
    def sized(memory: str) -> Manifest:
        return {"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"memory": memory}}

    side.start(name, running(containers=[container("sleep inf", resources=sized("32Mi"))]))
    larger = {"name": "main", "resources": sized("128Mi")}
    try:
        side.patch("Pod", f"{name}/resize", spec={"containers": [larger]})
    except Refused as refusal:
        return partial(str, refusal)
    raise AssertionError("the lab's kubelet cannot resize, and the write was taken")


def _debug(side: Side, name: str) -> Outcome:
    side.start(name, running())
    debug = ("debug", name, f"--image={IMAGE}", "--container")
    side.run(*debug, "tracer", "--profile=general", "--", "true", check=False)
    side.run(*debug, "looker", "--profile=baseline", "--", "hostname")
    return partial(side.log, name, "looker")


def _priority(side: Side, name: str) -> Outcome:
    side.start(name, running(priorityClassName="urgent"))
    return lambda: side.get("Pod", name)["spec"]["priority"]


def _reason(side: Side, name: str) -> str:
    return str(side.status("Pod", name)["conditions"][0]["reason"])


def _gate(side: Side, name: str) -> Outcome:
    side.apply("Pod", name, spec=running(schedulingGates=[{"name": "lab.test/held"}]))
    wait_until("the gate", lambda: _reason(side, name) == "SchedulingGated")
    side.apply("Pod", name, spec=running())
    return lambda: side.status("Pod", name)["phase"] == "Running"


def _unschedulable(side: Side, name: str) -> Outcome:
    side.apply("Pod", name, spec=running(nodeSelector={"kubernetes.io/arch": "riscv64"}))
    return partial(_reason, side, name)


def _missing_image(side: Side, name: str) -> Outcome:
    absent = {"name": "main", "image": "lab.test/absent:1", "imagePullPolicy": "Never"}
    side.apply("Pod", name, spec={"containers": [absent]})

    def stuck() -> bool:
        (status,) = side.status("Pod", name)["containerStatuses"]
        return bool(status["state"]["waiting"]["reason"] == "ErrImageNeverPull")

    return stuck


def _deadline(side: Side, name: str) -> Outcome:
    side.start(name, running())
    side.patch("Pod", name, spec={"activeDeadlineSeconds": 1})
    return lambda: side.status("Pod", name)["reason"]


def _rollout(side: Side, name: str) -> Outcome:
    for edition in 1, 2:
        side.apply("Deployment", name, spec=template(name, running(f"echo {edition}; sleep inf")))
        side.run("rollout", "status", f"deployment/{name}")
    return lambda: side.run("logs", f"deployment/{name}").stdout == "2\n"


def _eviction(side: Side, name: str) -> Outcome:
    side.start(name, running())
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": name}}}
    side.apply("PodDisruptionBudget", name, spec=budget)
    wait_until("its count", lambda: int(side.status("PodDisruptionBudget", name)["currentHealthy"]))
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    return lambda: side.api.request("POST", f"{side.path('Pod', name)}/eviction", eviction).status


def _autoscaler(side: Side, name: str) -> Outcome:
    sized = container("sleep inf", resources={"requests": {"cpu": "10m"}})
    side.apply("Deployment", name, spec=template(name, running(containers=[sized])))
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    side.apply("HorizontalPodAutoscaler", name, spec={"scaleTargetRef": target, "maxReplicas": 2})

    def measured() -> Any:
        conditions = side.status("HorizontalPodAutoscaler", name)["conditions"]
        return [it["status"] for it in conditions if it["reason"] == "ValidMetricFound"]

    return measured


def _claim(side: Side, name: str) -> Outcome:
    side.apply("PersistentVolumeClaim", name, spec=_CLAIM)
    volume = {"name": "it", "persistentVolumeClaim": {"claimName": name}}
    side.start(name, running(volumes=[volume]))

    def bound() -> Any:
        claim = side.get("PersistentVolumeClaim", name)
        return claim["spec"]["storageClassName"], claim["status"]["capacity"]

    return bound


def _ingress(side: Side, name: str) -> Outcome:
    side.apply("Ingress", name, spec={"rules": [{"host": "kiosk.blue.test"}]})
    return lambda: side.get("Ingress", name)["spec"]["ingressClassName"]


def _node(side: Side, _: str) -> Outcome:
    (node,) = side.api.items("/api/v1/nodes")
    status, label = node["status"], node["metadata"]["labels"]["kubernetes.io/arch"]
    return lambda: (status["nodeInfo"]["architecture"], label, status["allocatable"])


_SETTINGS, _PASSWORD = {"name": "settings"}, {"name": "password"}
_LABELS = [{"path": "labels", **_field("metadata.labels")}]

CASES: dict[str, Case] = {
    "hostname": _prints("hostname"),
    "own-hostname": _prints("hostname", {"hostname": "chosen"}),
    # The lab's kubelet has no cluster domain.
    "full-name": _prints("hostname -f | cut -d. -f1-4", {"hostname": "fq", "subdomain": "ledger"}),
    "exit-code": _prints("echo gone >/dev/termination-log; exit 3"),
    "env-from": _prints(
        "echo $COLOUR $PASSWORD", envFrom=[{"configMapRef": _SETTINGS}, {"secretRef": _PASSWORD}]
    ),
    "downward-env": _prints("echo $A", env=[{"name": "A", "valueFrom": _field("metadata.name")}]),
    "user": _prints("id -u; id -G", {"securityContext": {"runAsUser": 7, "fsGroup": 9}}),
    "host-aliases": _prints(
        "grep till /etc/hosts", {"hostAliases": [{"ip": "192.0.2.1", "hostnames": ["till"]}]}
    ),
    "resolver": _prints(
        "cat /etc/resolv.conf", {"dnsPolicy": "None", "dnsConfig": {"nameservers": ["192.0.2.1"]}}
    ),
    "namespace-file": _prints("cat /var/run/secrets/kubernetes.io/serviceaccount/namespace"),
    "init-container": _prints("true", {"initContainers": [container("true", name="first")]}),
    "config-volume": _mounting("cat /it/COLOUR", configMap=_SETTINGS),
    "secret-volume": _mounting("cat /it/PASSWORD", secret={"secretName": "password"}),
    "absent-volume": _mounting("ls /it", secret={"secretName": "absent", "optional": True}),
    "downward-volume": _mounting("cat /it/labels", downwardAPI={"items": _LABELS}),
    "projected-volume": _mounting(
        "ls /it", projected={"sources": [{"configMap": _SETTINGS}, {"secret": _PASSWORD}]}
    ),
    "memory-volume": _mounting("stat -f -c %T /it", emptyDir={"medium": "Memory"}),
    "deployment": _workload("Deployment", "availableReplicas", replicas=2),
    "replica-set": _workload("ReplicaSet", "readyReplicas"),
    "stateful-set": _workload("StatefulSet", "readyReplicas", serviceName="ledger"),
    "daemon-set": _workload("DaemonSet", "numberReady"),
    "job": _job("true", completions=2),
    "failing-job": _job("exit 1"),
    "rollout": _rollout,
    "cluster-ip": _service("ClusterIP"),
    "sticky": _service("ClusterIP", sessionAffinity="ClientIP"),
    "node-port": _service("ClusterIP", "NodePort"),
    "load-balancer": _service("NodePort", "LoadBalancer", externalTrafficPolicy="Local"),
    "alias-and-back": _service("ClusterIP", "ExternalName", "ClusterIP"),
    "headless": _headless,
    "endpoints": partial(_by_hand, "Endpoints"),
    "slice": partial(_by_hand, "EndpointSlice"),
    "resize": _resize,
    "debug": _debug,
    "priority": _priority,
    "gate": _gate,
    "unschedulable": _unschedulable,
    "missing-image": _missing_image,
    "deadline": _deadline,
    "eviction": _eviction,
    "autoscaler": _autoscaler,
    "claim": _claim,
    "ingress": _ingress,
    "node": _node,
}
