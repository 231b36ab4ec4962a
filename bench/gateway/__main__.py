"""Measures Postern beside other API proxies, and prints the medians and the targets as Markdown."""

import argparse
import resource
from functools import partial

from bench import cli, machine
from bench.gateway.cluster import Cluster
from bench.gateway.measures import MEASURES, take_sample
from bench.gateway.peers import PEERS
from bench.gateway.targets import TARGETS
from bench.gateway.trial import Settings
from bench.rounds import take_turns
from tests.lab import api_lab, tools


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    if not options.peers:
        parser.error("there is no peer to measure")
    if obstacle := api_lab.obstacle():
        parser.error(obstacle)
    cli.require_programs(parser, options)
    _raise_open_file_limit()
    settings = Settings(
        load_binary=options.build.resolve() / "postern-load",
        seconds=options.seconds,
        flood_connections=options.flood_connections,
        server_flags=cli.on_one_worker(options.server_flags),
    )

    versions = {
        "Kubernetes": machine.version_of(tools.kubernetes("kube-apiserver"), "--version"),
        "HAProxy": machine.version_of("haproxy", "-v"),
    }
    description = machine.describe(versions)
    with api_lab.ApiLab("bench") as lab:
        take = partial(take_sample, settings, Cluster(lab))
        peers = [PEERS[name] for name in options.peers]
        results = take_turns(options.measures, peers, options.rounds, take)
    return cli.publish(options, results, TARGETS, list(options.peers), description)


def _raise_open_file_limit() -> None:
    # Through `kubectl proxy`, each watch takes a connection.
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _parser() -> argparse.ArgumentParser:
    parser = cli.parser("bench.gateway", __doc__, MEASURES, PEERS, PEERS)
    parser.add_argument(
        "--flood-connections",
        type=cli.count,
        default=8,
        metavar="N",
        help="each keeps 250 requests in flight (default: 8)",
    )
    return parser


if __name__ == "__main__":
    cli.exit_with(main)
