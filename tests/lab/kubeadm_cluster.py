"""A cluster that already runs on kubeadm's PKI, and has Postern added to it afterwards."""

import secrets
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from tests.harness.certificates import Authority, write_kubeconfig
from tests.harness.process import Argument
from tests.lab import network, tools
from tests.lab.cluster import POSTERN_URL, Cluster
from tests.lab.control_plane import ControlPlane
from tests.lab.node import Node, NodeCredentials

SHOP = "shop"  # Behind NAT. It gets an agent.
RACK = "rack"  # Beside the control plane. It never does.
ALLOWED_PORT = 8022  # On the shop's loopback, for `postern connect`.

_APISERVER_URL = f"https://{network.CONTROL_ADDRESS}:{network.APISERVER_PORT}"


class KubeadmCluster(Cluster):
    """Call `start_without_postern`, then `add_postern`."""

    def start_without_postern(self) -> None:
        self._kubeconfigs = self._machine.directory / "kubernetes"
        self._pki = self._kubeconfigs / "pki"
        self.admin_conf = self._kubeconfigs / "admin.conf"
        self.client_ca = self.server_ca = Authority.at(self._pki, "ca")
        self.kubectl = self.kubectl_with(self.admin_conf)
        self._run_kubeadm()
        self._start_control_plane()

        ports = (network.APISERVER_PORT, network.POSTERN_PORT)
        shop = self._add_node(SHOP, self.network.add_host_behind_nat(open_ports=ports))
        rack = self._add_node(RACK, self.network.add_neighbour())
        for node in shop, rack:
            node.start(self._node_credentials(node))
        for node in shop, rack:
            node.wait_until_ready(self.kubectl)
        # The route that a pod network would give the control plane.
        rack_pods = self.kubectl.json("get", "node", RACK)["spec"]["podCIDR"]
        self.control.ip(f"route add {rack_pods} via {rack.host.address}")

    def add_postern(self, *options: Argument, apiserver_flags: Sequence[str] = ()) -> None:
        """The API server is given `apiserver_flags`, or else those that Postern prints."""
        options += self._postern_options()
        added = apiserver_flags or self._flags_of("apiserver", *options)
        self._start_server(*options)

        # As with kubeadm's extraArgs, a flag replaces the one of the same name.
        replaced = {flag.partition("=")[0] for flag in added}
        kept = [flag for flag in self._kubeadm_flags() if flag.partition("=")[0] not in replaced]
        self._control_plane.start_apiserver([*kept, *added])
        self.wait_for_postern()
        self.kubectl = self.kubectl_with(self.admin_conf, server=POSTERN_URL)

        self.start_agent(
            SHOP,
            self.nodes[SHOP].host,
            *("--kubeconfig", self.kubelet_kubeconfig(SHOP)),
            *("--allow", f"127.0.0.1:{ALLOWED_PORT}"),
        ).wait_until_connected()

    def stop_postern(self) -> None:
        """The API server goes back to kubeadm's flags first."""
        self._control_plane.start_apiserver(self._kubeadm_flags())
        self.kubectl = self.kubectl_with(self.admin_conf)
        for daemon in self.agents[SHOP], self.server:
            daemon.stop()

    def kubelet_kubeconfig(self, name: str) -> Path:
        return self.nodes[name].directory / "kubelet.conf"

    def renew_kubelet_certificate(self, name: str, expiry: datetime | None = None) -> Path:
        """Does what a kubelet does: writes a new key and certificate, and turns a link to them."""
        directory = self.nodes[name].directory
        renewed = directory / f"kubelet-client-{secrets.token_hex(4)}.pem"
        self.client_ca.issue(renewed, f"/O=system:nodes/CN=system:node:{name}", expiry=expiry)
        link = directory / "kubelet-client-updated.pem"
        link.symlink_to(renewed)
        return link.replace(directory / "kubelet-client-current.pem")

    def _postern_options(self) -> tuple[Argument, ...]:
        names = ("--tls-san", network.CONTROL_ADDRESS)
        return ("--pki-dir", self._pki, "--kubeconfig", self.admin_conf, *names)

    def _run_kubeadm(self) -> None:
        phase = (tools.kubernetes("kubeadm"), "init", "phase")
        common = (
            f"--cert-dir={self._pki}",
            f"--kubernetes-version=v{tools.VERSION}",
            f"--apiserver-advertise-address={network.CONTROL_ADDRESS}",
        )
        self._machine.run(*phase, "certs", "all", *common, f"--service-cidr={network.SERVICE_CIDR}")
        self._machine.run(
            *(*phase, "kubeconfig", "all", *common),
            f"--kubeconfig-dir={self._kubeconfigs}",
            f"--apiserver-bind-port={network.APISERVER_PORT}",
        )

    def _start_control_plane(self) -> None:
        super_admin = self.kubectl_with(self._kubeconfigs / "super-admin.conf")
        self._control_plane = ControlPlane(self._machine, super_admin, self._pki / "sa.key")
        self._control_plane.start_apiserver(self._kubeadm_flags())
        # admin.conf is not in system:masters: a later phase of kubeadm gives it its rights.
        super_admin.run(
            *("create", "clusterrolebinding", "kubeadm:cluster-admins"),
            *("--clusterrole=cluster-admin", "--group=kubeadm:cluster-admins"),
        )
        self._control_plane.start_controllers(
            self._kubeconfigs / "controller-manager.conf",
            self._kubeconfigs / "scheduler.conf",
            root_ca=self.server_ca.certificate,
        )

    def _kubeadm_flags(self) -> list[str]:
        """The flags of kubeadm's own manifest that bear on trust and on reaching nodes."""
        return [
            f"--client-ca-file={self._pki}/ca.crt",
            f"--tls-cert-file={self._pki}/apiserver.crt",
            f"--tls-private-key-file={self._pki}/apiserver.key",
            f"--kubelet-client-certificate={self._pki}/apiserver-kubelet-client.crt",
            f"--kubelet-client-key={self._pki}/apiserver-kubelet-client.key",
            "--kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname",
            f"--proxy-client-cert-file={self._pki}/front-proxy-client.crt",
            f"--proxy-client-key-file={self._pki}/front-proxy-client.key",
            f"--requestheader-client-ca-file={self._pki}/front-proxy-ca.crt",
            "--requestheader-allowed-names=front-proxy-client",
            "--requestheader-username-headers=X-Remote-User",
            "--requestheader-group-headers=X-Remote-Group",
            "--requestheader-extra-headers-prefix=X-Remote-Extra-",
        ]

    def _node_credentials(self, node: Node) -> NodeCredentials:
        ca = self.server_ca.certificate
        kubelet = self.renew_kubelet_certificate(node.name)
        proxy = self.client_ca.issue(node.directory / "kube-proxy.pem", "/CN=system:kube-proxy")
        return NodeCredentials(
            write_kubeconfig(self.kubelet_kubeconfig(node.name), _APISERVER_URL, ca, kubelet),
            write_kubeconfig(node.directory / "kube-proxy.conf", _APISERVER_URL, ca, proxy),
            client_ca=ca,
        )
