"""A stand-in for a kubelet's metrics, with usage that is known in advance or that is false."""

import gzip
import time
from collections.abc import Iterable
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

from tests.harness.serving import HttpsServer
from tests.lab.kubectl import Manifest

NODE_CORES, NODE_MEMORY = 2, 3 << 30
CONTAINER_CORES, CONTAINER_MEMORY = 0.25, 64 << 20
CONTAINER = "main"
_STARTED = int(time.time()) - 100


def resource_metrics(pods: Iterable[tuple[str, str]]) -> str:
    """For pods given by namespace and name. The samples are of the last whole second."""
    now = int(time.time())
    age, stamp = now - _STARTED, 1000 * now
    lines = [
        f"node_cpu_usage_seconds_total {NODE_CORES * age} {stamp}",
        f"node_memory_working_set_bytes {NODE_MEMORY} {stamp}",
    ]
    for namespace, name in pods:
        labels = f'{{container="{CONTAINER}",namespace="{namespace}",pod="{name}"}}'
        lines += [
            f"container_cpu_usage_seconds_total{labels} {CONTAINER_CORES * age} {stamp}",
            f"container_memory_working_set_bytes{labels} {CONTAINER_MEMORY} {stamp}",
            f"container_start_time_seconds{labels} {_STARTED}",
        ]
    return "".join(f"{line}\n" for line in lines)


def node_object(name: str, port: int, **labels: str) -> Manifest:
    status = {
        "addresses": [{"type": "Hostname", "address": name}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        "allocatable": {"cpu": "4", "memory": "6Gi"},
    }
    return {"metadata": {"name": name, "labels": labels}, "status": status}


def pod_object(name: str, node: str) -> Manifest:
    spec = {"nodeName": node, "containers": [{"name": CONTAINER, "image": "none"}]}
    return {"metadata": {"name": name, "labels": {"app": name}}, "spec": spec}


class SteadyKubelet(HttpsServer):
    """It reports `pods` at any path but /metrics/probes, which it redirects."""

    def __init__(self, certificate: Path, pods: Iterable[tuple[str, str]] = ()) -> None:
        super().__init__(_Handler, certificate)
        self.pods = list(pods)
        self.requests: list[tuple[str, dict[str, str], Any]] = []  # Path, headers and caller.

    def pods_for(self, caller: Any) -> Iterable[tuple[str, str]]:
        return self.pods


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: SteadyKubelet

    def do_GET(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append((self.path, headers, self.client_address))
        body = resource_metrics(self.server.pods_for(self.client_address)).encode()
        self.send_response(302 if self.path == "/metrics/probes" else 200)
        self.send_header("Location", "/pods")
        self.send_header("Content-Type", "text/html")
        if "gzip" in headers.get("accept-encoding", ""):
            body = gzip.compress(body)
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any, **__: Any) -> None:
        pass
