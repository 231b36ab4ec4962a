"""A real sshd as the node, and a server that reaches it."""

from tests.e2e.observe import Metrics
from tests.e2e.streams import Refused, connect, egress_socket
from tests.e2e.support import NODE, LoopbackTest
from tests.harness.postern import Server
from tests.harness.process import Argument
from tests.harness.wait import wait_until
from tests.peers.sshd import USER, Sshd, new_ssh_key, public_key


class SshTest(LoopbackTest):
    """Unless a test changes them first, the key is authorized and the host is known."""

    sshd_host = "127.0.0.1"

    def setUp(self) -> None:
        super().setUp()
        self.target = self.new_target()
        self.sshd = self.start(Sshd(self.directory / "sshd", self.sshd_host))
        self.key = new_ssh_key(self.directory / "key")
        self.sshd.authorize(public_key(self.key))
        self.known_hosts = self.write("known_hosts", self.sshd.known_hosts_line().encode())
        self.options: dict[str, Argument] = {
            "--ssh-user": USER,
            "--ssh-node": f"{NODE}={self.sshd.address}",
            "--ssh-keyfile": self.key,
            "--ssh-known-hosts": self.known_hosts,
            "--ssh-allow": self.target.port,
        }

    def flags(self) -> list[str]:
        return [f"{name}={value}" for name, value in self.options.items()]

    def new_server(self, *options: Argument) -> Server:
        return Server(self.directory / "control", *self.flags(), *options)

    def serve(self, *options: Argument) -> None:
        self.server = self.start(self.new_server(*options))
        self.admin = self.administrator(self.server)
        self.metrics = Metrics(self.admin)

    def assert_comes_up(self, node: str = NODE) -> None:
        def connected() -> bool:
            state = self.server.nodes()[node]
            assert state["connected"], state
            return True

        wait_until(f"the connection to {node}", connected)
        self.assert_reachable(self.server, self.target, node)

    def assert_fails_at(self, cause: str, node: str = NODE, status: str = "50[24]") -> None:
        """`node show` comes to match the regular expression, and so does the error of a dial."""

        def shown() -> bool:
            self.assertRegex(self.server.admin("node", "show", node).stdout, cause)
            return True

        wait_until(f"{node} to fail with {cause!r}", shown)
        self.assertFalse(self.server.nodes()[node]["connected"])
        with self.assertRaisesRegex(Refused, f"^{status} node {node}: .*{cause}"):
            connect(egress_socket(self.server), f"{node}:{self.target.port}")
