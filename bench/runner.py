"""Takes the samples, in an order that spreads the machine's changing load over all peers."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench.measures import Measure
from bench.results import Results
from bench.trial import LoadFailed, Settings, set_up
from bench.tunnel import Peer
from tests.harness.netns import namespaces_available


def run_all(
    settings: Settings, measures: Sequence[Measure], peers: Sequence[Peer], rounds: int | None
) -> Results:
    """Runs each measure for `rounds`, or else for its own number of them."""
    results = Results()
    shaped = [measure for measure in measures if measure.needs_root]
    if shaped and not namespaces_available():
        names = ", ".join(measure.name for measure in shaped)
        results.skipped.append(f"{names}: shaped links need root")
        _progress(f"SKIPPED {results.skipped[-1]}")
        measures = [measure for measure in measures if not measure.needs_root]

    plan = {measure: rounds or measure.rounds for measure in measures}
    for turn in range(max(plan.values(), default=0)):
        first = turn % len(peers)  # Each peer takes its turn at going first.
        for measure in measures:
            if turn < plan[measure]:
                for peer in filter(measure.applies_to, (*peers[first:], *peers[:first])):
                    _take_sample(settings, measure, peer, results, turn + 1)
    return results


def _take_sample(
    settings: Settings, measure: Measure, peer: Peer, results: Results, round_number: int
) -> None:
    title = f"round {round_number}, {measure.name}, {peer.name}"
    try:
        with (
            tempfile.TemporaryDirectory(prefix="postern-bench-") as folder,
            measure.link(settings.load_binary, Path(folder)) as link,
            set_up(settings, link, peer, Path(folder)) as trial,
        ):
            sample = measure.take(trial)
    # The harness reports a program that fails by an AssertionError.
    except (LoadFailed, AssertionError, OSError, subprocess.TimeoutExpired) as error:
        results.failures.append(f"{title}: {error}")
        _progress(f"FAILED {results.failures[-1]}")
        return
    results.add(peer.name, sample)
    values = " ".join(f"{figure.name.lower()}={value:.5g}" for figure, value in sample.items())
    _progress(f"{title}: {values}")


def _progress(line: str) -> None:
    print(line, file=sys.stderr)
