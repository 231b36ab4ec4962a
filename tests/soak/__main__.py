"""python3 -m tests.soak [--agents N] [--streams N] [--rounds N]"""

import argparse
import math
import os
import signal
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from tests.harness.netns import namespaces_available
from tests.harness.process import run
from tests.harness.wait import wait_until
from tests.soak.lab import SoakLab
from tests.soak.traffic import CUT, REFUSED, Excuses, Traffic
from tests.soak.usage import (
    Usage,
    connections_between,
    grown_memory,
    leaked_descriptors,
    memory_over_baseline,
)

_INSIDE = "SOAK_NAMESPACES_OF"
_HELD_STREAMS = 200
# Postern gives freed memory back every 10 s.
_SECONDS_TO_TRIM = 15
# Of each server: the control thread, and a worker for each core.
_LOOPS = 1 + len(os.sched_getaffinity(0))
_START = time.monotonic()


def say(text: str) -> None:
    print(f"{time.monotonic() - _START:6.1f} s  {text}", flush=True)


def listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in sorted(counts.items()))


@dataclass(frozen=True)
class Fault:
    name: str
    inject: Callable[[], None]
    excuses: Excuses = Excuses()
    # Asked just before. Too few resumptions would mean that the fault missed the streams.
    least_resumed: Callable[[], int] = lambda: 0


class Soak:
    def __init__(self, lab: SoakLab, traffic: Traffic) -> None:
        self._lab, self._traffic = lab, traffic
        self.failures: list[str] = []

    def run(self, streams: int, rounds: int) -> None:
        faults = self._faults()
        time.sleep(_SECONDS_TO_TRIM)
        # The least of several, since asking a server takes a descriptor for a moment.
        samples = [self._usage() for _ in range(5)]
        baseline = {
            name: min((sample[name] for sample in samples), key=lambda usage: usage.descriptors)
            for name in samples[0]
        }
        self._show("baseline", baseline)
        warm = None
        for number in range(1, rounds + 1):
            for fault in faults:
                self._endure(fault, math.ceil(streams / rounds / len(faults)))
            usage = self._settle(baseline)
            self._show(f"after round {number}", usage)
            warm = warm or usage
            self.failures += grown_memory(warm, usage)
        self._restart()

    def _faults(self) -> list[Fault]:
        """The last leaves every tunnel on the first server."""
        lab, refusals = self._lab, Excuses(refusals=True)
        own_streams = Excuses(refusals=True, cuts_at=self._traffic.doors[1])

        def relays_some() -> int:
            """With a tenth of the tunnels, it all but surely relays one of the held streams."""
            first, second = (lab.metric(server, "postern_tunnels") for server in lab.servers)
            return int(10 * second >= first + second)

        return [
            Fault("no fault", lambda: None),
            Fault("a link stalled", lab.stall_the_far_link),
            Fault("the disk full", lab.fill_the_disk),
            Fault("the API server restarted", lab.restart_the_apiserver),
            Fault("the links cut", lab.cut_the_links, refusals, lambda: _HELD_STREAMS),
            Fault("a server killed", lab.kill_a_server, own_streams, relays_some),
        ]

    def _endure(self, fault: Fault, streams: int) -> None:
        # A killed server's counters start again.
        doors = zip(self._lab.servers, self._traffic.doors)
        survivors = [server for server, door in doors if door is not fault.excuses.cuts_at]

        def count(what: str) -> int:
            return sum(self._lab.metric(one, f"postern_streams_{what}_total") for one in survivors)

        before, least_resumed = (count("resumed"), count("lost")), fault.least_resumed()
        with self._traffic.flowing(streams, _HELD_STREAMS, fault.excuses) as outcomes:
            fault.inject()
        resumed, lost = count("resumed") - before[0], count("lost") - before[1]
        say(f"{fault.name}: {listed(outcomes)}; {resumed:,} resumed, {lost:,} lost")
        self._change_a_service()
        if fault.excuses.cuts_at and not outcomes[CUT]:
            self.failures.append(f"{fault.name}, yet no stream was cut")
        if resumed < least_resumed:
            self.failures.append(f"{fault.name}, yet only {resumed} streams were resumed")
        if lost:
            self.failures.append(f"{fault.name}: the servers lost {lost} streams")
        if violations := self._traffic.ledger.violations:
            say(f"violations so far: {listed(violations)}")

    def _restart(self) -> None:
        self._lab.remove(self._lab.servers[1])
        del self._traffic.doors[1]
        everything = Excuses(refusals=True, cuts_at=self._traffic.doors[0])
        with self._traffic.flowing(0, _HELD_STREAMS, everything):
            seconds = self._lab.restart_the_only_server()
        say(f"the only server killed and restarted: every agent was back in {seconds:.1f} s")
        self._traffic.sweep()
        say("a stream sent through every node")
        self._change_a_service()

    def _change_a_service(self) -> None:
        say(f"every node saw a change of a Service within {self._lab.change_a_service():.1f} s")

    def _usage(self) -> dict[str, Usage]:
        """Less the descriptors of tunnels, which move between servers, and of the pools."""
        lab, usage = self._lab, {}
        # In each direction, one link, and one connection that each worker opens when it relays.
        allowed = 2 * _LOOPS
        links = min(connections_between(lab.servers[0].pid, lab.servers[1].pid), allowed)
        for number, server in enumerate(lab.servers, 1):
            kept = links + lab.metric(server, "postern_tunnels")
            kept += lab.metric(server, "postern_upstream_connections")
            time.sleep(0.1)
            usage[f"server {number}"] = Usage.of(server.pid, kept)
        for name, swarm in zip(("near agents", "far agents"), lab.swarms):
            usage[name] = Usage.of(swarm.pid, len(swarm.nodes))
        return usage

    def _settle(self, baseline: Mapping[str, Usage]) -> dict[str, Usage]:
        def excess(now: Mapping[str, Usage]) -> list[str]:
            return leaked_descriptors(baseline, now) + memory_over_baseline(baseline, now, _LOOPS)

        def settled() -> dict[str, Usage] | None:
            usage = self._usage()
            return None if excess(usage) else usage

        time.sleep(_SECONDS_TO_TRIM)
        with suppress(AssertionError):
            return wait_until("the baseline", settled)
        usage = self._usage()
        self.failures += excess(usage)
        return usage

    def _show(self, when: str, usage: Mapping[str, Usage]) -> None:
        parts = (f"{name} {one.descriptors}, {one.mebibytes:.1f}" for name, one in usage.items())
        say(f"{when} (descriptors, MiB): {'; '.join(parts)}")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m tests.soak")
    parser.add_argument("--agents", type=int, default=15_000)
    parser.add_argument("--streams", type=int, default=100_000, help="at least so many")
    parser.add_argument("--rounds", type=int, default=2, help="of all the faults")
    parser.add_argument("--seed", type=int, default=0, help="for the streams' plans")
    parser.add_argument("--minutes", type=int, default=45, help="after which it fails")
    options = parser.parse_args()
    if options.agents < 20 or options.rounds < 2 or options.minutes < 1:
        parser.error("it takes at least 20 agents, 2 rounds and 1 minute")
    return options


def enter_namespaces() -> None:
    """Starts again where there is no route out, and where its mount ends with it."""
    if os.environ.get(_INSIDE) != str(os.getpid()):
        if not namespaces_available():
            sys.exit("the soak needs root, for its network namespaces")
        os.environ[_INSIDE] = str(os.getpid())
        os.execvp("unshare", ["unshare", "--net", "--mount", *sys.orig_argv])
    run("ip", "link", "set", "lo", "up")


def main() -> int:
    options = parse_options()
    enter_namespaces()
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(f"FAILED: {options.minutes} minutes passed"))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("FAILED: terminated"))
    signal.alarm(options.minutes * 60)
    with SoakLab() as lab:
        lab.build(options.agents)
        say(f"{options.agents:,} agents joined and connected")
        with Traffic([lab.door(server) for server in lab.servers], options.seed) as traffic:
            for swarm in lab.swarms:
                traffic.add_nodes(len(swarm.nodes), swarm.site)
            soak, ledger = Soak(lab, traffic), traffic.ledger
            try:
                soak.run(options.streams, options.rounds)
            finally:
                for failure in ledger.examples + soak.failures:
                    say(f"FAILED: {failure}")
    streams = ledger.outcomes.total() - ledger.outcomes[REFUSED]
    say(f"{streams:,} streams, {ledger.bytes_checked / 2**20:,.0f} MiB: {listed(ledger.outcomes)}")
    failed = bool(ledger.violations or soak.failures)
    say("FAILED" if failed else "passed")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
