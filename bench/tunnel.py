"""What every peer is given, and what it must provide."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from bench.links import Link
from tests.harness.postern import Server
from tests.harness.process import Daemon
from tests.harness.wait import wait_until

NODE_NAME = "bench"


@dataclass(frozen=True)
class Programs:
    """The two ends of a tunnel, which the user supplies."""

    client: Path
    server: Path


@dataclass(frozen=True)
class Site:
    """Where a tunnel is to be built: from the server's host to a port on the node's loopback."""

    link: Link
    target_port: int
    folder: Path  # For its keys, sockets and logs; removed afterwards.
    server_flags: tuple[str, ...]  # For `postern server`.
    remotedialer: Programs | None


@dataclass(frozen=True)
class Tunnel:
    """A way to the target, ready for use."""

    address: str | Path  # What the client connects to, from the server's host.
    authority: str = ""  # What it asks for, if that is a CONNECT proxy.
    server_pids: tuple[int, ...] = ()
    agent_pids: tuple[int, ...] = ()
    postern: Server | None = None  # For the measure that only Postern has: joining.


@dataclass(frozen=True)
class Peer:
    name: str
    start: Callable[[Site], AbstractContextManager[Tunnel]]
    loopback_only: bool = False
    guest: bool = False  # It takes part only in the measures that name it.
    tuned: bool = False  # Another peer with other settings, for the measures that those can win.
    spare_attempts: int = 0  # At each sample, if a known fault of its own can spoil one.


def wait_for_socket(path: Path, maker: Daemon) -> None:
    """For programs that do not say when they listen. Fails at once if `maker` exits."""

    def exists() -> bool:
        maker.assert_running()
        return path.exists()

    wait_until(f"{path.name} to appear", exists)
