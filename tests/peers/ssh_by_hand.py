"""Just enough of an SSH server (RFC 4253) to break the rules that sshd keeps. It lets anyone in."""

import base64
import hashlib
import hmac
import subprocess
from contextlib import ExitStack
from pathlib import Path

from tests.e2e.streams import End
from tests.harness.certificates import new_key
from tests.harness.process import run

SERVICE_REQUEST, SERVICE_ACCEPT, KEXINIT, NEWKEYS, KEXDH_INIT, KEXDH_REPLY = 5, 6, 20, 21, 30, 31
USERAUTH_REQUEST, USERAUTH_SUCCESS = 50, 52
CHANNEL_OPEN, CHANNEL_OPEN_CONFIRMATION, CHANNEL_DATA, CHANNEL_CLOSE = 90, 91, 94, 97

_VERSION = b"SSH-2.0-ByHand"
_KEY_TYPE = b"ssh-ed25519"
_EACH_WAY = (b"aes128-ctr", b"hmac-sha2-256", b"none", b"")
_ALGORITHMS = (b"diffie-hellman-group14-sha256", _KEY_TYPE, *(x for x in _EACH_WAY for _ in "io"))
_BLOCK = 16
# With 1 as our secret exponent, we send the generator, and the shared secret is the client's value.
_GENERATOR = b"\2"


def _encode(*fields: int | bytes) -> bytes:
    """Each is a uint32 or a string."""
    return b"".join(x.to_bytes(4) if isinstance(x, int) else _encode(len(x)) + x for x in fields)


class _Direction(ExitStack):
    """It is in the clear until it has keys."""

    def __init__(self) -> None:
        super().__init__()
        self._count = 0
        self._mac_key = b""
        self._cipher: subprocess.Popen[bytes] | None = None

    def set_keys(self, iv: bytes, key: bytes, mac_key: bytes) -> None:
        # Python has no AES, but in counter mode the encryption of zeros is the key stream.
        keys = ("-iv", iv[:_BLOCK].hex(), "-K", key[:_BLOCK].hex())
        command = ["openssl", "enc", "-aes-128-ctr", *keys, "-in", "/dev/zero"]
        self._cipher = self.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        self.callback(self._cipher.kill)
        self._mac_key = mac_key

    def crypt(self, data: bytes) -> bytes:
        if not (self._cipher and self._cipher.stdout):
            return data
        stream = self._cipher.stdout.read(len(data))
        return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))

    def next_mac(self, packet: bytes) -> bytes:
        signed = _encode(self._count) + packet
        self._count += 1
        return hmac.digest(self._mac_key, signed, "sha256") if self._mac_key else b""


class SshSession(ExitStack):
    """The node's end of one connection, with a new host key."""

    def __init__(self, end: End, directory: Path) -> None:
        super().__init__()
        self._end, self._directory = self.enter_context(end), directory
        self._in, self._out = (self.enter_context(_Direction()) for _ in range(2))

    def accept_login(self) -> None:
        self._exchange_keys()
        self.next(SERVICE_REQUEST)
        self.send(SERVICE_ACCEPT, b"ssh-userauth")
        self.next(USERAUTH_REQUEST)
        self.send(USERAUTH_SUCCESS)

    def accept_channel(self) -> int:
        """Returns the client's number for it, which is ours too."""
        request = self.next(CHANNEL_OPEN).removeprefix(_encode(b"direct-tcpip"))
        number = int.from_bytes(request[:4])
        self.send(CHANNEL_OPEN_CONFIRMATION, number, number, 1 << 20, 1 << 15)
        return number

    def send(self, kind: int, *fields: int | bytes) -> None:
        self._send_payload(bytes([kind]) + _encode(*fields))

    def next(self, kind: int) -> bytes:
        """The fields of the next message of that kind. Raises at any kind of end."""
        while True:
            size = self._in.crypt(self._read(4))
            packet = self._in.crypt(self._read(int.from_bytes(size)))
            mac = self._in.next_mac(size + packet)
            assert self._read(len(mac)) == mac
            if packet[1] == kind:
                return packet[2:-packet[0]]

    def _read(self, size: int) -> bytes:
        if len(data := self._end.read(size)) < size:
            raise ConnectionAbortedError("the connection closed")
        return data

    def _send_payload(self, payload: bytes) -> None:
        padding = 4 + -(len(payload) + 9) % _BLOCK
        packet = _encode(bytes([padding]) + payload + bytes(padding))
        self._end.send(self._out.crypt(packet) + self._out.next_mac(packet))

    def _exchange_keys(self) -> None:
        key = new_key(self._directory / "host-key.pem", ("-algorithm", "ED25519"))
        public = run("openssl", "pkey", "-in", key, "-pubout").stdout.splitlines()[1]
        host_key = _encode(_KEY_TYPE, base64.b64decode(public)[-32:])

        self._end.send(_VERSION + b"\r\n")
        version = b"".join(iter(lambda: self._read(1), b"\n")).rstrip()
        ours = bytes([KEXINIT]) + bytes(16) + _encode(*_ALGORITHMS) + bytes(5)
        self._send_payload(ours)
        theirs = bytes([KEXINIT]) + self.next(KEXINIT)
        secret = self.next(KEXDH_INIT)[4:]
        said = _encode(version, _VERSION, theirs, ours, host_key, secret, _GENERATOR, secret)
        digest = hashlib.sha256(said).digest()
        self.send(KEXDH_REPLY, host_key, _GENERATOR, _encode(_KEY_TYPE, self._sign(key, digest)))
        self.send(NEWKEYS)
        self.next(NEWKEYS)
        for direction, letters in (self._in, b"ACE"), (self._out, b"BDF"):
            seeds = (_encode(secret) + digest + bytes([letter]) + digest for letter in letters)
            direction.set_keys(*(hashlib.sha256(seed).digest() for seed in seeds))

    def _sign(self, key: Path, message: bytes) -> bytes:
        source, signed = self._directory / "to-sign", self._directory / "signature"
        source.write_bytes(message)
        run("openssl", "pkeyutl", "-sign", "-rawin", "-inkey", key, "-in", source, "-out", signed)
        return signed.read_bytes()
