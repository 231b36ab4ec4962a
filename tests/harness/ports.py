"""Ports for programs that cannot pick their own."""

import random
import socket

# Below the kernel's ephemeral range, so no connection takes the port of a server that restarts.
_CANDIDATES = range(20000, 32768)
_given: set[int] = set()


def free_port() -> int:
    """A loopback port that nothing listens on, and that this process has not been given yet."""
    while True:
        port = random.choice(_CANDIDATES)
        if port not in _given and _can_bind(port):
            _given.add(port)
            return port


def _can_bind(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
