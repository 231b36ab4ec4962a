"""HTTP/2's header blocks (RFC 7541). Reading takes a Huffman table, so the system's is borrowed."""

import ctypes
from collections.abc import Iterable

from tests.peers import varint

_FINAL, _EMIT = 1, 2


class _Field(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_void_p),
        ("value", ctypes.c_void_p),
        ("name_size", ctypes.c_size_t),
        ("value_size", ctypes.c_size_t),
        ("flags", ctypes.c_uint8),
    ]


def encode(fields: Iterable[tuple[str, str]]) -> bytes:
    """As plain literals."""
    return b"".join(b"\0" + _string(name) + _string(value) for name, value in fields)


def _string(text: str) -> bytes:
    size = len(data := text.encode())
    return (bytes([size]) if size < 127 else b"\x7f" + varint.encode(size - 127)) + data


class Decoder:
    """For the blocks of one connection, in order."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL("libnghttp2.so.14")  # curl's.
        self._state = ctypes.c_void_p()
        self._library.nghttp2_hd_inflate_new(ctypes.byref(self._state))

    def __del__(self) -> None:
        self._library.nghttp2_hd_inflate_del(self._state)

    def decode(self, block: bytes) -> list[tuple[str, str]]:
        fields = []
        field, flags = _Field(), ctypes.c_int()
        while not flags.value & _FINAL:
            out = (ctypes.byref(field), ctypes.byref(flags))
            size = ctypes.c_size_t(len(block))
            used = self._library.nghttp2_hd_inflate_hd2(self._state, *out, block, size, 1)
            assert used >= 0, f"a bad header block: {block!r}"
            if flags.value & _EMIT:
                name = ctypes.string_at(field.name, field.name_size)
                value = ctypes.string_at(field.value, field.value_size)
                fields.append((name.decode(), value.decode()))
            block = block[used:]
        self._library.nghttp2_hd_inflate_end_headers(self._state)
        return fields
