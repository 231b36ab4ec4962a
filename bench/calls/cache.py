"""A kubelet's reads through its agent's API cache, beside the same reads at the API server."""

from argparse import Namespace
from contextlib import ExitStack
from dataclasses import replace
from enum import Enum
from functools import partial

from bench.calls import stopwatch
from bench.calls.suite import Call, Suite
from bench.names import DIRECT, POSTERN
from bench.traffic.services import Services
from tests.harness.https import Client
from tests.harness.ports import free_port
from tests.harness.wait import wait_until
from tests.lab import api_lab
from tests.lab.server_group import ServerGroup

_SERVICES = 500
_ONE, _ALL = "/api/v1/namespaces/default/services/kubernetes", "/api/v1/services"
_PROTOBUF = {"Accept": "application/vnd.kubernetes.protobuf"}


class Figure(Enum):
    CACHE_ONLINE_SMALL = "API cache, online: one Service, ms"
    CACHE_ONLINE_LARGE = "API cache, online: 500 Services, ms"
    CACHE_ONLINE_PROTOBUF = "API cache, online: those in protobuf, ms"
    CACHE_OFFLINE_SMALL = "API cache, offline: one Service, ms"
    CACHE_OFFLINE_LARGE = "API cache, offline: 500 Services, ms"
    CACHE_OFFLINE_PROTOBUF = "API cache, offline: those in protobuf, ms"


class Cache:
    """Once offline it stays so, and so those calls come last."""

    def __init__(self, options: Namespace, cleanup: ExitStack) -> None:
        self._options, port = options, free_port()
        group = cleanup.enter_context(ServerGroup("bench-calls-cache", *options.server_flags))
        (self._server,) = group.start(1)
        Services(group.direct()).make(_SERVICES)
        agent = group.join("shop", self._server, "--api-cache", "disk", "--api-cache-port", port)
        files, kubelet = agent.credentials_dir, group.path("kubelet", ".pem")
        pair = ((files / f"client-kubelet.{end}").read_text() for end in ("crt", "key"))
        kubelet.write_text("".join(pair))
        cached = Client(("127.0.0.1", port), files / "api-cache-ca.crt", kubelet)
        self._clients = {POSTERN: cached, DIRECT: replace(group.direct(), certificate=kubelet)}
        self._resources = {
            path: wait_until(path, lambda: stopwatch.resource_at(cached, path))
            for path in (_ONE, _ALL)
        }
        self._list_in_protobuf(POSTERN)

    def get(self, peer: str, path: str, is_offline: bool = False) -> float:
        if is_offline:
            self._go_offline()
        return stopwatch.of_get(self._options, self._clients[peer], self._resources[path])

    def protobuf(self, peer: str, is_offline: bool = False) -> float:
        if is_offline:
            self._go_offline()
        return stopwatch.of_function(lambda: self._list_in_protobuf(peer), 9)

    def _list_in_protobuf(self, peer: str) -> None:
        with self._clients[peer].stream("GET", _ALL, _PROTOBUF) as response:
            assert response.read().count(b"app.kubernetes.io/version") >= _SERVICES, response.status

    def _go_offline(self) -> None:
        def is_warned() -> bool:
            with self._clients[POSTERN].stream("GET", _ONE) as response:
                return "Warning" in response.headers

        self._server.kill()
        wait_until("the cache to be offline", is_warned)


SUITE = Suite(
    Cache,
    DIRECT,
    (
        Call(Figure.CACHE_ONLINE_SMALL, partial(Cache.get, path=_ONE), 3),
        Call(Figure.CACHE_ONLINE_LARGE, partial(Cache.get, path=_ALL), 3),
        Call(Figure.CACHE_ONLINE_PROTOBUF, Cache.protobuf, 3),
        Call(Figure.CACHE_OFFLINE_SMALL, partial(Cache.get, path=_ONE, is_offline=True), 3),
        Call(Figure.CACHE_OFFLINE_LARGE, partial(Cache.get, path=_ALL, is_offline=True), 3),
        Call(Figure.CACHE_OFFLINE_PROTOBUF, partial(Cache.protobuf, is_offline=True), 3),
    ),
    obstacle=api_lab.obstacle,
)
