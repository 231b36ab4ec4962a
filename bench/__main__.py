"""Measures Postern beside other tunnels, and prints the medians and the targets as Markdown.

A missed target is reported. Only a sample that could not be taken makes the exit status 1.
"""

import argparse
import os
import shlex
import sys
from pathlib import Path

from bench import machine, peers, report
from bench.measures import MEASURES, Measure
from bench.runner import run_all
from bench.trial import Settings
from tests.harness.postern import REPOSITORY


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    settings = Settings(
        build=options.build.resolve(),
        seconds=options.seconds,
        target_port=options.target_port,
        agents=options.agents,
        server_flags=tuple(options.server_flags),
    )
    chosen = [peers.BUILT_IN[name] for name in options.peers] + options.proxy
    if not chosen:
        parser.error("there is no peer to measure")

    postern = settings.build / "postern"
    for program in settings.load_binary, *([postern] if peers.POSTERN in options.peers else []):
        if not program.is_file():
            parser.error(f"{program} is missing: run `make bench`, or give --build")
    os.environ["POSTERN_BINARY"] = str(postern)  # Where the harness looks for it.

    description = machine.describe()
    results = run_all(settings, options.measures, chosen, options.rounds)
    print(report.as_markdown(results, [peer.name for peer in chosen], description))
    if options.json:
        options.json.write_text(report.as_json(results, description))
    return 1 if results.failures else 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    add = parser.add_argument
    add(
        "--measures",
        type=_measures,
        default=MEASURES,
        metavar="A,B",
        help=f"of {', '.join(measure.name for measure in MEASURES)}; one word of a name, such as"
        " bulk or upload, selects all that have it (default: all)",
    )
    add(
        "--peers",
        type=_peer_names,
        default=peers.DEFAULT_NAMES,
        metavar="A,B",
        help=f"of {', '.join(peers.BUILT_IN)} (default: {','.join(peers.DEFAULT_NAMES)})",
    )
    add(
        "--proxy",
        type=peers.running_proxy,
        action="append",
        default=[],
        metavar="NAME=ADDRESS[,host=HOST][,server=PID][,agent=PID]",
        help="also measure the CONNECT proxy at IPV4:PORT or /PATH, asking it for HOST (default:"
        " 127.0.0.1); its process ids give CPU and memory; may be repeated",
    )
    add("--rounds", type=_count, metavar="N", help="default: 1 to 5, by measure")
    add("--seconds", type=float, default=1.0, metavar="S", help="scales each sample (default: 1)")
    add("--agents", type=_count, default=5000, metavar="N", help="in the fleet (default: 5000)")
    add("--target-port", type=int, default=0, metavar="PORT", help="default: any free one")
    add("--server-flags", type=shlex.split, default=[], metavar="FLAGS", help="for postern server")
    add(
        "--build",
        type=Path,
        default=REPOSITORY / "build/release",
        metavar="DIR",
        help="holds postern, postern-load and postern-swarm (default: build/release)",
    )
    add("--json", type=Path, metavar="FILE", help="also write every sample to this file")
    return parser


def _measures(text: str) -> list[Measure]:
    def selects(word: str, measure: Measure) -> bool:
        return word in (measure.name, *measure.name.split("-"))

    words = text.split(",")
    for word in words:
        if not any(selects(word, measure) for measure in MEASURES):
            raise argparse.ArgumentTypeError(f"no measure is called {word!r}")
    return [measure for measure in MEASURES if any(selects(word, measure) for word in words)]


def _peer_names(text: str) -> list[str]:
    names = set(filter(None, text.split(",")))
    if unknown := names.difference(peers.BUILT_IN):
        raise argparse.ArgumentTypeError(f"no peer is called {min(unknown)!r}")
    return [name for name in peers.BUILT_IN if name in names]


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive whole number, not {text!r}")
    return int(text)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
