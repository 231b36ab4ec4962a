"""Times what users call, small and large, beside a peer or the same work with no Postern."""

from argparse import Namespace
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from bench import cli, machine
from bench.calls import audit, cache, fleet, pods, streams, tenant
from bench.calls.suite import Suite
from bench.names import POSTERN
from bench.results import Results
from bench.rounds import SAMPLE_ERRORS, take_turns
from tests.lab import tools

SUITES: list[Suite[Any]] = [it.SUITE for it in (streams, pods, cache, audit, tenant, fleet)]
_RATIO = "ratio"


@dataclass(frozen=True)
class Peer:
    name: str


def _run(suite: Suite[Any], options: Namespace, results: Results) -> None:
    calls = [call for call in suite.calls if call in options.measures]
    peers = [Peer(name) for name in suite.peers if name in options.peers]
    if not (calls and peers):
        return
    names = ", ".join(call.name for call in calls)
    if obstacle := suite.obstacle():
        results.skipped.append(f"{names}: {obstacle}")
        return
    with ExitStack() as cleanup:
        try:
            lab = suite.set_up(options, cleanup)
        except SAMPLE_ERRORS as error:
            results.failures.append(f"{names}: {error}")
            return
        for call in calls:  # Each to its end, since one may leave the lab changed.
            taken = take_turns(
                [call], peers, options.rounds, lambda it, by: {it.figure: it.take(lab, by.name)}
            )
            ours, theirs = (taken.median(call.figure, name) for name in suite.peers)
            if ours and theirs and min(ours, theirs) > 0:
                taken.add(_RATIO, {call.figure: ours / theirs})
            results.samples |= taken.samples
            results.failures += taken.failures


def main() -> int:
    calls = [call for suite in SUITES for call in suite.calls]
    peers = list(dict.fromkeys([POSTERN, *(suite.rival for suite in SUITES)]))
    parser = cli.parser("bench.calls", __doc__, calls, peers, peers)
    parser.add_argument(
        "--nodes", type=cli.count, default=10_000, metavar="N", help="in the fleet (default: 10000)"
    )
    options = parser.parse_args()
    options.build = options.build.resolve()
    cli.require_programs(parser, options)
    facts = {"Kubernetes": tools.VERSION, "OpenSSH": machine.version_of("ssh", "-V")}
    description = machine.describe({**facts, "Nodes in the fleet": f"{options.nodes:,}"})

    results = Results()
    for suite in SUITES:
        _run(suite, options, results)
    measured = {peer for samples in results.samples.values() for peer in samples}
    columns = [name for name in (*peers, _RATIO) if name in measured]
    targets = [target for suite in SUITES for target in suite.targets]
    return cli.publish(options, results, targets, columns, description)


if __name__ == "__main__":
    cli.exit_with(main)
