"""Measures a stream that one server relays through another, beside one that is not relayed."""

import itertools
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path

from bench import cli, links, machine
from bench.names import POSTERN
from bench.rounds import take_turns
from bench.trial import Settings, set_up
from bench.tunnel import NODE_NAME, Peer, Site, Tunnel
from bench.verdicts import Side, Target
from tests.lab import api_lab
from tests.lab.server_group import ServerGroup

_MIB = 2**20


class Figure(Enum):
    DOWNLOAD_DIRECT = "Direct stream, node to server, MiB/s"
    DOWNLOAD_RELAYED = "Relayed stream, node to server, MiB/s"
    DOWNLOAD_SHARE = "Relayed over direct, node to server"
    UPLOAD_DIRECT = "Direct stream, server to node, MiB/s"
    UPLOAD_RELAYED = "Relayed stream, server to node, MiB/s"
    UPLOAD_SHARE = "Relayed over direct, server to node"


TARGETS = (
    Target(Figure.DOWNLOAD_SHARE, Side.AT_LEAST, 0.5),
    Target(Figure.UPLOAD_SHARE, Side.AT_LEAST, 0.5),
)


@dataclass(frozen=True)
class Direction:
    name: str
    rounds: int = 5

    def applies_to(self, _: Peer) -> bool:
        return True


MEASURES = (Direction("download"), Direction("upload"))


class Pair:
    """Two servers that last for the whole run, since their API server is slow to start."""

    def __init__(self, group: ServerGroup, settings: Settings) -> None:
        self._group, self._settings = group, settings
        self._holder, self._other = group.start(2)
        self._serial = itertools.count()
        self._order = {direction: ["DIRECT", "RELAYED"] for direction in MEASURES}

    @contextmanager
    def start_tunnel(self, site: Site) -> Iterator[Tunnel]:
        node = f"{NODE_NAME}-{next(self._serial)}"
        agent = self._group.join(node, self._holder, "--allow", site.target_port)
        try:
            self._group.wait_until_reached(node)
            yield Tunnel(self._holder.egress_socket, f"{node}:{site.target_port}")
        finally:
            agent.stop()

    def take_sample(self, direction: Direction, peer: Peer) -> dict[Figure, float]:
        """Both ways to one tunnel, back to back, so that the machine's load falls on both."""
        with (
            tempfile.TemporaryDirectory(prefix="postern-bench-") as folder,
            links.loopback(self._settings.load_binary, Path(folder)) as link,
            set_up(self._settings, link, peer, Path(folder)) as direct,
        ):
            relay = replace(direct.tunnel, address=self._other.egress_socket)
            trials = {"DIRECT": direct, "RELAYED": replace(direct, tunnel=relay)}
            rates = {
                way: trials[way].load(direction.name)["bytes_per_second"] / _MIB
                for way in self._order[direction]
            }
        self._order[direction].reverse()
        rates["SHARE"] = rates["RELAYED"] / rates["DIRECT"]
        return {Figure[f"{direction.name.upper()}_{way}"]: rate for way, rate in rates.items()}


def main() -> int:
    parser = cli.parser("bench.relay", __doc__, MEASURES, [POSTERN], [POSTERN])
    options = parser.parse_args()
    if obstacle := api_lab.obstacle():
        parser.error(obstacle)
    cli.require_programs(parser, options)
    settings = Settings(options.build.resolve(), options.seconds)
    description = machine.describe({})
    with ServerGroup("bench-relay", *options.server_flags) as group:
        pair = Pair(group, settings)
        peers = [Peer(POSTERN, pair.start_tunnel)]
        results = take_turns(options.measures, peers, options.rounds, pair.take_sample)
    return cli.publish(options, results, TARGETS, [POSTERN], description)


if __name__ == "__main__":
    cli.exit_with(main)
