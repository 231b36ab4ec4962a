"""A joined cluster with Postern's pod network, DNS and metrics API."""

from pathlib import Path

from tests.harness.postern import Agent
from tests.harness.process import Argument
from tests.lab import addons
from tests.lab.joined_cluster import JoinedCluster
from tests.lab.network import Host

_OFFERED = ("--pod-network", "--metrics-api")


class PodNetworkCluster(JoinedCluster):
    """Call `install_addons` after `join_shops`."""

    def start_postern(self, *options: Argument) -> None:
        super().start_postern(*_OFFERED, *options)

    def join(self, name: str, host: Host, *options: Argument) -> Agent:
        folder = self.nodes[name].agents_cni_folder = self.cni_folder_of(name)
        return super().join(name, host, "--cni-conf-dir", folder, *options)

    def cni_folder_of(self, name: str) -> Path:
        return self.directory / name / "net.d"

    def install_addons(self) -> None:
        addons.install(self, *_OFFERED)
