"""What every peer is given, and what it must provide."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from bench.gateway.cluster import Cluster
from tests.lab.api_lab import Credential
from tests.lab.apiserver import ApiServer


@dataclass(frozen=True)
class Site:
    cluster: Cluster
    credential: Credential  # The client's, for a proxy that holds it on the client's behalf.
    server_flags: tuple[str, ...]  # For `postern server`.


@dataclass(frozen=True)
class Door:
    """A way to the API server, on loopback."""

    port: int
    ca: Path | None  # None if it speaks plain HTTP/1.1, and asks for no credential.
    pid: int = 0  # 0 if there is no proxy.

    @staticmethod
    def of(apiserver: ApiServer) -> "Door":
        return Door(apiserver.port, apiserver.ca)


@dataclass(frozen=True)
class Peer:
    name: str
    start: Callable[[Site], AbstractContextManager[Door]]
