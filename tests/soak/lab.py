"""The soak's machines, and its faults. It must run in network and mount namespaces of its own.

    near site, 9 agents in 10 ──── veth ─────┬── two servers on a tmpfs, an API server, etcd
    far site ───────────────── delay line ───┘
"""

import errno
import json
import os
import re
import shutil
import threading
import time
from pathlib import Path

from tests.harness.https import Client
from tests.harness.netns import CurrentNamespace, Namespace
from tests.harness.postern import binary
from tests.harness.process import Daemon, run, words
from tests.harness.wait import wait_until
from tests.lab.network import CONTROL_ADDRESS
from tests.lab.server_group import Member, ServerGroup
from tests.soak.swarm import Swarm, WatchedService
from tests.soak.traffic import Door

PATIENCE = 300
_ONE_WAY_DELAY = 0.025
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [{"level": "Metadata"}],
}
_CUT = """
table ip cut {{
  chain input {{ type filter hook input priority 0; ip saddr {address} {verdict}; }}
  chain output {{ type filter hook output priority 0; ip daddr {address} {verdict}; }}
}}
"""


class SoakLab(ServerGroup):
    def __init__(self) -> None:
        super().__init__("soak")
        self._disk = self.directory / "disk"
        self._administrators: dict[Member, Client] = {}
        self.swarms: list[Swarm] = []

    def path(self, stem: str, suffix: str = "") -> Path:
        path = super().path(stem, suffix)
        return self._disk / path.name if stem == "server" else path

    def build(self, agents: int) -> None:
        self._disk.mkdir()
        # The access log has each agent's lists and watches, after each fault.
        run("mount", "-t", "tmpfs", "-o", f"size={192 + agents // 20}m", "soak", self._disk)
        self.callback(self._unmount)
        self._near, self._far = self._add_near_site(), self._add_far_site()
        for _ in range(2):
            self._add_server(most_connections=agents + 2000)
        self.wait_until_linked()
        self._service = WatchedService(self)
        split = agents - agents // 10
        for site, nodes in (self._near, range(split)), (self._far, range(split, agents)):
            log = self.path("swarm", ".log")
            swarm = Swarm(self.servers, nodes, site, log, *self._service.options)
            self.swarms.append(self._run(swarm))
        for swarm in self.swarms:
            swarm.connect(timeout=PATIENCE + agents / 10)
        self.wait_until_whole()
        self.change_a_service()

    def door(self, server: Member) -> Door:
        client = self._administrators[server]
        return Door(client.address, client.context("h2"), str(server.egress_socket))

    def metric(self, server: Member, name: str) -> int:
        """Summed over its labels."""
        server.assert_running()
        text = self._administrators[server].request("GET", "/postern/metrics").text
        values = re.findall(rf"^{name}(?:{{.*}})? (\S+)$", text, re.MULTILINE)
        assert values, f"{server.name} has no metric {name}"
        return int(sum(map(float, values)))

    def wait_until_whole(self) -> None:
        """Until each agent has one tunnel, and each running server knows of them all."""
        agents = sum(len(swarm.nodes) for swarm in self.swarms)

        def whole() -> bool:
            held = sum(swarm.tunnels() for swarm in self.swarms)
            assert held == agents, f"the agents have {held} tunnels"
            for server in self.running():
                known = {address: peer["tunnels"] for address, peer in server.peers().items()}
                assert sum(known.values()) == agents, f"{server.name} knows of {known}"
            return True

        wait_until(f"all {agents} tunnels", whole, PATIENCE)

    def change_a_service(self) -> float:
        """The seconds until every node holds its watches, and has seen the change."""
        start = time.monotonic()
        self._service.reach(self.swarms, PATIENCE)
        return time.monotonic() - start

    def stall_the_far_link(self) -> None:
        for _ in range(2):
            with self._line.paused():
                time.sleep(2)
            time.sleep(0.5)

    def cut_the_links(self) -> None:
        """The near one answers with resets and the far one is silent, until no tunnel is left."""
        verdicts = "tcp flags & rst == 0 reject with tcp reset", "drop"
        for swarm, verdict in zip(self.swarms, verdicts):
            rules = _CUT.format(address=CONTROL_ADDRESS, verdict=verdict)
            swarm.site.run("nft", "-f", "-", stdin=rules)
        for swarm in self.swarms:
            wait_until("the agents to notice the cut", lambda: swarm.tunnels() == 0)
            swarm.site.run("nft", "delete", "table", "ip", "cut")
        self.wait_until_whole()

    def restart_the_apiserver(self) -> None:
        self.restart_apiservers()
        for server in self.servers:
            server.wait_until_ready()
        self.wait_until_whole()

    def fill_the_disk(self) -> None:
        """Until each server has lost lines of its logs. Afterwards each must write them again."""
        dropped = "postern_log_lines_dropped_total"
        before = {server: self.metric(server, dropped) for server in self.servers}
        ballast = self._disk / "ballast"
        with ballast.open("wb", buffering=0) as file:

            def loses_lines(server: Member) -> bool:
                _fill(file.fileno())  # Again, since a log that rotates frees room.
                return self.metric(server, dropped) > before[server] + 200

            for server in self.servers:
                wait_until(f"{server.name} to find the disk full", lambda: loses_lines(server))
        ballast.unlink()
        freed = time.time()
        for log in self._disk.glob("*.jsonl"):
            wait_until(f"{log.name} to grow again", lambda: log.stat().st_mtime > freed)

    def kill_a_server(self) -> None:
        """It starts again once its agents have gone to the other."""
        self.servers[1].kill()
        first, agents = self.servers[0], sum(len(swarm.nodes) for swarm in self.swarms)
        wait_until("failover", lambda: self.metric(first, "postern_tunnels") == agents, PATIENCE)
        self.restart(self.servers[1])
        self.wait_until_whole()

    def restart_the_only_server(self) -> float:
        """The seconds from kill -9 until every agent is back."""
        server, start = self.servers[0], time.monotonic()
        server.kill()
        server.start().wait_until_ready()
        self.wait_until_whole()
        return time.monotonic() - start

    def _add_server(self, most_connections: int) -> None:
        joining = self.servers[0].joining_options if self.servers else ()
        server = self.new_member(*joining, host=CONTROL_ADDRESS)
        policy = self.directory / "audit-policy.json"
        policy.write_text(json.dumps(_AUDIT_POLICY))
        server.command += words(
            *("--max-connections", most_connections),
            *("--access-log", f"{server.data_dir}-access.jsonl"),
            *("--audit-log-path", f"{server.data_dir}-audit.jsonl", "--audit-policy-file", policy),
            *("--audit-log-maxsize", 8, "--audit-log-maxbackup", 1),
        )
        self.admit(server)
        self.callback(server.kill)
        # A copy, off the disk that fills.
        credential = Path(shutil.copy(server.credential(), self.directory))
        self._administrators[server] = server.https(credential)

    def _add_near_site(self) -> Namespace:
        here, site = CurrentNamespace(), self.enter_context(Namespace())
        here.veth("wan", site, "uplink")
        here.ip(f"address add {CONTROL_ADDRESS}/24 dev wan")
        site.ip("address add 198.51.100.2/24 dev uplink")
        return site

    def _add_far_site(self) -> Namespace:
        between, site = self.enter_context(Namespace()), self.enter_context(Namespace())
        command = words(binary().with_name("postern-load"), "delay-line", "--delay")
        log = self.directory / "delay-line.log"
        self._line = self._run(Daemon([*command, str(_ONE_WAY_DELAY)], log, prefix=between.prefix))
        self._line.wait_for_log("devices made")
        for tun, end, host in ("near", CurrentNamespace(), 1), ("far", site, 2):
            with end.entered():  # ip(8) names a namespace by a thread that is in it.
                between.ip(f"link set dev {tun} netns {threading.get_native_id()}")
            end.ip(
                f"address add 203.0.113.{host}/24 dev {tun}",
                f"link set dev {tun} txqueuelen 20000 up",
            )
        site.ip(f"route add {CONTROL_ADDRESS} dev far")
        return site

    def _unmount(self) -> None:
        for log in self._disk.glob("*.log"):
            shutil.copy(log, self.directory)
        run("umount", "--lazy", self._disk)


def _fill(descriptor: int) -> None:
    try:
        while True:
            os.write(descriptor, bytes(1 << 20))
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
