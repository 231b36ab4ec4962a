"""A fleet too large for one process's sockets: one real server, whose tunnels are in memory.

    python3 -m tests.soak.in_memory [--agents 100000] [--streams 5000]
"""

import argparse
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bench.usage import cpu_nanoseconds_by_thread, cpu_seconds, resident_bytes
from tests.lab.server_group import ServerGroup
from tests.soak.swarm import SHARED_WATCHES, Swarm, WatchedService
from tests.soak.traffic import Door, Excuses, Traffic

_HELD_STREAMS = 200


class InMemoryLab(ServerGroup):
    """Its only server is never started as `postern server`, but inside the swarm's process."""

    def __init__(self, agents: int) -> None:
        # All join before the first connects.
        super().__init__("soak-in-memory", "--claim-lifetime", "2h")
        self.server = self.new_member()
        self.start_apiserver_of(self.server)
        # Both ends of three watches each would not fit in 24 GiB.
        self.service = WatchedService(self, SHARED_WATCHES[:1])
        log = self.path("swarm", ".log")
        swarm = Swarm.around(self.server, range(agents), log, *self.service.options)
        self.swarm = self._run(swarm)

    def door(self) -> Door:
        client = self.server.administrator()
        return Door(client.address, client.context("h2"), str(self.server.egress_socket))

    @contextmanager
    def timed(self, step: str) -> Iterator[None]:
        began, before = time.monotonic(), self._cpu_seconds()
        yield
        after = self._cpu_seconds()
        spent = ", ".join(f"{name} {after[name] - before[name]:.1f}" for name in after)
        mebibytes = resident_bytes([self.swarm.pid]) / 2**20
        print(
            f"{step}: {time.monotonic() - began:.1f} s; CPU s: {spent}; "
            f"server and agents together: {mebibytes:,.0f} MiB",
            flush=True,
        )

    def _cpu_seconds(self) -> dict[str, float]:
        agents = cpu_nanoseconds_by_thread(self.swarm.pid)["agents"] / 1e9
        return {
            "server": cpu_seconds([self.swarm.pid]) - agents,
            "agents": agents,
            "API server and etcd": cpu_seconds([self.server.apiserver.pid, self.etcd.pid]),
        }


def soak(lab: InMemoryLab, traffic: Traffic, streams: int) -> None:
    swarm, agents = lab.swarm, len(lab.swarm.nodes)
    patience = 120 + agents / 50

    def use_the_fleet() -> None:
        with lab.timed(f"{agents:,} watches open"):
            swarm.wait_for(patience, watches=agents)
        with lab.timed("a change of a Service seen by every node"):
            lab.service.reach([swarm], patience)
        with lab.timed(f"{streams // 2:,} streams"):
            with traffic.flowing(streams // 2, _HELD_STREAMS, Excuses()):
                pass

    traffic.add_nodes(agents, swarm.site)
    use_the_fleet()
    with lab.timed("all links cut, and every agent back"):
        greetings = swarm.tally().greetings
        swarm.write("cut\n")
        swarm.wait_for(patience, greetings=greetings + agents, tunnels=agents)
    use_the_fleet()
    if (others := swarm.tally().greetings - 2 * agents) > 0:
        raise AssertionError(f"{others:,} tunnels were lost that were not cut")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--agents", type=int, default=100_000)
    parser.add_argument("--streams", type=int, default=5000)
    options = parser.parse_args()
    patience = 120 + options.agents / 50
    with InMemoryLab(options.agents) as lab:
        with lab.timed(f"{options.agents:,} nodes joined"):
            lab.swarm.wait_for_log("^joined ", timeout=patience)
        with lab.timed("all tunnels open"):
            lab.swarm.connect(patience)
        with Traffic([lab.door()], seed=0) as traffic:
            soak(lab, traffic, options.streams)
    for failure in traffic.ledger.examples:
        print(f"FAILED: {failure}")
    print("FAILED" if traffic.ledger.violations else "passed")
    return int(bool(traffic.ledger.violations))


if __name__ == "__main__":
    sys.exit(main())
