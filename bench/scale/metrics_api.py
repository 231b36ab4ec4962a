"""A server scrapes postern-swarm's nodes, and a real API server asks it for all their figures."""

import socket
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any

from bench.scale.figures import Figure, Meter, Sample
from tests.harness.netns import CurrentNamespace
from tests.harness.session import Session
from tests.harness.wait import DEFAULT_TIMEOUT, wait_until
from tests.lab.server_group import ServerGroup
from tests.lab.steady_kubelet import SteadyKubelet, node_object, pod_object
from tests.soak.swarm import Swarm

_API = "/apis/metrics.k8s.io/v1beta1"
_PODS = "/api/v1/namespaces/default/pods"
_PODS_ON_NODE = 5
# These come first, so that what is paid only once does not swell the smaller figure.
_WARM_UP = range(16)
_SCRAPE_SECONDS, _SCRAPES = 15, 2


class _Kubelets(SteadyKubelet):
    """Every node's. A swarm's agent begins each connection with its number."""

    request_queue_size = 1024

    def get_request(self) -> Any:
        plain, _ = self.socket.accept()
        number = int(plain.recv(8, socket.MSG_WAITALL))
        secured = self._tls.wrap_socket(plain, server_side=True, do_handshake_on_connect=False)
        return secured, number

    def pods_for(self, caller: Any) -> Iterable[tuple[str, str]]:
        return (("default", name) for name in _pods_on(caller))


def measure(flags: Sequence[str], count: int) -> Sample:
    sample: Sample = {}
    nodes = range(_WARM_UP.stop, _WARM_UP.stop + count)
    with ServerGroup("bench-metrics", "--metrics-api", *flags) as group:
        (server,) = group.start(1)
        kubelets = group.enter_context(_Kubelets(server.credential()))
        swarm = Swarm([server], range(nodes.stop), CurrentNamespace(), group.path("swarm", ".log"))
        group.enter_context(swarm).connect(DEFAULT_TIMEOUT + count / 10)
        account = {"metadata": {"name": "default"}}
        group.api("POST", "/api/v1/namespaces/default/serviceaccounts", account)

        def lists_all_of(known: int) -> bool:
            counts = [len(group.api("GET", f"{_API}/{it}")["items"]) for it in ("nodes", "pods")]
            return counts == [known, known * _PODS_ON_NODE]

        _register(group, _WARM_UP, kubelets.port)
        wait_until("the first figures", lambda: lists_all_of(len(_WARM_UP)), timeout=120)
        meter = Meter(sample, [server.pid])
        _register(group, nodes, kubelets.port)
        wait_until("all figures", lambda: lists_all_of(nodes.stop), timeout=120)
        with meter.cpu(Figure.METRICS_CPU):
            for _ in range(_SCRAPES):
                until = time.monotonic() + _SCRAPE_SECONDS
                assert lists_all_of(nodes.stop), "a figure is missing"
                time.sleep(max(until - time.monotonic(), 0))
        meter.note_growth(Figure.METRICS_MEMORY)
    sample[Figure.METRICS_CPU] *= count / nodes.stop  # Less the first nodes' share.
    return sample


def _pods_on(node: int) -> list[str]:
    return [f"app-{node}-{number}" for number in range(_PODS_ON_NODE)]


def _register(group: ServerGroup, nodes: range, port: int) -> None:
    with closing(Session(group.direct())) as session:
        for number in nodes:
            node = f"swarm-{number}"
            session.call("POST", "/api/v1/nodes", node_object(node, port))
            for name in _pods_on(number):
                session.call("POST", _PODS, pod_object(name, node))
                session.call("PATCH", f"{_PODS}/{name}/status", {"status": {"phase": "Running"}})
