"""One of several control-plane machines: a Postern server, and an API server that is its alone."""

from contextlib import ExitStack
from pathlib import Path

from tests.harness.https import Client
from tests.harness.postern import DEFAULT_DRAINING, Server, postern
from tests.harness.process import Argument
from tests.harness.wait import wait_until
from tests.lab import tools
from tests.lab.cluster import LISTEN, RANGES
from tests.lab.control_plane import stock_apiserver_flags
from tests.lab.kubectl import Kubectl
from tests.lab.machine import Machine
from tests.lab.network import APISERVER_PORT, CONTROL_ADDRESS, POSTERN_PORT, Host

ETCD_URL = f"http://{CONTROL_ADDRESS}:2379"

# The API server's idle connections make a drain take its whole time. The delay before it is a
# user's, which is what gives a balancer the time to notice.
_DRAIN = ("--drain-timeout", "1s")


class ControlHost:
    """`kubectl` is an administrator's, and enters at this host's Postern."""

    server: Server  # Set by `start`.

    def __init__(self, name: str, host: Host, directory: Path, cleanup: ExitStack) -> None:
        self.name = name
        self.address = host.address
        self.url = f"https://{host.address}:{POSTERN_PORT}"
        self.network = host.namespace
        self.machine = Machine(name, host.namespace, directory, cleanup)
        self._cleanup = cleanup
        self._data_dir = directory / "postern"
        self.kubeconfigs = self._data_dir / "server/cred"
        self.tls_dir = self._data_dir / "server/tls"
        admin = self.kubeconfigs / "admin.kubeconfig"
        self.kubectl = Kubectl(self.network, admin, directory / "kubectl-cache", self.url)

    def start(self, *options: Argument) -> None:
        """Follows docs/guides/several-servers.md. It does not wait for the API server."""
        options = (*options, *RANGES, "--advertise-address", self.address)
        place = ("--data-dir", self._data_dir, "--listen", LISTEN)
        flags = postern("apiserver-flags", *place, *options, prefix=self.network.prefix).stdout
        self.machine.start(
            tools.kubernetes("kube-apiserver"),
            *flags.splitlines(),
            "--bind-address=127.0.0.1",
            f"--secure-port={APISERVER_PORT}",
            f"--advertise-address={self.address}",
            f"--kubelet-certificate-authority={self.tls_dir}/server-ca.crt",
            *stock_apiserver_flags(ETCD_URL, self.tls_dir / "service.key"),
        )
        options += ("--kubeconfig", self.kubeconfigs / "supervisor.kubeconfig", *_DRAIN)
        self.server = Server(
            self._data_dir,
            *options,
            listen=LISTEN,
            prefix=self.network.prefix,
            env=DEFAULT_DRAINING,
        )
        self._cleanup.callback(self.server.stop)
        self.server.start()

    def wait_until_ready(self) -> None:
        def ready() -> bool:
            self.server.assert_running()
            self.machine.assert_healthy()
            answer = self.https().request("GET", "/postern/readyz")
            assert answer.status == 200, answer
            return True

        wait_until(f"{self.name} to be ready", ready, timeout=180)

    def https(self, certificate: Path | None = None) -> Client:
        return self._client((self.address, POSTERN_PORT), certificate)

    def apiserver(self, certificate: Path) -> Client:
        """A client that goes past Postern."""
        return self._client(("127.0.0.1", APISERVER_PORT), certificate)

    def _client(self, address: tuple[str, int], certificate: Path | None) -> Client:
        return Client(address, self.tls_dir / "server-ca.crt", certificate, self.network)
