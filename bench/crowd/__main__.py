"""Measures what a crowd of nodes costs a server and its API server, beside the last release."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

from bench import cli, machine
from bench.crowd import measures
from bench.crowd.figures import TARGETS, Sample
from bench.crowd.measures import Peer
from bench.names import POSTERN, PREVIOUS
from bench.rounds import take_turns
from tests.harness.postern import binary
from tests.lab import api_lab, tools

_PEERS = (POSTERN, PREVIOUS)


@dataclass(frozen=True)
class Measure:
    name: str
    take: Callable[[Peer, int], Sample]
    nodes: int
    peers: tuple[str, ...] = _PEERS
    rounds: int = 1

    def applies_to(self, peer: Peer) -> bool:
        return peer.name in self.peers


MEASURES = (
    Measure("lists", measures.lists, 5000, (POSTERN,)),
    Measure("reconnection", measures.reconnection, 10_000),
    Measure("memory", measures.memory, 1000),
)


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    if not options.peers:
        parser.error("there is no peer to measure")
    if obstacle := api_lab.obstacle():
        parser.error(obstacle)
    cli.require_programs(parser, options, needs_load=False)
    if not (swarm := options.build.resolve() / "postern-swarm").is_file():
        parser.error(f"{swarm} is missing: run `make bench`, or give --build")
    programs = {POSTERN: binary()}
    if PREVIOUS in options.peers:
        programs[PREVIOUS] = cli.previous_release(parser, options)
    flags = cli.on_one_worker(options.server_flags)
    peers = [Peer(name, programs[name], flags, swarm) for name in options.peers]

    def take_sample(measure: Measure, peer: Peer) -> Sample:
        return measure.take(peer, options.nodes or measure.nodes)

    sizes = (f"{options.nodes or one.nodes:,} for {one.name}" for one in options.measures)
    description = machine.describe({"Kubernetes": tools.VERSION, "Nodes": ", ".join(sizes)})
    results = take_turns(options.measures, peers, options.rounds, take_sample)
    return cli.publish(options, results, TARGETS, options.peers, description)


def _parser() -> argparse.ArgumentParser:
    parser = cli.parser("bench.crowd", __doc__, MEASURES, _PEERS, _PEERS)
    parser.add_argument(
        "--nodes", type=cli.count, metavar="N", help="default: 1,000 to 10,000, by measure"
    )
    return parser


if __name__ == "__main__":
    cli.exit_with(main)
