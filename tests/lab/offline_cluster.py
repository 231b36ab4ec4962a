"""A cluster in which one shop has an API cache on its disk, and the other has none."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tests.harness.postern import Agent
from tests.harness.process import Argument
from tests.lab.joined_cluster import SHOPS
from tests.lab.kubectl import Manifest
from tests.lab.network import Host, partitioned
from tests.lab.pod_network_cluster import PodNetworkCluster
from tests.lab.workloads import WEB_PORT, greeting, pod

CACHED, PLAIN = SHOPS
_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token"


class OfflineCluster(PodNetworkCluster):
    def join(self, name: str, host: Host, *options: Argument) -> Agent:
        cache = ("--api-cache", "disk") if name == CACHED else ()
        return super().join(name, host, *cache, *options)

    @contextmanager
    def link_cut(self, name: str) -> Iterator[None]:
        router = self.nodes[name].host.router
        assert router is not None
        with partitioned(router.namespace):
            yield

    def reboot(self, name: str) -> None:
        self.agents[name].kill()
        self.nodes[name].cut_power()
        self.agents[name].start()
        self.nodes[name].boot_again()

    def pod(self, name: str) -> Any:
        return self.kubectl.json("get", "pod", name)

    def report_of(self, node: str) -> list[str]:
        """The last that a `reporting_pod` wrote on that node's disk."""
        return (self.directory / node / "reports/last").read_text().split("\n")[:-1]

    def forget_report_of(self, node: str) -> None:
        (self.directory / node / "reports/last").unlink()

    def reporting_pod(self, name: str, node: str, service: str) -> Manifest:
        """Each second: when it started, the Secret and the ConfigMap of its name, the head of its
        token, and what the Service says. It needs no API to be heard."""
        script = f"""
            started=$(date +%s%N)
            while true; do
              {{ echo $started; cat /secret/value /settings/value; head -c3 {_TOKEN}; echo
                timeout 2 wget -qO- http://{service}:{WEB_PORT}; }} >/reports/next
              mv /reports/next /reports/last
              sleep 0.5
            done
        """
        manifest = pod(name, node, "sh", "-c", script)
        folder = {"path": str(self.directory / node / "reports"), "type": "DirectoryOrCreate"}
        manifest["spec"]["volumes"] = [
            {"name": "secret", "secret": {"secretName": name}},
            {"name": "settings", "configMap": {"name": name}},
            {"name": "reports", "hostPath": folder},
        ]
        manifest["spec"]["containers"][0]["volumeMounts"] = [
            {"name": each["name"], "mountPath": f"/{each['name']}"}
            for each in manifest["spec"]["volumes"]
        ]
        return manifest


def values_for(name: str, secret: str, setting: str) -> tuple[Manifest, Manifest]:
    """A `reporting_pod`'s Secret and ConfigMap."""
    head = {"apiVersion": "v1", "metadata": {"name": name}}
    return (
        {**head, "kind": "Secret", "stringData": {"value": secret + "\n"}},
        {**head, "kind": "ConfigMap", "data": {"value": setting + "\n"}},
    )


def sound_report(node: str, secret: str, setting: str) -> list[str]:
    """Less its first line. A JWT begins with those three letters."""
    return [secret, setting, "eyJ", greeting(node).strip()]
