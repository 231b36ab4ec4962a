"""Takes the samples, in an order that spreads the machine's changing load over all peers."""

import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from bench.load_client import LoadFailed
from bench.results import F, Results

# The harness reports a program that fails by an AssertionError.
SAMPLE_ERRORS = (LoadFailed, AssertionError, OSError, subprocess.TimeoutExpired)


class Named(Protocol):
    @property
    def name(self) -> str: ...


class Repeated(Named, Protocol):
    @property
    def rounds(self) -> int: ...

    def applies_to(self, peer: Any) -> bool: ...


@dataclass(frozen=True)
class Measure:
    """One that applies to every peer."""

    name: str
    rounds: int

    def applies_to(self, _: object) -> bool:
        return True


M = TypeVar("M", bound=Repeated)
P = TypeVar("P", bound=Named)


def take_turns(
    measures: Sequence[M],
    peers: Sequence[P],
    rounds: int | None,
    take_sample: Callable[[M, P], Mapping[F, float]],
) -> Results:
    """Runs each measure for `rounds`, or else for its own number of them."""
    results = Results()

    def record(title: str, measure: M, peer: P) -> None:
        try:
            sample = take_sample(measure, peer)
        except SAMPLE_ERRORS as error:
            results.failures.append(f"{title}: {error}")
            progress(f"FAILED {results.failures[-1]}")
            return
        results.add(peer.name, sample)
        values = " ".join(f"{figure.name.lower()}={value:.5g}" for figure, value in sample.items())
        progress(f"{title}: {values}")

    plan = {measure: rounds or measure.rounds for measure in measures}
    for turn in range(max(plan.values(), default=0)):
        first = turn % len(peers)  # Each peer takes its turn at going first.
        for measure in measures:
            if turn < plan[measure]:
                for peer in filter(measure.applies_to, (*peers[first:], *peers[:first])):
                    record(f"round {turn + 1}, {measure.name}, {peer.name}", measure, peer)
    return results


def progress(line: str) -> None:
    print(line, file=sys.stderr)
