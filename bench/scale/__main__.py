"""Measures a server with N nodes, pods or streams, and with ten times as many."""

import functools
import tempfile
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from bench import cli, machine
from bench.rounds import Measure, take_turns
from bench.scale import metrics_api, nodes, pods, streams
from bench.scale.figures import Figure, Sample
from bench.verdicts import Side, Target
from tests.e2e.stream_support import allow_many_files
from tests.harness.postern import binary
from tests.lab import api_lab, tools


@dataclass(frozen=True)
class Size:
    """The two take turns, as peers do."""

    name: str
    factor: int


FEW, MANY = Size("N", 1), Size("10 N", 10)
SIZES = {size.name: size for size in (FEW, MANY)}
NODES, PODS, STREAMS = Measure("nodes", 1), Measure("pods", 3), Measure("streams", 3)
METRICS = Measure("metrics", 1)
USUAL_COUNTS = {NODES: 300, PODS: 300, STREAMS: 800, METRICS: 50}
MOST_GROWTH = 11
TARGETS = [
    Target(figure, Side.AT_MOST, MOST_GROWTH, (FEW.name,), subject=MANY.name) for figure in Figure
]


class Bench(ExitStack):
    def __init__(self, options: Namespace) -> None:
        super().__init__()
        self._options, self._flags = options, options.server_flags

    def take_sample(self, measure: Measure, size: Size) -> Sample:
        usual = getattr(self._options, measure.name)
        count = size.factor * usual
        if measure == PODS:
            return self._cluster.measure(count)
        if measure == METRICS:
            return metrics_api.measure(self._flags, count)
        with tempfile.TemporaryDirectory(prefix="postern-") as directory:
            if measure == NODES:
                return nodes.measure(Path(directory), self._flags, count)
            agents = streams.agents_for(MANY.factor * usual)
            return streams.measure(Path(directory), self._flags, count, agents)

    @functools.cached_property
    def _cluster(self) -> pods.Cluster:
        return pods.Cluster(self.enter_context(api_lab.ApiLab("bench-scale")), self._flags)


def main() -> int:
    parser = cli.parser("bench.scale", __doc__, list(USUAL_COUNTS), SIZES, list(SIZES))
    for measure, usual in USUAL_COUNTS.items():
        flag = f"--{measure.name}"
        parser.add_argument(
            flag, type=cli.count, default=usual, metavar="N", help=f"default: {usual}"
        )
    options = parser.parse_args()
    cli.require_programs(parser, options, needs_load=False)
    swarm = binary().with_name("postern-swarm")
    if {NODES, METRICS} & set(options.measures) and not swarm.is_file():
        parser.error(f"{swarm} is missing: run `make bench`, or give --build")
    facts = {"N": ", ".join(f"{getattr(options, it.name)} {it.name}" for it in options.measures)}
    if {PODS, METRICS} & set(options.measures):
        if obstacle := api_lab.obstacle():
            parser.error(obstacle)
        facts["Kubernetes"] = machine.version_of(tools.kubernetes("kube-apiserver"), "--version")
    description = machine.describe(facts)

    allow_many_files()
    sizes = [SIZES[name] for name in options.peers]
    with Bench(options) as bench:
        results = take_turns(options.measures, sizes, options.rounds, bench.take_sample)
    return cli.publish(options, results, TARGETS, options.peers, description)


if __name__ == "__main__":
    cli.exit_with(main)
