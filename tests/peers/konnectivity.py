"""Konnectivity's two clients: the agent, and the API server's end of the gRPC front end."""

import itertools
import random
import socket
import threading
from contextlib import suppress

from tests.e2e.streams import End, Refused, TlsEnd
from tests.harness.https import Client
from tests.peers.grpc import Fields
from tests.peers.packets import CLOSE_REQ, CLOSE_RSP, DATA, DIAL_REQ, DIAL_RSP, Packet, PacketCall
from tests.peers.relay import Dial, Relay, dial_loopback, in_background

PROXY = "/ProxyService/Proxy"

_LARGEST_WRITE = 16 * 1024  # A TLS record, which is what the API server writes.
_PACKET_OVERHEAD = 32


def metadata(agent_id: str, identifiers: str = "", token: str = "") -> Fields:
    proof = [("authorization", f"Bearer {token}")] if token else []
    return [("agentid", agent_id), ("agentidentifiers", identifiers), *proof]


class Tunnel(PacketCall):
    """An agent's call, for a test to speak by hand. Like a stock one, it waits for the headers."""

    def __init__(self, client: Client, fields: Fields) -> None:
        super().__init__(TlsEnd(client, "h2"), "https", "/AgentService/Connect", fields)
        self._streams = itertools.count(1)
        if (status := dict(self.headers())[":status"]) != "200":
            body = self.read(1 << 16).decode()
            self.close()
            raise Refused(f"{status} {body}")

    def new_stream(self) -> int:
        return next(self._streams)

    def header(self, name: str) -> str:
        (value,) = (value for key, value in self.headers() if key == name)
        return value


class Agent:
    """Dials whatever it is asked for."""

    def __init__(self, client: Client, fields: Fields, dial: Dial = dial_loopback) -> None:
        self.tunnel = Tunnel(client, fields)
        self.streams: dict[int, _Stream] = {}
        self.dialled: list[str] = []
        self.ended = threading.Event()
        self._dial = dial
        in_background(self._serve)

    def close(self) -> None:
        self.tunnel.close()
        self.ended.wait()

    def end_stream(self, number: int) -> bool:
        if stream := self.streams.pop(number, None):
            stream.close()
            self.tunnel.send_packets(Packet(CLOSE_RSP, number))
        return stream is not None

    def _serve(self) -> None:
        try:
            while True:
                with suppress(TimeoutError):  # An idle agent waits for ever.
                    self._handle(self.tunnel.next())
        finally:
            self.tunnel.close()
            for stream in list(self.streams.values()):
                stream.close()
            self.ended.set()

    def _handle(self, packet: Packet) -> None:
        if packet.kind == DIAL_REQ:
            self._connect(packet)
        elif packet.kind == DATA and (stream := self.streams.get(packet.stream)):
            stream.deliver(packet.data)
        elif packet.kind in (DATA, CLOSE_REQ) and not self.end_stream(packet.stream):
            self.tunnel.send_packets(Packet(CLOSE_RSP, packet.stream, error="Unknown connectID"))

    def _connect(self, request: Packet) -> None:
        assert request.protocol == "tcp", request
        self.dialled.append(request.address)
        try:
            target = self._dial(request.address)
        except OSError as error:
            cause = f"dial tcp {request.address}: connect: {error.strerror}".lower()
            return self.tunnel.send_packets(Packet(DIAL_RSP, error=cause, random=request.random))
        number = self.tunnel.new_stream()
        self.streams[number] = stream = _Stream(self, number, target)
        try:
            self.tunnel.send_packets(Packet(DIAL_RSP, number, random=request.random))
        finally:
            stream.start()


class _Stream(Relay):
    chunk = 64 * 1024  # It goes in packets of 4 KiB.

    def __init__(self, agent: Agent, number: int, target: socket.socket) -> None:
        super().__init__(target)
        self._agent, self._number = agent, number

    def on_data(self, data: bytes) -> None:
        self._agent.tunnel.send_data(self._number, data)

    def on_end(self, error: str) -> None:
        self._agent.end_stream(self._number)  # A stock agent only logs the error.


class GrpcEnd(End):
    """A stream by the gRPC front end, on a connection to the egress socket."""

    def __init__(self, connection: End, target: str) -> None:
        super().__init__(connection.socket)
        self.call = PacketCall(connection, "http", PROXY)
        self._unread = b""
        self._finished = False
        request = Packet(DIAL_REQ, protocol="tcp", address=target, random=random.getrandbits(63))
        self.call.send_packets(request)
        answer = self.call.next()
        assert (answer.kind, answer.random) == (DIAL_RSP, request.random), answer
        if answer.error:
            self.close()
            raise Refused(answer.error)
        self.stream = answer.stream
        assert self.stream, "the API server takes a connectID of 0 for none"

    def send(self, data: bytes) -> None:
        self.call.send_data(self.stream, data, _LARGEST_WRITE)

    def offer(self, data: bytes) -> bytes:
        taken = data[:max(0, min(self.call.room() - _PACKET_OVERHEAD, _LARGEST_WRITE))]
        self.send(taken)
        return taken

    def receive(self, most: int) -> bytes:
        if not self._unread and not self._finished:
            packet = self.call.next()
            assert packet.kind in (DATA, CLOSE_RSP) and packet.stream == self.stream, packet
            if packet.error:
                raise ConnectionAbortedError(packet.error)
            self._unread, self._finished = packet.data, packet.kind == CLOSE_RSP
        data, self._unread = self._unread[:most], self._unread[most:]
        return data

    def finish(self) -> None:
        """Ends both directions: there is no half-close."""
        self.call.send_packets(Packet(CLOSE_REQ, self.stream))

    def close(self) -> None:
        self.call.close()

    def reset(self) -> None:
        self.close()
