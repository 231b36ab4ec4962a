"""Writes that a plain cluster takes, and a tenant refuses at once.

Each has words that are in the refusal, and in the manual's table of refusals.
"""

from collections.abc import Callable
from typing import Any

from tests.cluster.tenant.parity_side import Side, container, running, template
from tests.lab.tenant_cluster import NODE

Write = Callable[[Side], Any]

_CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
_ANY_TAINT = running(tolerations=[{"operator": "Exists"}])


def _of(kind: str, metadata: Any = None, **fields: Any) -> Write:
    return lambda side: side.apply(kind, "refused", metadata, **fields)


def _pod(**spec: Any) -> Write:
    return _of("Pod", spec=running(**spec))


def _container(**fields: Any) -> Write:
    return _pod(containers=[container("true", **fields)])


def _service(**spec: Any) -> Write:
    return _of("Service", spec={"ports": [{"port": 80}], **spec})


def _claim(**spec: Any) -> Write:
    return _of("PersistentVolumeClaim", spec=_CLAIM | spec)


_PRIVILEGED_JOB = {"template": {"spec": running(restartPolicy="Never", hostPID=True)}}
_VOLUME = {"capacity": {"storage": "1Mi"}, "accessModes": ["ReadWriteOnce"]}
_ANNOTATED, _OWN_HOST = {"annotations": {"a.test/b": "c"}}, {"rules": [{"host": "a.blue.test"}]}
_FOREIGN = {"addressType": "IPv4", "endpoints": [{"addresses": ["10.77.0.99"]}]}

REFUSALS: dict[str, tuple[Write, str]] = {
    "privileged": (_container(securityContext={"privileged": True}), "PodSecurity"),
    "host-path": (_pod(volumes=[{"name": "it", "hostPath": {"path": "/"}}]), "PodSecurity"),
    "cron-job": (
        _of("CronJob", spec={"schedule": "@yearly", "jobTemplate": {"spec": _PRIVILEGED_JOB}}),
        "PodSecurity",
    ),
    "hog": (_container(resources={"requests": {"cpu": "1765m"}}), "quota"),
    "node-name": (_pod(nodeName=NODE), "nodeName"),
    "nfs": (_pod(volumes=[{"name": "it", "nfs": {"server": "a.test", "path": "/"}}]), "nfs"),
    "tolerates-all": (_of("DaemonSet", spec=template("it", _ANY_TAINT)), "toleration"),
    "named-in-full": (_pod(subdomain="ledger", setHostnameAsFQDN=True), "setHostnameAsFQDN"),
    "critical": (_pod(priorityClassName="system-node-critical"), "priority"),
    "high-class": (_of("PriorityClass", value=100_000), "priority"),
    "external-ips": (_service(externalIPs=["192.0.2.7"]), "externalIPs"),
    "cluster-ip": (_service(clusterIP="10.43.0.77"), "clusterIP"),
    "balancer-ip": (_service(type="LoadBalancer", loadBalancerIP="203.0.113.77"), "loadBalancerIP"),
    "balancer-annotated": (
        _of("Service", _ANNOTATED, spec={"type": "LoadBalancer", "ports": [{"port": 80}]}),
        "--allow-annotation",
    ),
    "foreign-slice": (_of("EndpointSlice", **_FOREIGN), "running pods"),
    "others-host": (_of("Ingress", spec={"rules": [{"host": "a.green.test"}]}), "may serve"),
    "annotated": (_of("Ingress", _ANNOTATED, spec=_OWN_HOST), "--allow-annotation"),
    "other-class": (_claim(storageClassName="gold"), "StorageClass"),
    "chosen-volume": (_claim(volumeName="local-0"), "volumeName"),
    "huge-claim": (_claim(resources={"requests": {"storage": "1Ti"}}), "quota"),
    "volume": (_of("PersistentVolume", spec=_VOLUME | {"hostPath": {"path": "/"}}), "volumes"),
    "storage-class": (_of("StorageClass", provisioner="lab.test/disk"), "read-only"),
    "driver": (_of("CSIDriver", spec={}), "storage"),
    "runtime-class": (_of("RuntimeClass", handler="runc"), "runtime"),
    "node": (_of("Node"), "nodes"),
    "cordon": (lambda side: side.patch("Node", NODE, spec={"unschedulable": True}), "cordon"),
}
