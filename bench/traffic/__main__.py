"""Counts a node's IP bytes with Postern's API cache, beside the same node with no Postern."""

import time
from argparse import Namespace
from enum import Enum

from bench import cli, machine
from bench.results import Results
from bench.rounds import Measure, progress
from bench.traffic import memory
from bench.traffic.services import Services
from bench.traffic.shops import CACHED, DIRECT, NAMES, UNCACHED, Counts, Shops
from bench.verdicts import Side, Target
from tests.lab import tools

# Every Node's status is sent once in that time.
_IDLE_MINUTES = 5
_OFFLINE_MINUTES = 10
_SECONDS_TO_SETTLE = 15
# kube-proxy and DNS may be half a minute into a back-off, or a dial.
_SECONDS_TO_CATCH_UP = 75


class Figure(Enum):
    OWN = "Postern's own idle bytes, a minute"
    IDLE = "A whole idle node, bytes a minute"
    SERVICES = "200 Services made, with three endpoints each, bytes"
    CATCH_UP = "Catching up after 10 minutes offline, with 5% changed, bytes"
    MEMORY = f"The agent, with {memory.PODS} pods and {memory.SERVICES:,} Services, MiB resident"


TARGETS = (
    Target(Figure.OWN, Side.AT_MOST, 1500, subject=UNCACHED),
    Target(Figure.IDLE, Side.AT_MOST, 0.33, (DIRECT,)),
    Target(Figure.SERVICES, Side.AT_MOST, 0.15, (DIRECT,)),
    Target(Figure.CATCH_UP, Side.AT_MOST, 0.5, (DIRECT,)),
    Target(Figure.MEMORY, Side.AT_MOST, 64),
)
IDLE, CHANGES, MEMORY = Measure("idle", 1), Measure("changes", 1), Measure("memory", 1)


def _count_bytes(options: Namespace, results: Results) -> None:
    def note(figure: Figure, counts: Counts, minutes: float = 1) -> None:
        progress(f"{figure.name.lower()}: {counts}")
        for name, count in counts.items():
            results.add(name, {figure: count / minutes})

    with Shops() as shops:
        shops.start(*options.server_flags)
        services = Services(shops.https(shops.certificate_for("bench", "system:masters")))
        time.sleep(_SECONDS_TO_SETTLE)
        if IDLE in options.measures:
            minutes = _IDLE_MINUTES * options.seconds
            whole, tunnel = shops.bytes_during(lambda: time.sleep(60 * minutes))
            note(Figure.OWN, {UNCACHED: tunnel[UNCACHED]}, minutes)
            note(Figure.IDLE, whole, minutes)
        if CHANGES not in options.measures:
            return

        def make_services() -> None:
            services.make(200)
            time.sleep(_SECONDS_TO_SETTLE)

        note(Figure.SERVICES, shops.bytes_during(make_services)[0])
        offline = 60 * _OFFLINE_MINUTES * options.seconds
        shops.go_offline(offline, lambda: services.move_endpoints(0.05))
        note(Figure.CATCH_UP, shops.bytes_during(lambda: time.sleep(_SECONDS_TO_CATCH_UP))[0])
        for name in NAMES:
            shops.kubectl.is_ready(f"node/{name}")


def main() -> int:
    parser = cli.parser("bench.traffic", __doc__, (IDLE, CHANGES, MEMORY), NAMES, NAMES)
    options = parser.parse_args()
    cli.require_programs(parser, options, needs_load=False)
    description = machine.describe({"Kubernetes": tools.VERSION})
    results = Results()
    if MEMORY in options.measures:
        results.add(CACHED, {Figure.MEMORY: memory.agents_mebibytes(options.server_flags)})
    if obstacle := tools.obstacle():
        results.skipped.append(f"a node's bytes: {obstacle}")
    elif {IDLE, CHANGES} & set(options.measures):
        _count_bytes(options, results)
    return cli.publish(options, results, TARGETS, options.peers, description)


if __name__ == "__main__":
    cli.exit_with(main)
