"""One sample's set-up: a new target, a new tunnel to it, and postern-load as the client."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.links import Link
from bench.load_client import run_client
from bench.tunnel import Peer, Programs, Site, Tunnel
from tests.harness.process import Argument, Daemon, words
from tests.harness.wait import wait_until

Reading = dict[str, float]

_READY_TIMEOUT = 5.0


@dataclass(frozen=True)
class Settings:
    build: Path
    seconds: float
    target_port: int = 0
    agents: int = 0
    server_flags: tuple[str, ...] = ()
    remotedialer: Programs | None = None

    @property
    def load_binary(self) -> Path:
        return self.build / "postern-load"

    @property
    def swarm_binary(self) -> Path:
        return self.build / "postern-swarm"


@dataclass(frozen=True)
class Ticks:
    """A trickle in one direction, as its receiver logs it. Times are the monotonic clock's."""

    receiver: Daemon

    def first_arrival(self, sent_after: float) -> float:
        """Infinite while nothing that was sent after that time has come."""
        ticks = re.findall(r"^tick (\S+) (\S+)\n", self.receiver.log(), re.MULTILINE)
        return next((float(came) for sent, came in ticks if float(sent) > sent_after), math.inf)


@dataclass(frozen=True)
class Trial:
    settings: Settings
    site: Site
    tunnel: Tunnel
    target: Daemon

    def load(self, *command: Argument, warmup: float = 0.1, length: float = 1.0) -> Reading:
        """Runs a postern-load client. `warmup` is in seconds, `length` in units of --seconds."""
        client = words(*self.site.link.server.prefix, *self._client(*command))
        return dict(json.loads(run_client(client, warmup, length * self.settings.seconds)))

    def dial_once(self) -> Reading:
        return self.load("dial", warmup=0, length=0)

    @contextmanager
    def stalled(self, streams: int) -> Iterator[None]:
        """Keeps streams open that are full in both directions, and that neither end reads."""
        command = self._client("stall", "--streams", streams, "--seconds", 1, "--hold", 600)
        log = self.site.folder / "stall.log"
        with Daemon(command, log, prefix=self.site.link.server.prefix) as client:
            client.wait_for_log("stalled")
            yield

    @contextmanager
    def ticking(self, direction: str) -> Iterator[Ticks]:
        command = self._client("ticks", "--way", direction, "--seconds", 3600)
        log = self.site.folder / "ticks.log"
        with Daemon(command, log, prefix=self.site.link.server.prefix) as client:
            receiver = client if direction == "download" else self.target
            receiver.wait_for_log("^tick ")
            yield Ticks(receiver)

    def _client(self, *command: Argument) -> list[str]:
        route = "--address", self.tunnel.address, "--connect", self.tunnel.authority
        return words(self.settings.load_binary, *command, *route)


@contextmanager
def set_up(settings: Settings, link: Link, peer: Peer, folder: Path) -> Iterator[Trial]:
    """Everything is new, so no sample inherits another's buffers, windows or closed ports."""
    # In a namespace, tunnels come in by loopback and the direct client by the link.
    listen = f"{'0.0.0.0' if link.node.prefix else '127.0.0.1'}:{settings.target_port}"
    command = words(settings.load_binary, "target", "--listen", listen)
    with Daemon(command, folder / "target.log", prefix=link.node.prefix) as target:
        port = int(target.wait_for_log(r"listening on port (\d+)")[1])
        site = Site(link, port, folder, settings.server_flags, settings.remotedialer)
        with peer.start(site) as tunnel:
            trial = Trial(settings, site, tunnel, target)
            wait_until(f"a first stream through {peer.name}", trial.dial_once, _READY_TIMEOUT)
            yield trial
