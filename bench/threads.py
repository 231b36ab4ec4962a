"""Measures how two busy servers' CPU time is shared among their threads."""

import itertools
import json
import threading
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from enum import Enum

from bench import cli, machine
from bench.load_client import run_client
from bench.names import POSTERN
from bench.rounds import Measure, take_turns
from bench.usage import cpu_nanoseconds_by_thread
from bench.verdicts import Side, Target
from tests.harness.process import Daemon, words
from tests.lab import api_lab
from tests.lab.server_group import Member, ServerGroup

_MIB = 2**20
_SECONDS = 5
_AGENTS_FOR_EACH_WORKER = 6
_MOST_AGENTS = 48  # Of one server.
_NODES_IN_SWARM = 16
_CLIENTS = ("download", "upload", "dial")


class Figure(Enum):
    STREAM_RATE = "All at once: streams, MiB/s"
    DIAL_RATE = "All at once: dials per s"
    JOIN_RATE = "All at once: joins per s"
    CONTROL_SHARE = "All at once: control thread, % of its server's CPU"
    WORKER_SHARE = "All at once: idlest worker over the workers' mean"
    LONE_JOIN_RATE = "Joins alone: per s"
    LONE_CONTROL_SHARE = "Joins alone: control thread, % of its server's CPU"


TARGETS = (
    Target(Figure.CONTROL_SHARE, Side.AT_MOST, 5),
    Target(Figure.WORKER_SHARE, Side.AT_LEAST, 0.5),
)
MIXED, JOINS = Measure("mixed", 3), Measure("joins", 1)

Sample = dict[Figure, float]
Spent = Counter[str]  # One server's nanoseconds, by thread.


def _control_share(spent: Spent) -> float:
    return 100 * spent["control"] / spent.total()


def _workers(spent: Spent) -> list[int]:
    return [used for name, used in spent.items() if name.startswith("worker-")]


def _idlest_worker_share(spent: Spent) -> float:
    workers = _workers(spent)
    return min(workers) * len(workers) / sum(workers)


class Bench:
    """Of the two servers' figures, a sample has the worse."""

    name = POSTERN

    def __init__(self, group: ServerGroup, options: Namespace) -> None:
        self._group, self._build = group, options.build.resolve()
        self._seconds: float = _SECONDS * options.seconds
        self._servers = group.start(2)
        self._agents, self._swarms = itertools.count(), itertools.count()
        self.shares: dict[str, str] = {}  # Each thread's, in the latest samples.

    def take_sample(self, measure: Measure) -> Sample:
        if measure == JOINS:
            rate, spent = self._join_during(measure, lambda: time.sleep(self._seconds))
            share = max(map(_control_share, spent))
            return {Figure.LONE_JOIN_RATE: rate, Figure.LONE_CONTROL_SHARE: share}

        with self._clients() as commands, ThreadPoolExecutor(len(commands)) as pool:
            runs = [pool.submit(run_client, command, 0, self._seconds) for command in commands]
            rate, spent = self._join_during(measure, lambda: next(as_completed(runs)))
            readings = [json.loads(run.result()) for run in runs]
        return {
            Figure.STREAM_RATE: sum(one.get("bytes_per_second", 0) for one in readings) / _MIB,
            Figure.DIAL_RATE: sum(one.get("dials_per_second", 0) for one in readings),
            Figure.JOIN_RATE: rate,
            Figure.CONTROL_SHARE: max(map(_control_share, spent)),
            Figure.WORKER_SHARE: min(map(_idlest_worker_share, spent)),
        }

    @contextmanager
    def _clients(self) -> Iterator[list[list[str]]]:
        """Gives two commands for each of many new agents. One of the two is relayed."""
        load = self._build / "postern-load"
        workers = len(_workers(cpu_nanoseconds_by_thread(self._servers[0].pid)))
        count = min(_AGENTS_FOR_EACH_WORKER * workers, _MOST_AGENTS)
        with ExitStack() as running:
            listen = words(load, "target", "--listen", "127.0.0.1:0")
            target = running.enter_context(Daemon(listen, self._group.path("target", ".log")))
            port = target.wait_for_log(r"listening on port (\d+)")[1]
            commands = []
            for holder, client in zip(self._servers * count, itertools.cycle(_CLIENTS)):
                node = f"node-{next(self._agents)}"
                running.callback(self._group.join(node, holder, "--allow", port).stop)
                self._group.wait_until_reached(node)
                for server in self._servers:
                    route = "--address", server.egress_socket, "--connect", f"{node}:{port}"
                    commands.append(words(load, client, *route))
            yield commands

    def _join_during(
        self, measure: Measure, wait: Callable[[], object]
    ) -> tuple[float, list[Spent]]:
        """Gives the joins a second, and what each server spent during the wait."""
        before = [cpu_nanoseconds_by_thread(server.pid) for server in self._servers]
        with ThreadPoolExecutor(1) as pool:
            over = threading.Event()
            joining = pool.submit(self._join_until, over)
            try:
                wait()
                spent = [cpu_nanoseconds_by_thread(server.pid) for server in self._servers]
            finally:
                over.set()
        for number, (threads, earlier) in enumerate(zip(spent, before), 1):
            threads.subtract(earlier)
            self.shares[f"Last `{measure.name}` sample, server {number}"] = ", ".join(
                f"{name} {used / threads.total():.1%}" for name, used in sorted(threads.items())
            )
        return joining.result(), spent

    def _join_until(self, over: threading.Event) -> float:
        start, joins = time.monotonic(), 0
        with ExitStack() as running:
            while not over.is_set():
                for swarm in [running.enter_context(self._swarm(it)) for it in self._servers]:
                    swarm.wait_for_log("^connected ")
                    joins += _NODES_IN_SWARM
            seconds = time.monotonic() - start
        return joins / seconds

    @contextmanager
    def _swarm(self, server: Member) -> Iterator[Daemon]:
        """Nodes that join, connect, and then hold their tunnels."""
        command = words(
            self._build / "postern-swarm",
            *("--server", server.url, "--token-file", server.token_file),
            *("--first", next(self._swarms) * _NODES_IN_SWARM, "--count", _NODES_IN_SWARM),
        )
        with Daemon(command, self._group.path("swarm", ".log"), interactive=True) as swarm:
            swarm.write("connect\n")
            yield swarm


def main() -> int:
    parser = cli.parser("bench.threads", __doc__, (MIXED, JOINS), [POSTERN], [POSTERN])
    options = parser.parse_args()
    if obstacle := api_lab.obstacle():
        parser.error(obstacle)
    cli.require_programs(parser, options)
    if not (swarm := options.build / "postern-swarm").is_file():
        parser.error(f"{swarm} is missing: run `make bench`, or give --build")
    description = machine.describe({})
    with ServerGroup("bench-threads", *options.server_flags) as group:
        bench = Bench(group, options)
        results = take_turns(
            options.measures, [bench], options.rounds, lambda it, _: bench.take_sample(it)
        )
    return cli.publish(options, results, TARGETS, [POSTERN], bench.shares | description)


if __name__ == "__main__":
    cli.exit_with(main)
