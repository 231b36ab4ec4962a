"""Three real nodes side by side, each with kube-proxy and DNS, and a meter on its router."""

import json
import time
from collections.abc import Callable
from contextlib import ExitStack

from tests.harness.netns import Namespace
from tests.harness.postern import Agent
from tests.harness.process import Argument
from tests.lab.network import APISERVER_PORT, CONTROL_ADDRESS, POSTERN_PORT, Host, partitioned
from tests.lab.pod_network_cluster import PodNetworkCluster

DIRECT, CACHED, UNCACHED = "direct", "postern", "no-cache"
NAMES = (DIRECT, CACHED, UNCACHED)
_OPTIONS = {DIRECT: ("--lb-server-port", "0"), CACHED: ("--api-cache", "disk"), UNCACHED: ()}

_METER = """
table ip bytes_seen {{
  counter whole {{ }}
  counter own {{ }}
  chain forward {{
    type filter hook forward priority 10
    counter name "whole"
    tcp sport {tunnel} counter name "own"
    tcp dport {tunnel} counter name "own"
  }}
}}
"""
_PAST_POSTERN = f"""
table ip direct {{
  chain output {{
    type nat hook prerouting priority dstnat
    tcp dport {POSTERN_PORT} dnat to {CONTROL_ADDRESS}:{APISERVER_PORT}
  }}
}}
"""

Counts = dict[str, float]  # By node.


class Shops(PodNetworkCluster):
    """`direct` joins as the others do. Then its agent stops, and it dials the API server."""

    def start(self, *server_flags: str) -> None:
        self.start_postern(*server_flags)
        self.apiserver_flags.append("--bind-address=0.0.0.0")
        self.start_control_plane()
        for name in NAMES:
            host = self.network.add_host_behind_nat(open_ports=(POSTERN_PORT, APISERVER_PORT))
            node = self._add_node(name, host)
            node.kubelet_settings["nodeStatusUpdateFrequency"] = None
            self._start_node(node, self.join(name, host))
        for node in self.nodes.values():
            node.wait_until_ready(self.kubectl)
        self.agents[DIRECT].stop()
        self._router(DIRECT).run("nft", "-f", "-", stdin=_PAST_POSTERN)
        self.nodes[DIRECT].start_kubelet()
        self.nodes[DIRECT].start_proxy()
        self.install_addons()
        for name in NAMES:
            port = self.server.nodes()[name].get("from", ":1").rpartition(":")[2]
            self._router(name).run("nft", "-f", "-", stdin=_METER.format(tunnel=port))

    def join(self, name: str, host: Host, *options: Argument) -> Agent:
        return super().join(name, host, *_OPTIONS[name], *options)

    def bytes_during(self, action: Callable[[], object]) -> tuple[Counts, Counts]:
        """In all, and on the first tunnel."""
        before = self._read("whole"), self._read("own")
        action()
        after = self._read("whole"), self._read("own")
        whole, tunnel = ({it: new[it] - old[it] for it in NAMES} for old, new in zip(before, after))
        return whole, tunnel

    def go_offline(self, seconds: float, meanwhile: Callable[[], object]) -> None:
        with ExitStack() as cuts:
            for name in NAMES:
                cuts.enter_context(partitioned(self._router(name)))
            meanwhile()
            time.sleep(seconds)
            for name in NAMES:  # No NAT keeps a silent connection for so long.
                self._router(name).run("conntrack", "--flush")

    def _router(self, name: str) -> Namespace:
        router = self.nodes[name].host.router
        assert router is not None
        return router.namespace

    def _read(self, counter: str) -> Counts:
        def of(name: str) -> float:
            listed = self._router(name).run("nft", "-j", f"list counter ip bytes_seen {counter}")
            return float(json.loads(listed.stdout)["nftables"][-1]["counter"]["bytes"])

        return {name: of(name) for name in NAMES}
