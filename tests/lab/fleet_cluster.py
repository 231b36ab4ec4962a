"""A cluster with many sites and several servers, in which each site reaches only one server."""

from pathlib import Path

from tests.harness.https import Client
from tests.harness.postern import Agent, Server, postern
from tests.harness.process import Argument
from tests.harness.wait import wait_until
from tests.lab.cluster import RANGES
from tests.lab.joined_cluster import JoinedCluster
from tests.lab.network import CONTROL_ADDRESS, Host


class FleetCluster(JoinedCluster):
    """Further servers run beside the first, on other ports, and share its API server."""

    def add_server(self, name: str, port: int, *options: Argument) -> Server:
        data_dir, listen = self.directory / name / "postern", f"{CONTROL_ADDRESS}:{port}"
        data_dir.parent.mkdir()
        token = self.server.data_dir / "server/token"
        joining = ("--server", self.server.url, "--token-file", token, *RANGES)
        place = ("--data-dir", data_dir, "--listen", listen)
        postern("apiserver-flags", *place, *joining, prefix=self.control.prefix)
        kubeconfig = ("--kubeconfig", data_dir / "server/cred/supervisor.kubeconfig")
        options = (*joining, *kubeconfig, *options)
        server = Server(data_dir, *options, listen=listen, prefix=self.control.prefix)
        self.wait_until_ready(self.supervise(server))
        return server

    def wait_until_ready(self, server: Server) -> None:
        def ready() -> bool:
            server.assert_running()
            return self.client_of(server).request("GET", "/postern/readyz").status == 200

        wait_until(f"the server on port {server.port} to be ready", ready)

    def client_of(self, server: Server, certificate: Path | None = None) -> Client:
        address = (CONTROL_ADDRESS, server.port)
        return Client(address, self.server_ca.certificate, certificate, self.control)

    def site_of(self, *servers: Server) -> Host:
        """A host behind a router of its own, which passes only these servers' ports."""
        return self.network.add_host_behind_nat(open_ports=[server.port for server in servers])

    def join_without_kubelet(
        self, name: str, host: Host, server: Server, env: dict[str, str] | None = None
    ) -> Agent:
        data_dir = self.directory / name / "postern"
        data_dir.parent.mkdir()
        identity = ("--token-file", server.token_file, "--node-name", name)
        agent = Agent(data_dir, server.url, *identity, prefix=host.namespace.prefix, env=env)
        self.agents[name] = self.supervise(agent)
        return agent.wait_until_connected()
