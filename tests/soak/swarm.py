"""postern-swarm, with agents that dial, watch and reconnect."""

import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.harness.netns import CurrentNamespace, Namespace
from tests.harness.postern import Server, binary
from tests.harness.process import Argument, Daemon, words
from tests.harness.wait import wait_until
from tests.lab.rbac import RBAC_GROUP, binding
from tests.lab.server_group import ServerGroup

# What every node watches alike. The others each cost the API server a watch for each node.
SHARED_WATCHES = ("kubelet/services", "kube-proxy/services", "kube-proxy/endpointslices")
_SERVICES = "/api/v1/namespaces/default/services"


@dataclass(frozen=True)
class Tally:
    """As bench/swarm/tally.h describes it."""

    tunnels: int = 0
    greetings: int = 0
    watches: int = 0
    lists: int = 0
    version: int = 0
    misordered: int = 0


class Swarm(Daemon):
    """bench/swarm/options.h has the options."""

    def __init__(
        self,
        servers: Sequence[Server],
        nodes: range,
        site: Namespace,
        log: Path,
        *options: Argument,
        program: Path | None = None,
    ) -> None:
        command = words(
            program or binary().with_name("postern-swarm"),
            *("--server", servers[0].url, "--token-file", servers[0].token_file),
            *("--first", nodes.start, "--count", len(nodes), "--at-once", 32),
            *("--stay", ",".join(server.url for server in servers)),
            *options,
        )
        super().__init__(command, log, prefix=site.prefix, interactive=True)
        self.nodes, self.site = nodes, site

    @staticmethod
    def around(server: Server, nodes: range, log: Path, *options: Argument) -> "Swarm":
        """With its tunnels in memory. It runs the server itself, so that must not be running."""
        options += ("--", *server.command[2:])
        program = binary().with_name("postern-swarm-server")
        return Swarm([server], nodes, CurrentNamespace(), log, *options, program=program)

    def connect(self, timeout: float) -> None:
        """Waits for the joins, and then for a tunnel each."""
        self.write("connect\n")
        self.wait_for_log("^connected ", timeout=timeout)

    def tally(self) -> Tally:
        self.assert_running()
        last = ["", *re.findall(r"^tunnels .*\n", self.log(), re.MULTILINE)][-1]
        return Tally(**{name: int(number) for name, number in re.findall(r"(\w+) (\d+)", last)})

    def tunnels(self) -> int:
        return self.tally().tunnels

    def wait_for(self, timeout: float, **least: int) -> None:
        """Until these parts of its tally are at least so high."""

        def reached() -> bool:
            tally = self.tally()
            assert all(getattr(tally, name) >= least[name] for name in least), tally
            return True

        wait_until(f"{self.name} to have {least}", reached, timeout)


class WatchedService:
    """A Service for swarms that are given its `options`, and so watch as their kubelets."""

    def __init__(self, group: ServerGroup, watches: Sequence[str] = SHARED_WATCHES) -> None:
        self._group, self.watches = group, watches
        self.options = ("--joins", "shared", "--over", "channel", "--watch", ",".join(watches))
        proxier = binding("system:node-proxier", "Group", "system:nodes")
        proxier["metadata"] = {"name": "swarm"}
        group.api("POST", f"/apis/{RBAC_GROUP}/v1/clusterrolebindings", proxier)
        service = {"metadata": {"name": "watched"}, "spec": {"ports": [{"port": 80}]}}
        group.api("POST", _SERVICES, service)

    def reach(self, swarms: Sequence[Swarm], timeout: float) -> None:
        """Once all watches are open, changes the Service, and waits until each has told of it."""
        for swarm in swarms:
            swarm.wait_for(timeout, watches=len(swarm.nodes) * len(self.watches))
        service = self._group.api("GET", f"{_SERVICES}/watched")
        service["metadata"]["annotations"] = {"change": str(uuid.uuid4())}
        changed = self._group.api("PUT", f"{_SERVICES}/watched", service)
        for swarm in swarms:
            swarm.wait_for(timeout, version=int(changed["metadata"]["resourceVersion"]))
            assert not swarm.tally().misordered, f"{swarm.name} saw events out of order"
