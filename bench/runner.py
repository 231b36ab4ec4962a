"""Runs the tunnel's measures, each sample on a link and a tunnel of its own."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from bench import remotedialer
from bench.figures import Sample
from bench.load_client import LoadFailed
from bench.measures import Measure
from bench.results import Results
from bench.rounds import progress, take_turns
from bench.trial import Settings, set_up
from bench.tunnel import Peer
from tests.harness.netns import namespaces_available


def run_all(
    settings: Settings, measures: Sequence[Measure], peers: Sequence[Peer], rounds: int | None
) -> Results:
    obstacles = {measure: _obstacle(settings, measure) for measure in measures}
    skipped = []
    for obstacle in dict.fromkeys(filter(None, obstacles.values())):
        names = (measure.name for measure in measures if obstacles[measure] == obstacle)
        skipped.append(f"{', '.join(names)}: {obstacle}")
        progress(f"SKIPPED {skipped[-1]}")

    possible = [measure for measure in measures if not obstacles[measure]]
    results = take_turns(possible, peers, rounds, partial(_take_sample, settings))
    results.skipped += skipped
    return results


def _obstacle(settings: Settings, measure: Measure) -> str | None:
    if measure.needs_root and not namespaces_available():
        return "shaped links need root"
    if measure.needs_remotedialer and not settings.remotedialer:
        return f"name a client and a server with --remotedialer or {remotedialer.VARIABLE}"
    return None


def _take_sample(settings: Settings, measure: Measure, peer: Peer) -> Sample:
    for _ in range(peer.spare_attempts):
        try:
            return _attempt(settings, measure, peer)
        except LoadFailed as error:
            progress(f"{measure.name}, {peer.name}: {error}; trying again")
    return _attempt(settings, measure, peer)


def _attempt(settings: Settings, measure: Measure, peer: Peer) -> Sample:
    with (
        tempfile.TemporaryDirectory(prefix="postern-bench-") as folder,
        measure.link(settings.load_binary, Path(folder)) as link,
        set_up(settings, link, measure.stand_in_for(peer), Path(folder)) as trial,
    ):
        return measure.take(trial)
