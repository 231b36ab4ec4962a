"""Integers at seven bits a byte, low group first, as protobuf and remotedialer write them."""

import io


def encode(number: int) -> bytes:
    """A negative number takes ten bytes, as protobuf's int64 does."""
    number %= 1 << 64
    groups = bytearray()
    while number >= 0x80:
        groups.append(0x80 | number & 0x7F)
        number >>= 7
    return bytes([*groups, number])


def read(source: io.BytesIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        (byte,) = source.read(1)
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise ValueError("a varint has more than ten bytes")


def encode_zigzag(number: int) -> bytes:
    return encode(number << 1 ^ number >> 63)


def read_zigzag(source: io.BytesIO) -> int:
    number = read(source)
    return number >> 1 ^ -(number & 1)
