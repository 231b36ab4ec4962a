"""Measures how soon a stream goes on after its link has failed, beside plain TCP on that link."""

import math
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from bench import cli, links, machine, peers
from bench.links import MobileLink
from bench.load_client import LoadFailed
from bench.names import DIRECT, POSTERN
from bench.results import Results
from bench.rounds import SAMPLE_ERRORS, progress
from bench.trial import Settings, set_up
from bench.verdicts import Side, Target
from tests.harness.netns import namespaces_available
from tests.lab.network import Router, partitioned

_PEERS = (DIRECT, POSTERN)
_SHORTEST_OUTAGE, _LONGEST_OUTAGE = 5, 60
_BETWEEN_STARTS = 0.5  # So that no crowd of new processes delays a stream that is being timed.
_SETTLE_SECONDS = 3  # An agent hesitates to replace a tunnel that has only just opened.


class Figure(Enum):
    OUTAGE = "From the link's return to the next byte, s"
    OUTAGE_P95 = "From the link's return to the next byte, p95, s"
    ADDRESS_DOWNLOAD = "From a new address to the next byte, node to server, s"
    ADDRESS_UPLOAD = "From a new address to the next byte, server to node, s"
    NAT_DOWNLOAD = "From a NAT that forgets to the next byte, node to server, s"
    NAT_UPLOAD = "From a NAT that forgets to the next byte, server to node, s"


TARGETS = (
    Target(Figure.OUTAGE_P95, Side.AT_MOST, 0.5, (DIRECT,), ceiling=2),
    Target(Figure.ADDRESS_DOWNLOAD, Side.AT_MOST, 1),
    Target(Figure.ADDRESS_UPLOAD, Side.AT_MOST, 1),
    Target(Figure.NAT_DOWNLOAD, Side.AT_MOST, 5),
    Target(Figure.NAT_UPLOAD, Side.AT_MOST, 5),
)


@dataclass(frozen=True)
class Moments:
    """Of a fault, on the monotonic clock. Each errs against the stream."""

    broken: float  # Whatever was sent after this met the fault.
    counted_from: float


@dataclass(frozen=True)
class Case:
    """One fault on a link of its own, which carries one stream for each peer."""

    figure: Figure
    direction: str
    fault: Callable[[MobileLink], Moments]
    patience: float  # After which a stream counts as never going on.


@dataclass(frozen=True)
class Measure:
    name: str
    rounds: int
    cases: Callable[[int, float], list[Case]]  # Takes the rounds and --seconds.


def _outages(rounds: int, scale: float) -> list[Case]:
    """The longest first, since the run waits for them."""

    def case(number: int) -> Case:
        shortened_by = (_LONGEST_OUTAGE - _SHORTEST_OUTAGE) * number / max(rounds - 1, 1)
        seconds = (_LONGEST_OUTAGE - shortened_by) * scale

        def drop_everything(link: MobileLink) -> Moments:
            with partitioned(link.router):
                broken = time.monotonic()
                _pause(seconds)
                return Moments(broken, counted_from=time.monotonic())

        direction = "upload" if number % 2 else "download"
        # TCP's pauses double, so it may wait for as long again.
        return Case(Figure.OUTAGE, direction, drop_everything, patience=2 * seconds + 15)

    return [case(number) for number in range(rounds)]


def _sudden(name: str, direction: str, change: Callable[[MobileLink], None]) -> Measure:
    def fault(link: MobileLink) -> Moments:
        began = time.monotonic()
        change(link)
        return Moments(broken=time.monotonic(), counted_from=began)

    case = Case(Figure[f"{name}_{direction}".upper()], direction, fault, patience=30)
    return Measure(f"{name}-{direction}", 5, lambda rounds, _: [case] * rounds)


def _forget_connections(link: MobileLink) -> None:
    Router(link.router).forget_connections()


MEASURES = (
    Measure("outage", 20, _outages),
    *(_sudden("address", way, MobileLink.change_node_address) for way in ("download", "upload")),
    *(_sudden("nat", way, _forget_connections) for way in ("download", "upload")),
)

_stopping = threading.Event()


def _pause(seconds: float) -> None:
    if _stopping.wait(seconds):
        raise LoadFailed("interrupted")


def _run_case(settings: Settings, names: Sequence[str], case: Case) -> dict[str, float]:
    """The seconds until each peer's next byte."""
    with ExitStack() as stack:
        top = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="postern-bench-")))
        link = stack.enter_context(links.mobile(settings.load_binary, top))
        streams = {}
        for name in names:
            trial = stack.enter_context(set_up(settings, link, peers.BUILT_IN[name], top / name))
            streams[name] = stack.enter_context(trial.ticking(case.direction))
        _pause(_SETTLE_SECONDS)
        moments = case.fault(link)

        delays = dict.fromkeys(names, math.inf)
        while math.inf in delays.values() and time.monotonic() < moments.broken + case.patience:
            _pause(0.5)
            for name, stream in streams.items():
                delays[name] = stream.first_arrival(moments.broken) - moments.counted_from
    # A median or a percentile would hide it.
    if delays.get(POSTERN) == math.inf:
        raise LoadFailed("Postern's stream did not go on")
    return delays


def _run_side_by_side(settings: Settings, names: Sequence[str], cases: Sequence[Case]) -> Results:
    results = Results()
    # A process dies with the thread that started it, so each case stays on one.
    with ThreadPoolExecutor(len(cases)) as pool, ExitStack() as stack:
        stack.callback(_stopping.set)
        running = []
        for case in cases:
            running.append(pool.submit(_run_case, settings, names, case))
            time.sleep(_BETWEEN_STARTS)
        for number, (case, outcome) in enumerate(zip(cases, running), 1):
            title = f"link {number}, {case.figure.name.lower()}"
            try:
                delays = outcome.result()
            except SAMPLE_ERRORS as error:
                results.failures.append(f"{title}: {error}")
                progress(f"FAILED {results.failures[-1]}")
                continue
            for name, delay in delays.items():
                results.add(name, {case.figure: delay})
            progress(f"{title}: {' '.join(f'{name}={s:.3f}' for name, s in delays.items())}")

    for name, samples in results.samples.get(Figure.OUTAGE, {}).items():
        results.add(name, {Figure.OUTAGE_P95: sorted(samples)[math.ceil(0.95 * len(samples)) - 1]})
    return results


def main() -> int:
    parser = cli.parser("bench.recovery", __doc__, MEASURES, _PEERS, _PEERS)
    options = parser.parse_args()
    cli.require_programs(parser, options, needs_postern=POSTERN in options.peers)
    flags = cli.on_one_worker(options.server_flags)
    settings = Settings(options.build.resolve(), options.seconds, server_flags=flags)
    description = machine.describe({})
    cases = [
        case
        for measure in options.measures
        for case in measure.cases(options.rounds or measure.rounds, options.seconds)
    ]
    if namespaces_available():
        results = _run_side_by_side(settings, options.peers, cases)
    else:
        results = Results(skipped=["recovery: shaped links need root"])
    return cli.publish(options, results, TARGETS, options.peers, description)


if __name__ == "__main__":
    cli.exit_with(main)
