"""Runs the tunnel's measures, each sample on a link and a tunnel of its own."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from bench.figures import Sample
from bench.measures import Measure
from bench.results import Results
from bench.rounds import progress, take_turns
from bench.trial import Settings, set_up
from bench.tunnel import Peer
from tests.harness.netns import namespaces_available


def run_all(
    settings: Settings, measures: Sequence[Measure], peers: Sequence[Peer], rounds: int | None
) -> Results:
    skipped = []
    shaped = [measure for measure in measures if measure.needs_root]
    if shaped and not namespaces_available():
        skipped.append(f"{', '.join(measure.name for measure in shaped)}: shaped links need root")
        progress(f"SKIPPED {skipped[-1]}")
        measures = [measure for measure in measures if not measure.needs_root]

    results = take_turns(measures, peers, rounds, partial(_take_sample, settings))
    results.skipped += skipped
    return results


def _take_sample(settings: Settings, measure: Measure, peer: Peer) -> Sample:
    with (
        tempfile.TemporaryDirectory(prefix="postern-bench-") as folder,
        measure.link(settings.load_binary, Path(folder)) as link,
        set_up(settings, link, peer, Path(folder)) as trial,
    ):
        return measure.take(trial)
