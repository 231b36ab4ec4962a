"""What every lab cluster has: a directory, a network, nodes, Postern, and a tidy end."""

import atexit
import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Self, TypeVar

from tests.harness.certificates import Authority, write_kubeconfig
from tests.harness.https import Client
from tests.harness.netns import Namespace
from tests.harness.postern import REPOSITORY, Agent, Server, binary, postern, release_binary
from tests.harness.process import Argument, Daemon, words
from tests.harness.wait import wait_until
from tests.lab import network
from tests.lab.kubectl import Kubectl, Manifest
from tests.lab.machine import Machine
from tests.lab.network import Host, Network
from tests.lab.node import Node

POSTERN_URL = f"https://{network.CONTROL_ADDRESS}:{network.POSTERN_PORT}"
# tests.run names the module, since several that run at once may have the same kind of lab.
KEPT_LOGS = REPOSITORY / "build/lab-logs" / os.environ.get("TEST_MODULE", "")

LISTEN = f"0.0.0.0:{network.POSTERN_PORT}"
RANGES = ("--cluster-cidr", network.POD_CIDR, "--service-cidr", network.SERVICE_CIDR)

D = TypeVar("D", bound=Daemon)


class Cluster:
    """Closing it, or the end of the program, removes all but its logs, which go to KEPT_LOGS."""

    # A subclass sets these as the cluster comes up.
    server: Server
    kubectl: Kubectl  # An administrator's, through Postern once there is one.
    client_ca: Authority
    server_ca: Authority

    # If not, it runs unsanitized: it carries all of the cluster's chatter, which is costly.
    _server_is_under_test = True

    def __init__(self) -> None:
        self._cleanup = ExitStack()
        atexit.register(self.close)
        self.directory = Path(tempfile.mkdtemp(prefix="postern-lab-"))
        self._cleanup.callback(shutil.rmtree, self.directory)
        self._cleanup.callback(self._keep_logs)
        self.network = Network(self._cleanup)
        self.control = self.network.control
        self.nodes: dict[str, Node] = {}
        self.agents: dict[str, Agent] = {}
        self._machine = Machine("control", self.control, self.directory / "control", self._cleanup)
        self._data_dir = self._machine.directory / "postern"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._cleanup.close()

    def start_agent(self, name: str, host: Host, *options: Argument) -> Agent:
        data_dir = self.directory / name / "postern"
        data_dir.parent.mkdir(exist_ok=True)
        agent = Agent(data_dir, POSTERN_URL, *options, prefix=host.namespace.prefix)
        self.agents[name] = self.supervise(agent)
        return agent

    def supervise(self, daemon: D) -> D:
        """Starts a daemon, and stops it with the cluster."""
        self._cleanup.callback(daemon.stop)
        return daemon.start()

    def run_pods(self, *manifests: Manifest) -> None:
        """Creates the objects, and waits for those that are pods."""
        self.kubectl.create(*manifests)
        for manifest in manifests:
            if manifest["kind"] == "Pod":
                pod = f"pod/{manifest['metadata']['name']}"
                wait_until(f"{pod} to be Ready", lambda: self.kubectl.becomes_ready(pod))

    def wait_for_postern(self) -> None:
        """Waits until the server is in step with the API server."""

        def ready() -> bool:
            self.server.assert_running()
            answer = self.https().request("GET", "/postern/readyz")
            assert answer.status == 200, answer
            return True

        wait_until("Postern to be ready", ready)

    def wait_for_tunnels(self) -> None:
        """Waits, after a restart, until every node that has an agent is connected again."""
        self.wait_for_postern()
        for name in self.nodes.keys() & self.agents.keys():
            wait_until(f"the tunnel of {name}", lambda: self.is_connected(name))

    def is_connected(self, name: str) -> bool:
        return bool(self.server.nodes()[name]["connected"])

    def certificate_for(self, user: str, group: str = "staff") -> Path:
        return self.client_ca.issue(self.directory / f"{user}.pem", f"/O={group}/CN={user}")

    def kubeconfig_for(self, credential: Path | str) -> Path:
        """A kubeconfig that takes a certificate, or a bearer token, to Postern's port."""
        path = Path(tempfile.mkdtemp(dir=self.directory)) / "kubeconfig"
        return write_kubeconfig(path, POSTERN_URL, self.server_ca.certificate, credential)

    def kubectl_with(
        self, kubeconfig: Path, *, server: str = "", on: Namespace | None = None
    ) -> Kubectl:
        return Kubectl(on or self.control, kubeconfig, self.directory / "kubectl-cache", server)

    def https(self, certificate: Path | None = None) -> Client:
        """A plain HTTPS client of Postern's port."""
        address = (network.CONTROL_ADDRESS, network.POSTERN_PORT)
        return Client(address, self.server_ca.certificate, certificate, self.control)

    def _add_node(self, name: str, host: Host) -> Node:
        self.nodes[name] = Node(name, host, self.directory / name, self._cleanup)
        return self.nodes[name]

    def _flags_of(self, program: str, *options: Argument) -> list[str]:
        place = ("--data-dir", self._data_dir, "--listen", LISTEN)
        command = words(f"{program}-flags", *place, *RANGES, *options)
        return postern(*command, prefix=self.control.prefix).stdout.splitlines()

    def _start_server(self, *options: Argument) -> None:
        program = binary() if self._server_is_under_test else release_binary()
        options, prefix = (*RANGES, *options), self.control.prefix
        self.server = self.supervise(
            Server(self._data_dir, *options, listen=LISTEN, program=program, prefix=prefix)
        )

    def _keep_logs(self) -> None:
        kept = KEPT_LOGS / type(self).__name__
        kept.mkdir(parents=True, exist_ok=True)
        for log in self.directory.glob("*/*.log"):
            shutil.copy(log, kept / f"{log.parent.name}-{log.name}")
