"""The options, the output and the exit status that all benchmarks have."""

import argparse
import os
import shlex
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

from bench import report
from bench.results import Results
from bench.rounds import Named
from bench.verdicts import Target
from tests.harness.postern import REPOSITORY


def parser(
    module: str,
    description: str,
    measures: Sequence[Named],
    peers: Collection[str],
    default_peers: Collection[str],
) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(
        prog=f"python3 -m {module}",
        description=description,
        epilog="A missed target is reported. Only a sample that could not be taken makes the exit"
        " status 1.",
    )
    add = made.add_argument
    add(
        "--measures",
        type=partial(_select_measures, measures),
        default=measures,
        metavar="A,B",
        help=f"of {', '.join(measure.name for measure in measures)}; one word of a name selects"
        " all that have it (default: all)",
    )
    add(
        "--peers",
        type=partial(_select_peers, peers),
        default=default_peers,
        metavar="A,B",
        help=f"of {', '.join(peers)} (default: {','.join(default_peers)})",
    )
    add("--rounds", type=count, metavar="N", help="default: 1 to 5, by measure")
    add("--seconds", type=float, default=1.0, metavar="S", help="scales each sample (default: 1)")
    add("--server-flags", type=shlex.split, default=[], metavar="FLAGS", help="for postern server")
    add(
        "--build",
        type=Path,
        default=REPOSITORY / "build/release",
        metavar="DIR",
        help="holds postern, postern-load and postern-swarm (default: build/release)",
    )
    add("--postern", type=Path, metavar="FILE", help="measure this one, and not the build's")
    add(
        "--previous",
        type=Path,
        default=REPOSITORY / "build/previous/postern",
        metavar="PROGRAM",
        help="the last release, where that is a peer (default: build/previous/postern)",
    )
    add("--json", type=Path, metavar="FILE", help="also write every sample to this file")
    return made


def on_one_worker(server_flags: list[str]) -> tuple[str, ...]:
    """Postern's peers run on one thread, and so does it unless the flags say otherwise."""
    is_chosen = any(flag.startswith("--threads") for flag in server_flags)
    return tuple(server_flags) if is_chosen else ("--threads", "1", *server_flags)


def count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive whole number, not {text!r}")
    return int(text)


def program(text: str) -> Path:
    path = Path(text).resolve()
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{path} is not a program")
    return path


def require_programs(
    parser: argparse.ArgumentParser,
    options: argparse.Namespace,
    needs_postern: bool = True,
    needs_load: bool = True,
) -> None:
    postern = options.postern or options.build / "postern"
    load = options.build / "postern-load"
    for program, is_needed in (load, needs_load), (postern, needs_postern):
        if is_needed and not program.is_file():
            parser.error(f"{program} is missing: run `make bench`, or give --build")
    os.environ["POSTERN_BINARY"] = str(postern.resolve())  # Where the harness looks for it.


def previous_release(parser: argparse.ArgumentParser, options: argparse.Namespace) -> Path:
    path: Path = options.previous.resolve()
    if not path.is_file():
        parser.error(f"{path} is missing: run `make previous`, or give --previous")
    return path


def publish(
    options: argparse.Namespace,
    results: Results,
    targets: Sequence[Target],
    peers: Sequence[str],
    machine: Mapping[str, str],
) -> int:
    """Returns the exit status."""
    print(report.as_markdown(results, targets, peers, machine))
    if options.json:
        options.json.write_text(report.as_json(results, targets, machine))
    return 1 if results.failures else 0


def exit_with(main: Callable[[], int]) -> NoReturn:
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)


def _select_measures(measures: Sequence[Named], text: str) -> list[Named]:
    def selects(word: str, measure: Named) -> bool:
        return word in (measure.name, *measure.name.split("-"))

    words = text.split(",")
    for word in words:
        if not any(selects(word, measure) for measure in measures):
            raise argparse.ArgumentTypeError(f"no measure is called {word!r}")
    return [measure for measure in measures if any(selects(word, measure) for word in words)]


def _select_peers(peers: Collection[str], text: str) -> list[str]:
    names = set(filter(None, text.split(",")))
    if unknown := names.difference(peers):
        raise argparse.ArgumentTypeError(f"no peer is called {min(unknown)!r}")
    return [name for name in peers if name in names]
