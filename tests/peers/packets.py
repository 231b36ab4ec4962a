"""Konnectivity's `Packet`, in protobuf's wire format."""

import io
from typing import Any, NamedTuple

from tests.peers import grpc, varint

DIAL_REQ, DIAL_RSP, CLOSE_REQ, CLOSE_RSP, DATA, DIAL_CLS, DRAIN = range(7)

# For each type: the field of `Packet` that holds its payload, and that payload's fields in order.
_LAYOUTS = {
    DIAL_REQ: (2, ("protocol", "address", "random")),
    DIAL_RSP: (3, ("error", "stream", "random")),
    CLOSE_REQ: (5, ("stream",)),
    CLOSE_RSP: (6, ("error", "stream")),
    DATA: (4, ("stream", "error", "data")),
    DIAL_CLS: (7, ("random",)),
    DRAIN: (8, ()),
}
_VARINT, _BYTES = 0, 2


def field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint.encode(number << 3 | _VARINT) + varint.encode(value)
    data = value.encode() if isinstance(value, str) else value
    return varint.encode(number << 3 | _BYTES) + varint.encode(len(data)) + data


def _fields(message: bytes) -> dict[int, Any]:
    source, fields = io.BytesIO(message), dict[int, Any]()
    while source.tell() < len(message):
        number, wire_type = divmod(varint.read(source), 8)
        assert wire_type in (_VARINT, _BYTES), message
        value = varint.read(source)
        fields[number] = value if wire_type == _VARINT else source.read(value)
    return fields


class Packet(NamedTuple):
    kind: int
    stream: int = 0  # Its connectID.
    data: bytes = b""
    error: str = ""
    random: int = 0
    protocol: str = ""
    address: str = ""

    def encode(self) -> bytes:
        """As proto3 does, it leaves out whatever is zero or empty."""
        number, names = _LAYOUTS[self.kind]
        values = enumerate((getattr(self, name) for name in names), 1)
        payload = b"".join(field(at, value) for at, value in values if value)
        return (field(1, self.kind) if self.kind else b"") + field(number, payload)

    @staticmethod
    def decode(message: bytes) -> "Packet":
        outer = _fields(message)
        kind = outer.get(1, DIAL_REQ)
        number, names = _LAYOUTS[kind]
        values = {names[at - 1]: value for at, value in _fields(outer[number]).items()}
        for name in values.keys() & {"error", "protocol", "address"}:
            values[name] = values[name].decode()  # Go refuses a string that is not UTF-8.
        return Packet(kind, **values)


class PacketCall(grpc.Call):
    def send_packets(self, *packets: Packet) -> None:
        self.send(b"".join(grpc.framed(packet.encode()) for packet in packets))

    def send_data(self, stream: int, data: bytes, chunk: int = 4096) -> None:
        starts = range(0, len(data), chunk)
        self.send_packets(*(Packet(DATA, stream, data[at:at + chunk]) for at in starts))

    def next(self, *kinds: int) -> Packet:
        """Skips packets of other kinds, if any are given. Raises at any kind of end."""
        while (message := self.receive()) is not None:
            packet = Packet.decode(message)
            assert packet.kind != DATA or packet.data, "empty DATA reads as the end of a stream"
            if packet.kind in kinds or not kinds:
                return packet
        raise ConnectionAbortedError(f"the server ended the call: {self.blocks[-1]}")
