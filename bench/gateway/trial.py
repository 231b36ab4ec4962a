"""One sample's client: postern-load, as one user, at one door."""

from dataclasses import dataclass
from pathlib import Path

from bench.gateway.cluster import Cluster, Resource
from bench.gateway.door import Door
from bench.gateway.reading import Reading
from bench.load_client import run_client
from tests.harness.process import Argument, Daemon, words
from tests.lab.api_lab import Credential


@dataclass(frozen=True)
class Settings:
    load_binary: Path
    seconds: float
    flood_connections: int
    server_flags: tuple[str, ...]


@dataclass(frozen=True)
class Trial:
    settings: Settings
    cluster: Cluster
    door: Door
    credential: Credential

    def load(
        self, resource: Resource, *command: Argument, warmup: float = 0.2, length: float = 1.0
    ) -> Reading:
        """Runs a client to its end. `warmup` is in seconds, `length` in units of --seconds."""
        client, seconds = self._client(resource.path, *command), length * self.settings.seconds
        return Reading.verified(run_client(client, warmup, seconds), resource)

    def in_background(self, path: str, *command: Argument) -> Daemon:
        log = self.cluster.lab.path("load", ".log")
        return Daemon(self._client(path, *command), log, interactive=True)

    def _client(self, path: str, *command: Argument) -> list[str]:
        route = words("--address", f"127.0.0.1:{self.door.port}", "--path", path)
        if self.door.ca:
            route += words("--ca", self.door.ca, *self._credential_flag())
        return words(self.settings.load_binary, *command, *route)

    def _credential_flag(self) -> tuple[str, Path]:
        if isinstance(self.credential, Path):
            return "--certificate", self.credential
        token_file = self.cluster.lab.path("token")
        token_file.write_text(self.credential)
        return "--token-file", token_file
