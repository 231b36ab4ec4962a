"""A kubeadm cluster whose API server was set up for Konnectivity, with a node that has only sshd.

    API server ──gRPC──▶ Postern ◀── agent ── shop
                            ├──── SSH ─────▶ rack, whose firewall lets nothing else in
                            └──── SSH ─────▶ bastion, no Node, with a route to the rack's pods
"""

from pathlib import Path

from tests.harness.postern import Server
from tests.harness.process import Argument
from tests.harness.wait import wait_until
from tests.lab import network
from tests.lab.kubeadm_cluster import RACK, KubeadmCluster
from tests.peers.sshd import USER, Sshd, new_ssh_key, public_key

BASTION = "bastion"
SSH_LABEL = "node-restriction.kubernetes.io/reach"
AGENT_ACCOUNT = "konnectivity-agent"

# As in Kubernetes' own guide to Konnectivity.
_EGRESS_SELECTOR = """\
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection:
    proxyProtocol: GRPC
    transport:
      uds:
        udsName: {socket}
"""

_ONLY_SSH = f"""
table ip firewall {{
  chain input {{
    type filter hook input priority filter
    ip saddr {network.CONTROL_ADDRESS} ct state new tcp dport != 22 reject with tcp reset
  }}
  chain forward {{
    type filter hook forward priority filter
    ip saddr {network.CONTROL_ADDRESS} ct state new meta l4proto tcp reject with tcp reset
  }}
}}
"""


class MixedCluster(KubeadmCluster):
    """Call `start_without_postern`, `start_sshds`, and `take_konnectivitys_place`."""

    def start_sshds(self) -> None:
        rack, bastion = self.nodes[RACK].host, self.network.add_neighbour()
        rack.namespace.run("nft", "-f", "-", stdin=_ONLY_SSH)
        rack_pods = self.kubectl.json("get", "node", RACK)["spec"]["podCIDR"]
        bastion.namespace.ip(f"route add {rack_pods} via {rack.address}")

        key = new_ssh_key(self.directory / "ssh-key")
        self.sshds = {
            name: Sshd(self.directory / name, host.address, 22, prefix=host.namespace.prefix)
            for name, host in ((RACK, rack), (BASTION, bastion))
        }
        for sshd in self.sshds.values():
            sshd.authorize(public_key(key))
            self.supervise(sshd)
        self.known_hosts = self.directory / "known_hosts"
        self.learn_host_keys()
        self.kubectl.run("label", "node", RACK, f"{SSH_LABEL}=ssh")
        self.ssh_options: tuple[Argument, ...] = (
            *("--ssh-user", USER, "--ssh-keyfile", key, "--ssh-known-hosts", self.known_hosts),
            *("--ssh-node-selector", f"{SSH_LABEL}=ssh", "--ssh-timeout", "3s"),
            *("--ssh-node", f"{BASTION}={bastion.address}"),
        )

    def learn_host_keys(self) -> None:
        self.known_hosts.write_text("".join(map(Sshd.known_hosts_line, self.sshds.values())))

    def take_konnectivitys_place(self) -> None:
        """The API server gets no flag of Postern's."""
        socket = self.directory / "konnectivity-server.socket"
        selector = self._machine.write("egress.yaml", _EGRESS_SELECTOR.format(socket=socket))
        self.kubectl.run("create", "serviceaccount", "-n", "kube-system", AGENT_ACCOUNT)
        self.add_postern(
            *self.ssh_options,
            f"--egress-socket={socket}",
            *("--konnectivity-agent", f"system:serviceaccount:kube-system:{AGENT_ACCOUNT}"),
            apiserver_flags=[f"--egress-selector-config-file={selector}"],
        )
        self.server.egress_socket = socket
        for name in self.sshds:
            self.wait_for_ssh(name)

    def wait_for_ssh(self, name: str, server: Server | None = None) -> None:
        def connected() -> bool:
            node = (server or self.server).nodes()[name]
            assert (node.get("via"), node["connected"]) == ("ssh", True), node
            return True

        wait_until(f"the SSH connection to {name}", connected)

    def another_server(self, data_dir: Path, *options: Argument) -> Server:
        """One with other options, on the control plane's loopback. It is not started."""
        return Server(data_dir, *self._postern_options(), *options, prefix=self.control.prefix)
