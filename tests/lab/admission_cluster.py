"""A cluster whose nodes wait in quarantine, with all that `postern node approve` checks.

    control plane ──┬── controller, which runs the registry's pod and the command
                    ├── two candidates
                    └── a stand-in for a cloud's metadata service

Pods reach each other across nodes, by their own addresses, as far as NetworkPolicies let them.
"""

import itertools
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from tests.harness.postern import Agent, binary
from tests.harness.process import Argument, Daemon, words
from tests.harness.wait import DEFAULT_TIMEOUT
from tests.lab import registry
from tests.lab.cluster import POSTERN_URL
from tests.lab.joined_cluster import JoinedCluster
from tests.lab.machine import signal_inside
from tests.lab.network import POD_CIDR
from tests.lab.node import Node
from tests.lab.policy_enforcer import PolicyEnforcer
from tests.peers.sshd import USER, Sshd, new_ssh_key, public_key

CONTROLLER = "controller"
CANDIDATES = ("rack-a", "rack-b")
# The second candidate's agent runs no check that needs root.
OPTED_IN = (CONTROLLER, CANDIDATES[0])


class AgentOnMachine(Agent):
    """One that sees its node's files and processes."""

    def send_signal(self, number: signal.Signals) -> None:
        signal_inside(self, number)
        if number == signal.SIGCONT:
            super().send_signal(number)  # nsenter stops when its child does.

    def stop(self, timeout: float = DEFAULT_TIMEOUT) -> int | None:
        if signal_inside(self, signal.SIGTERM):
            self.wait_for_exit(timeout)
        return super().stop(timeout)


class AdmissionCluster(JoinedCluster):
    """Call `start_postern`, `start_control_plane` and `join_nodes`, in that order."""

    _server_is_under_test = False  # test_quarantine and test_host_checks try its part.

    def start_postern(self, *options: Argument) -> None:
        super().start_postern("--admission", "checks", *options)
        self.admin_certificate = self.certificate_for("approver", "system:masters")
        self._admin_kubeconfig = self.kubeconfig_for(self.admin_certificate)

    def join_nodes(self) -> None:
        """Leaves all three Ready and in quarantine, with no NetworkPolicy."""
        self._ssh_key = new_ssh_key(self.directory / "ssh-key")
        self._known_hosts = self.directory / "known_hosts"
        for name in CONTROLLER, *CANDIDATES:
            node = self._add_node(name, self.network.add_neighbour())
            node.use_plain_http_for(registry.ADDRESS)
            self._start_node(node, self._start_agent_on(node))
        self._start_sshds()
        self._start_metadata()
        for node in self.nodes.values():
            node.wait_until_ready(self.kubectl)
        self._route_pods()
        networks = {name: node.host.namespace for name, node in self.nodes.items()}
        self.enforcer = PolicyEnforcer(self.https(self.admin_certificate), networks)
        self._cleanup.callback(self.enforcer.close)
        registry.start(self.kubectl, self.nodes[CONTROLLER])

    def reinstall(self, name: str) -> None:
        """Has a node join with a new password and new keys, once its name is free."""
        agent = self.agents[name]
        agent.stop()
        shutil.rmtree(agent.data_dir)
        agent.start().wait_until_connected()
        self.nodes[name].start_kubelet()
        self.nodes[name].start_proxy()

    def on_controller(self, *arguments: Argument) -> list[str]:
        """The command line of an administrator's `postern`, in the controller's network."""
        prefix = self.nodes[CONTROLLER].host.namespace.prefix
        return words(*prefix, binary(), *arguments, "--kubeconfig", self._admin_kubeconfig)

    def ssh_to(self, candidate: str) -> list[str]:
        """The options that have `postern node approve` log in to that machine."""
        options = (
            f"IdentityFile={self._ssh_key}",
            "IdentitiesOnly=yes",
            f"UserKnownHostsFile={self._known_hosts}",
        )
        target = f"{USER}@{self.nodes[candidate].host.address}"
        return ["--ssh", target, *(word for each in options for word in ("--ssh-option", each))]

    @contextmanager
    def filtering(self, node: str, hook: str, rule: str) -> Iterator[None]:
        """Applies an nftables rule on a node, to addresses as they are after DNAT."""
        network = self.nodes[node].host.namespace
        chain = f"chain {hook} {{ type filter hook {hook} priority filter; {rule}; }}"
        network.run("nft", "-f", "-", stdin=f"table ip fault {{ {chain}; }}")
        try:
            yield
        finally:
            network.run("nft", "delete", "table", "ip", "fault")

    def _start_agent_on(self, node: Node) -> Agent:
        options = ("--token-file", self.server.token_file, "--node-ip", node.host.address)
        opt_in = ["--privileged-checks"] if node.name in OPTED_IN else []
        agent = AgentOnMachine(
            node.directory / "postern", POSTERN_URL, *options, *opt_in, prefix=node.machine.prefix
        )
        self.agents[node.name] = self.supervise(agent)
        return agent

    def _start_sshds(self) -> None:
        for node in (self.nodes[name] for name in CANDIDATES):
            node.machine.run("mkdir", "/run/sshd")
            sshd = Sshd(node.directory, node.host.address, 22, prefix=node.machine.prefix)
            sshd.authorized_keys.write_text(f"{public_key(self._ssh_key)}\n")
            with self._known_hosts.open("a") as known_hosts:
                known_hosts.write(self.supervise(sshd).known_hosts_line())

    def _start_metadata(self) -> None:
        host = self.network.add_neighbour()
        self.metadata_address = host.address
        command = words(binary(), "probe", "echo", "--port", 80, "--name", "metadata")
        log = self.directory / "metadata/echo.log"
        self.supervise(Daemon(command, log, prefix=host.namespace.prefix)).wait_for_log("listening")

    def _route_pods(self) -> None:
        listed = self.kubectl.json("get", "nodes")["items"]
        self.pod_ranges = {each["metadata"]["name"]: each["spec"]["podCIDR"] for each in listed}
        for node, peer in itertools.permutations(self.nodes.values(), 2):
            route = f"route add {self.pod_ranges[peer.name]} via {peer.host.address}"
            node.host.namespace.ip(route)
        for network in (node.host.namespace for node in self.nodes.values()):
            network.run("nft", f"insert rule ip pods postrouting ip daddr {POD_CIDR} accept")
            # Or pods on one bridge would pass neither kube-proxy's rules nor the enforcer's.
            network.run("tee", "/proc/sys/net/bridge/bridge-nf-call-iptables", stdin="1")
