"""Puts webhook.py in a pod, and has the API server refuse any ConfigMap that it has not passed."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.cluster import webhook
from tests.harness.wait import wait_until
from tests.lab.cluster import Cluster
from tests.lab.kubectl import Kubectl, Manifest
from tests.lab.workloads import python_pod, service


@contextmanager
def webhook_on(cluster: Cluster, node: str) -> Iterator[None]:
    cluster.run_pods(*manifests(cluster, node, "webhook"))
    try:
        wait_until("the webhook to answer", lambda: assert_denies(cluster.kubectl))
        yield
    finally:
        cluster.kubectl.run("delete", "validatingwebhookconfiguration", "webhook")


def assert_denies(kubectl: Kubectl) -> bool:
    result = kubectl.run("create", "configmap", "forbidden-fruit", "--dry-run=server", check=False)
    assert "denied the request: reviewed by webhook" in result.stderr, result
    return True


def manifests(cluster: Cluster, node: str, name: str) -> list[Manifest]:
    """The pod, its Service, and what has the API server call it."""
    certificate = cluster.server_ca.issue(
        cluster.directory / f"{name}.pem", f"/CN={name}", dns_name=f"{name}.default.svc"
    )
    return [
        python_pod(name, node, webhook, certificate),
        service(name, webhook.PORT),
        _configuration(name, cluster.server_ca.certificate),
    ]


def _configuration(name: str, ca: Path) -> Manifest:
    bundle = base64.b64encode(ca.read_bytes()).decode()
    address = {"namespace": "default", "name": name, "port": webhook.PORT}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": name},
        "webhooks": [
            {
                "name": "names.lab.test",
                "clientConfig": {"service": address, "caBundle": bundle},
                "rules": [{**rule, "operations": ["CREATE"]}],
                "failurePolicy": "Fail",
                "sideEffects": "None",
                "admissionReviewVersions": ["v1"],
            }
        ],
    }
