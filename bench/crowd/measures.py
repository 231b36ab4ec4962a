"""Each sample has a server and a swarm of its own."""

import os
import re
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from bench.crowd.figures import Figure, Sample
from bench.traffic.services import Services
from bench.usage import cpu_seconds, resident_bytes
from tests.harness.netns import CurrentNamespace
from tests.harness.postern import Server
from tests.harness.wait import DEFAULT_TIMEOUT
from tests.lab.server_group import ServerGroup
from tests.soak.swarm import Swarm

_WATCHES_OF = {"agent": 2, "kubelet": 5, "kube-proxy": 4}
_LISTED = {
    Figure.SERVICE_LISTS: "services",
    Figure.ENDPOINT_SLICE_LISTS: "endpointslices",
    Figure.SERVICE_CIDR_LISTS: "servicecidrs",
    Figure.NODE_LISTS: "nodes",
}
_SERVICES = 20
_RESTARTS = 3
# These come first, so that what is paid only once does not count.
_WARM_UP = range(32)
# After this long a tunnel has cleared its agent's back-off, and a server has trimmed its heap.
_SECONDS_TO_SETTLE = 11


@dataclass(frozen=True)
class Peer:
    """A release of Postern's server. The swarm is always this build's."""

    name: str
    program: Path
    flags: Sequence[str]
    swarm_program: Path


def lists(peer: Peer, count: int) -> Sample:
    with _cluster(peer) as group:
        swarm = _watching(peer, group, range(count), "kube-proxy")
        watches, before = swarm.tally().watches, _lists_served(group)
        listed, began = swarm.tally().lists, time.monotonic()
        swarm.write("restart\n")
        swarm.wait_for(_patience(count), lists=listed + watches, watches=watches)
        sample = {Figure.RELIST_SECONDS: time.monotonic() - began}
        served = _lists_served(group) - before
        return sample | {figure: served[resource] for figure, resource in _LISTED.items()}


def memory(peer: Peer, count: int) -> Sample:
    with _cluster(peer) as group:

        def resident_with(nodes: range) -> int:
            _watching(peer, group, nodes, *_WATCHES_OF)
            time.sleep(_SECONDS_TO_SETTLE)
            return resident_bytes([group.servers[0].pid])

        before = resident_with(_WARM_UP)
        after = resident_with(range(_WARM_UP.stop, _WARM_UP.stop + count))
        return {Figure.NODE_MEMORY: (after - before) / count / 1024}


def reconnection(peer: Peer, count: int) -> Sample:
    """With no Kubernetes: for 0.1.0, the agents' own watches would double the sockets."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="postern-bench-")))
        server = stack.enter_context(Server(folder / "server", *peer.flags, program=peer.program))
        swarm = _swarm(stack, peer, server, range(count), folder / "swarm.log")
        spent = []
        for _ in range(_RESTARTS):
            time.sleep(_SECONDS_TO_SETTLE)
            greetings = swarm.tally().greetings
            server.restart()
            swarm.wait_for(_patience(count), greetings=greetings + count, tunnels=count)
            spent.append(cpu_seconds([server.pid]))
    return {Figure.RETURN_CPU: statistics.median(spent)}


@contextmanager
def _cluster(peer: Peer) -> Iterator[ServerGroup]:
    with mock.patch.dict(os.environ, POSTERN_BINARY=str(peer.program)):
        with ServerGroup(f"bench-crowd-{peer.name}") as group:
            group.add(*peer.flags)
            Services(group.direct()).make(_SERVICES)
            yield group


def _watching(peer: Peer, group: ServerGroup, nodes: range, *programs: str) -> Swarm:
    log = group.path("swarm", ".log")
    swarm = _swarm(group, peer, group.servers[0], nodes, log, "--watch", ",".join(programs))
    watches = len(nodes) * sum(_WATCHES_OF[program] for program in programs)
    swarm.wait_for(_patience(len(nodes)), watches=watches)
    return swarm


def _swarm(
    stack: ExitStack, peer: Peer, server: Server, nodes: range, log: Path, *options: str
) -> Swarm:
    options += ("--joins", "shared")
    swarm = Swarm([server], nodes, CurrentNamespace(), log, *options, program=peer.swarm_program)
    stack.enter_context(swarm).connect(_patience(len(nodes)))
    swarm.wait_for(DEFAULT_TIMEOUT, tunnels=len(nodes))
    return swarm


def _lists_served(group: ServerGroup) -> Counter[str]:
    """By resource, from the API server's own metrics."""
    served: Counter[str] = Counter()
    metrics = group.direct().request("GET", "/metrics").text
    line = r'^apiserver_request_total{.*,resource="(\w+)",.*,verb="LIST".*} (\S+)$'
    for resource, count in re.findall(line, metrics, re.MULTILINE):
        served[resource] += int(float(count))
    assert served, "the API server's metrics show no list"
    return served


def _patience(nodes: int) -> float:
    return 2 * DEFAULT_TIMEOUT + nodes / 10
