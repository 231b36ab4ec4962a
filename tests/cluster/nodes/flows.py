"""Real packets between namespaces: which flows get an answer, and which are dropped."""

import select
import socket
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from tests.harness.netns import Namespace
from tests.harness.wait import DEFAULT_TIMEOUT

# Over a veth, a packet that is not dropped has arrived long before.
_PATIENCE = 0.2


class Flow(NamedTuple):
    origin: Namespace
    source: str
    target: str
    port: int
    kind: socket.SocketKind = socket.SOCK_STREAM


def _address(host: str, port: int) -> tuple[socket.AddressFamily, Any]:
    """In the current namespace, since `host` may name a link."""
    family, *_, address = socket.getaddrinfo(host, port, flags=socket.AI_NUMERICHOST)[0]
    return family, address


class Flows(ExitStack):
    """It keeps every socket, so that no new flow has the ports of one that is still tracked."""

    def __init__(self) -> None:
        super().__init__()
        self._echoes: list[socket.socket] = []

    def listen(self, where: Namespace, port: int) -> socket.socket:
        with where.entered():
            listener = socket.create_server(
                ("::", port), family=socket.AF_INET6, dualstack_ipv6=True, backlog=1024
            )
        listener.settimeout(DEFAULT_TIMEOUT)
        return self.enter_context(listener)

    def echo(self, where: Namespace, host: str, port: int) -> None:
        self._echoes.append(self._bound(where, host, port, socket.SOCK_DGRAM))

    def open(self, flow: Flow) -> socket.socket:
        """Sends its first packet, and does not wait."""
        end = self._bound(flow.origin, flow.source, 0, flow.kind)
        end.setblocking(False)
        with flow.origin.entered(), suppress(BlockingIOError):
            end.connect(_address(flow.target, flow.port)[1])
            if flow.kind == socket.SOCK_DGRAM:
                end.send(b"?")
        return end

    def answered(self, flows: Iterable[Flow], expected: Iterable[Flow]) -> set[Flow]:
        """Tries them all at once. It waits for the `expected`, and a moment more for the rest."""
        waiting = {self.open(flow): flow for flow in flows}
        answered: set[Flow] = set()
        wanted, deadline = set(expected), time.monotonic() + DEFAULT_TIMEOUT / 4
        while waiting and (left := deadline - time.monotonic()) > 0:
            if wanted <= answered:
                deadline = min(deadline, time.monotonic() + _PATIENCE)
            connecting = [end for end in waiting if end.type == socket.SOCK_STREAM]
            ready = select.select([*waiting, *self._echoes], connecting, [], min(left, _PATIENCE))
            for end in {*ready[0], *ready[1]}:
                if end in self._echoes:
                    end.sendto(*end.recvfrom(1))
                    continue
                flow = waiting.pop(end)
                assert end.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == 0, f"{flow} failed"
                answered.add(flow)
        return answered

    def _bound(self, where: Namespace, host: str, port: int, kind: int) -> socket.socket:
        with where.entered():
            family, address = _address(host, port)
            end = self.enter_context(socket.socket(family, kind))
        end.bind(address)
        return end
