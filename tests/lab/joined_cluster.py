"""A cluster built on Postern: it makes the CAs, and nodes behind NAT join with a token."""

from collections.abc import Sequence
from pathlib import Path

from tests.harness.certificates import Authority
from tests.harness.postern import Agent
from tests.harness.process import Argument
from tests.lab.cluster import POSTERN_URL, Cluster
from tests.lab.control_plane import NODE_RESTRICTION, ControlPlane
from tests.lab.network import CONTROL_ADDRESS, Host
from tests.lab.node import Node, NodeCredentials

SHOPS = ("shop-a", "shop-b")

# A leader that cannot renew its lease exits, and the tests stop Postern for a while.
ELECTED_THROUGH_POSTERN = (
    f"--master={POSTERN_URL}",
    "--leader-elect=true",
    "--leader-elect-lease-duration=3m",
    "--leader-elect-renew-deadline=2m",
)


class JoinedCluster(Cluster):
    """Call `start_postern`, `start_control_plane` and `join_shops`, in that order."""

    def start_postern(self, *options: Argument) -> None:
        advertise = ("--advertise-address", CONTROL_ADDRESS)
        self.apiserver_flags, self._controller_flags, self._scheduler_flags = (
            self._flags_of(program, "--new-cluster", *advertise)
            for program in ("apiserver", "controller-manager", "scheduler")
        )
        self._kubeconfigs = self._data_dir / "server/cred"
        self._supervisor_kubeconfig = self._kubeconfigs / "supervisor.kubeconfig"
        self._start_server(*advertise, "--kubeconfig", self._supervisor_kubeconfig, *options)
        self.client_ca = Authority.at(self.server.tls_dir, "client-ca")
        self.server_ca = Authority.at(self.server.tls_dir, "server-ca")
        self.kubectl = self.kubectl_with(self.server.admin_kubeconfig)

    def start_control_plane(self, *controller_flags: str) -> None:
        direct = self.kubectl_with(self._supervisor_kubeconfig)
        key = self.server.tls_dir / "service.key"
        self._control_plane = ControlPlane(self._machine, direct, key)
        self.start_apiserver()
        self._control_plane.run_controllers(
            (*self._controller_flags, *ELECTED_THROUGH_POSTERN, *controller_flags),
            (*self._scheduler_flags, *ELECTED_THROUGH_POSTERN),
        )

    def start_apiserver(self, *, node_restriction: bool = True) -> None:
        """In place of the one that runs, if any."""
        flags = list(self.apiserver_flags)
        if not node_restriction:
            flags.remove(NODE_RESTRICTION)
        self._control_plane.run_apiserver(*flags)
        self.wait_for_postern()

    def join_shops(self, names: Sequence[str] = SHOPS) -> None:
        """Adds nodes at one private address, each behind a router of its own."""
        for name in names:
            node = self._add_node(name, self.network.add_host_behind_nat())
            self._start_node(node, self.join(name, node.host))
        for node in self.nodes.values():
            node.wait_until_ready(self.kubectl)

    def join(self, name: str, host: Host, *options: Argument) -> Agent:
        """Starts an agent that has the join token and nothing else."""
        identity = ("--node-name", name, "--node-ip", host.address, *options)
        return self.start_agent(name, host, "--token-file", self.server.token_file, *identity)

    def _start_node(self, node: Node, agent: Agent) -> None:
        written = self._credentials_from(agent)
        node.start(
            NodeCredentials(
                kubelet_kubeconfig=written / "kubelet.kubeconfig",
                proxy_kubeconfig=written / "kubeproxy.kubeconfig",
                client_ca=written / "client-ca.crt",
                serving_pair=(written / "serving-kubelet.crt", written / "serving-kubelet.key"),
            )
        )

    def _credentials_from(self, agent: Agent) -> Path:
        """Waits until a kubelet may start on the agent's files, and returns their folder."""
        return agent.wait_until_connected().credentials_dir
