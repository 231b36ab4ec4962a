"""What the tests of packets have in common. test_packets.py starts their lab."""

import hashlib
import random
import socket
import unittest
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar

from tests.lab.packet_lab import PacketLab, PacketNode, Pod


class PacketTest(unittest.TestCase):
    """`east` and `west` are at two sites with the same private address, and on the first server."""

    lab: ClassVar[PacketLab]
    east: ClassVar[PacketNode]
    west: ClassVar[PacketNode]

    def udp(self, pod: Pod, towards: str = "") -> socket.socket:
        return self.enterContext(pod.socket(socket.SOCK_DGRAM, towards))

    def connection(
        self, caller: Pod, callee: Pod, v6: bool = False
    ) -> tuple[socket.socket, socket.socket]:
        """The two ends of a TCP connection."""
        address = callee.address_v6 if v6 else callee.address
        listener = self.enterContext(callee.socket(socket.SOCK_STREAM, address))
        listener.listen()
        near = self.enterContext(caller.socket(socket.SOCK_STREAM, address))
        near.connect(listener.getsockname())
        far = self.enterContext(listener.accept()[0])
        far.settimeout(near.gettimeout())
        return near, far

    def assert_carries(self, sender: socket.socket, receiver: socket.socket, size: int) -> None:
        sent, received = random.randbytes(size), hashlib.sha256()
        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(sender.sendall, sent)
            while size > 0:
                piece = receiver.recv(min(size, 1 << 20))
                self.assertTrue(piece, "the connection ended early")
                received.update(piece)
                size -= len(piece)
            sending.result()
        self.assertEqual(received.hexdigest(), hashlib.sha256(sent).hexdigest())

    def first_datagram(self, sender: socket.socket, receiver: socket.socket, text: bytes) -> bytes:
        """Sends `text` until anything has come, since a queue may drop it, and gives that."""
        patience = receiver.gettimeout() or 0
        receiver.settimeout(0.5)
        try:
            for _ in range(int(2 * patience)):
                sender.sendto(text, receiver.getsockname())
                try:
                    return receiver.recv(65536)
                except TimeoutError:
                    continue
        finally:
            receiver.settimeout(patience)
        self.fail("no datagram came")
