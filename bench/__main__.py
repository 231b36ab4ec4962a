"""Measures Postern beside other tunnels, and prints the medians and the targets as Markdown."""

import argparse
import os

from bench import cli, machine, peers, remotedialer
from bench.measures import MEASURES, REMOTEDIALER_PEER
from bench.names import POSTERN
from bench.runner import run_all
from bench.targets import TARGETS
from bench.trial import Settings
from bench.tunnel import Programs


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    settings = Settings(
        build=options.build.resolve(),
        seconds=options.seconds,
        target_port=options.target_port,
        agents=options.agents,
        server_flags=cli.on_one_worker(options.server_flags),
        remotedialer=options.remotedialer,
    )
    chosen = [peers.BUILT_IN[name] for name in options.peers] + options.proxy
    if options.remotedialer and any(measure.needs_remotedialer for measure in options.measures):
        chosen.append(REMOTEDIALER_PEER)
    if not chosen:
        parser.error("there is no peer to measure")
    cli.require_programs(parser, options, needs_postern=POSTERN in options.peers)

    version_of = machine.version_of
    versions = {"OpenSSH": version_of("ssh", "-V"), "HAProxy": version_of("haproxy", "-v")}
    description = machine.describe(versions)
    results = run_all(settings, options.measures, chosen, options.rounds)
    return cli.publish(options, results, TARGETS, [peer.name for peer in chosen], description)


def _parser() -> argparse.ArgumentParser:
    parser = cli.parser("bench", __doc__, MEASURES, peers.BUILT_IN, peers.BUILT_IN)
    add = parser.add_argument
    add(
        "--proxy",
        type=peers.running_proxy,
        action="append",
        default=[],
        metavar="NAME=ADDRESS[,host=HOST][,server=PID][,agent=PID]",
        help="also measure the CONNECT proxy at IPV4:PORT or /PATH, asking it for HOST (default:"
        " 127.0.0.1); its process ids give CPU and memory; may be repeated",
    )
    add(
        "--remotedialer",
        type=_programs,
        default=os.environ.get(remotedialer.VARIABLE) or None,
        metavar="CLIENT,SERVER",
        help="programs for the remotedialer measures, which attach this client to Postern and to"
        f" this server (default: ${remotedialer.VARIABLE}; with neither, they are skipped)",
    )
    add("--agents", type=cli.count, default=5000, metavar="N", help="in the fleet (default: 5000)")
    add("--target-port", type=int, default=0, metavar="PORT", help="default: any free one")
    return parser


def _programs(text: str) -> Programs:
    names = text.split(",")
    if len(names) != 2:
        raise argparse.ArgumentTypeError(f"expected CLIENT,SERVER, not {text!r}")
    return Programs(*map(cli.program, names))


if __name__ == "__main__":
    cli.exit_with(main)
