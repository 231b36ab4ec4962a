"""Ports that stay a test's own, also while the program that listens there restarts."""

import random
import socket

# Below the kernel's ephemeral range, so no connection takes the port of a server that restarts.
_CANDIDATES = range(20000, 32768)


def free_port() -> int:
    """A loopback port that nothing listens on, and that no running test process has been given."""
    while True:
        port = random.choice(_CANDIDATES)
        if _can_bind(port) and _claim(port):
            return port


def _can_bind(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def _claim(port: int) -> bool:
    """Takes an abstract socket name, which the kernel frees when this process ends."""
    with socket.socket(socket.AF_UNIX) as claim:
        try:
            claim.bind(f"\0postern-test-port-{port}")
        except OSError:
            return False
        claim.detach()
    return True
