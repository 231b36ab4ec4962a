"""Measures a virtual cluster's `postern tenant run`, between two real API servers."""

import itertools
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from enum import Enum
from typing import Any

from bench import cli, machine, usage
from bench.names import POSTERN, PREVIOUS
from bench.rounds import Measure, take_turns
from bench.verdicts import Side, Target
from tests.harness.session import Session
from tests.harness.wait import DEFAULT_TIMEOUT, wait_until
from tests.lab import api_lab, tools
from tests.lab.tenant_lab import Api, Tenant, TenantLab, pod, running_status

_MIB = 2**20
_KINDS = ("configmaps", "secrets", "services", "pods")
_NODE = "node1"
_ROOT_CA = "kube-root-ca.crt"
_DELAY_PODS = 200
_PEERS = (POSTERN, PREVIOUS)
_ROOMY = "--quota=pods=1M,services=1M,requests.cpu=1M,requests.memory=1Ti"


class Figure(Enum):
    IDLE_MEMORY = "Idle tenant, MiB resident"
    FEW_CPU = "CPU s for N pods"
    MANY_CPU = "CPU s for 10 N pods"
    CPU_RATIO = "CPU for 10 N over CPU for N"
    POD_CPU = "CPU ms for a pod, with its ConfigMap, Secret and Service"
    MANY_MEMORY = "With 10 N pods, MiB resident"
    DELAY_P50 = "From a pod's creation to its host copy, p50, ms"
    DELAY_P99 = "From a pod's creation to its host copy, p99, ms"
    CREATION_P50 = "Of that, the creation itself, p50, ms"


TARGETS = (
    Target(Figure.IDLE_MEMORY, Side.AT_MOST, 20),
    Target(Figure.CPU_RATIO, Side.AT_MOST, 11),
    Target(Figure.POD_CPU, Side.AT_MOST, 0.5, (PREVIOUS,)),
)

MEASURES = (Measure("idle", 1), Measure("scale", 3), Measure("delay", 3))


class Bench:
    """One tenant for the whole run, since API servers are slow to start."""

    def __init__(self, tenant: Tenant, pods: int, flags: Sequence[str]) -> None:
        self.name = tenant.name
        self._tenant, self._pods, self._flags = tenant, pods, flags
        self._host = tenant.lab.host
        self._on_host = f"/api/v1/namespaces/{tenant.host_namespace}"
        self._serial = itertools.count()

    def take_sample(self, measure: Measure) -> dict[Figure, float]:
        return {"idle": self._idle, "scale": self._scale, "delay": self._delay}[measure.name]()

    def _idle(self) -> dict[Figure, float]:
        _, resident = self._sync(1)
        return {Figure.IDLE_MEMORY: resident}

    def _scale(self) -> dict[Figure, float]:
        few, _ = self._sync(self._pods)
        many, resident = self._sync(10 * self._pods)
        return {
            Figure.FEW_CPU: few,
            Figure.MANY_CPU: many,
            Figure.CPU_RATIO: many / few,
            Figure.POD_CPU: 1000 * many / (10 * self._pods),
            Figure.MANY_MEMORY: resident,
        }

    def _delay(self) -> dict[Figure, float]:
        delays, creations = [], []
        with (
            self._fresh_start() as inside,
            closing(Session(self._tenant.api.client)) as session,
            self._host.client.stream("GET", f"{self._on_host}/pods?watch=1") as watch,
        ):
            for index in range(_DELAY_PODS):
                began = time.perf_counter()
                session.call("POST", f"{inside}/pods", pod(f"app-{index}"))
                creations.append(1000 * (time.perf_counter() - began))
                while b'"type":"ADDED"' not in (event := watch.readline()):
                    assert event, "the host ended the watch"
                delays.append(1000 * (time.perf_counter() - began))
        return {
            Figure.DELAY_P50: statistics.median(delays),
            Figure.DELAY_P99: statistics.quantiles(delays, n=100)[-1],
            Figure.CREATION_P50: statistics.median(creations),
        }

    def _sync(self, count: int) -> tuple[float, float]:
        """CPU seconds until that many pods run and all is quiet, and MiB resident then."""
        patience = DEFAULT_TIMEOUT + count
        with self._fresh_start() as inside:
            before = usage.cpu_seconds_once_quiet([self._tenant.postern.pid])
            with closing(Session(self._tenant.api.client)) as session:
                for index in range(count):
                    for plural, manifest in zip(_KINDS, _application(f"app-{index}")):
                        session.call("POST", f"{inside}/{plural}", manifest)
            for plural in _KINDS:
                path = f"{self._on_host}/{plural}"
                wait_until(path, lambda: _count(self._host, path) >= count, patience)
            self._run_pods()
            waiting = f"{inside}/pods?limit=1&fieldSelector=status.phase!=Running"
            wait_until("statuses", lambda: not self._tenant.direct.get(waiting)["items"], patience)
            spent = usage.cpu_seconds_once_quiet([self._tenant.postern.pid]) - before
            return spent, usage.resident_bytes([self._tenant.postern.pid]) / _MIB

    def _run_pods(self) -> None:
        with closing(Session(self._host.client)) as session:
            for copy in self._host.items(f"{self._on_host}/pods"):
                name = copy["metadata"]["name"]
                path = f"{self._on_host}/pods/{name}"
                binding = {"metadata": {"name": name}, "target": {"name": _NODE}}
                session.call("POST", f"{path}/binding", binding)
                status = running_status(copy, self._tenant.lab.new_pod_address())
                session.call("PATCH", f"{path}/status", {"status": status})

    @contextmanager
    def _fresh_start(self) -> Iterator[str]:
        """A new process and a new namespace, whose path it gives. Both sides are emptied after."""
        direct, namespace = self._tenant.direct, f"round-{next(self._serial)}"
        inside = f"/api/v1/namespaces/{namespace}"
        direct.create_namespace(namespace)
        root = {"ca.crt": self._tenant.server_ca.read_text()}
        direct.create(f"{inside}/configmaps", {"metadata": {"name": _ROOT_CA}, "data": root})
        try:
            self._tenant.run(*self._flags)
            yield inside
        finally:
            self._tenant.postern.stop()
            for api, prefix in (direct, inside), (self._host, self._on_host):
                for plural in _KINDS:
                    api.delete_all(f"{prefix}/{plural}")


def _take_sample(measure: Measure, peer: Bench) -> dict[Figure, float]:
    return peer.take_sample(measure)


def _application(name: str) -> list[dict[str, Any]]:
    """One of each of _KINDS."""
    metadata = {"name": name, "labels": {"app": name}}
    volumes = [
        {"name": "settings", "configMap": {"name": name}},
        {"name": "password", "secret": {"secretName": name}},
    ]
    return [
        {"metadata": metadata, "data": {"settings": "x" * 1000}},
        {"metadata": metadata, "stringData": {"password": name}},
        {"metadata": metadata, "spec": {"selector": {"app": name}, "ports": [{"port": 80}]}},
        pod(name, volumes=volumes, enableServiceLinks=False) | {"metadata": metadata},
    ]


def _count(api: Api, path: str) -> int:
    page = api.get(f"{path}?limit=1")
    return len(page["items"]) + int(page["metadata"].get("remainingItemCount", 0))


def main() -> int:
    parser = cli.parser("bench.tenant", __doc__, MEASURES, _PEERS, _PEERS)
    parser.add_argument("--pods", type=cli.count, default=50, metavar="N", help="default: 50")
    options = parser.parse_args()
    if obstacle := api_lab.obstacle():
        parser.error(obstacle)
    cli.require_programs(parser, options, needs_load=False)
    kubernetes = machine.version_of(tools.kubernetes("kube-apiserver"), "--version")
    description = machine.describe({"Kubernetes": kubernetes, "N": str(options.pods)})
    with TenantLab("bench-tenant") as lab:
        lab.host.create("/api/v1/nodes", {"metadata": {"name": _NODE}})
        tenants = lab.add_tenants({name: [_ROOMY] for name in options.peers})
        for tenant in tenants:
            if tenant.name == PREVIOUS:
                tenant.program = cli.previous_release(parser, options)
        peers = [Bench(tenant, options.pods, options.server_flags) for tenant in tenants]
        results = take_turns(options.measures, peers, options.rounds, _take_sample)
    return cli.publish(options, results, TARGETS, options.peers, description)


if __name__ == "__main__":
    cli.exit_with(main)
