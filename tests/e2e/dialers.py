"""Each way to reach a node, behind one interface, so that one suite can run over them all."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

from tests.e2e.applicant import SERVING, Applicant
from tests.e2e.proxy import Proxy
from tests.e2e.support import NODE, LoopbackTest, client_ca, client_of
from tests.harness.https import Client
from tests.harness.postern import Server
from tests.harness.process import Argument, Daemon
from tests.harness.wait import wait_until
from tests.peers import konnectivity, remotedialer
from tests.peers.sshd import USER, Sshd, new_ssh_key, public_key

AGENT_USER = "konnectivity-agent"


def listed(ports: Sequence[int]) -> str:
    return ",".join(map(str, ports))


def kubelet_of(test: LoopbackTest, server: Server, name: str = NODE, ip: str = "") -> Client:
    """Joins as a stock agent does."""
    applicant = Applicant(server, test.directory, name)
    if ip:
        applicant.obtain(SERVING, ip=ip)
    return client_of(server, applicant.obtain(ip=ip))


def konnectivity_user(test: LoopbackTest, server: Server, user: str = AGENT_USER) -> Client:
    return client_of(server, client_ca(server).issue(test.directory / f"{user}.pem", f"/CN={user}"))


class Dialer:
    """Making one starts a server, and waits until it reaches `ports` of the node `NODE`."""

    via: str
    agent: Daemon | None = None  # If it is Postern's.

    def __init__(self, test: LoopbackTest, ports: Sequence[int], *options: Argument) -> None:
        self._test, self._ports = test, ports
        self.server = test.start_server(*self._prepare(), *options)
        self._connect()
        wait_until("the tunnel", self.tunnel)

    def tunnel(self) -> Any:
        """As `postern node list` describes it, or None."""
        node = self.server.nodes()[NODE]
        return node if node["connected"] else None

    def lose_tunnel(self) -> None:
        """Ends the node's side with no goodbye."""
        raise NotImplementedError

    def _prepare(self) -> Sequence[Argument]:
        """Returns the server's options."""
        return ()

    def _connect(self) -> None:
        pass


class PosternAgent(Dialer):
    via = "postern"
    agent: Daemon
    _options: Sequence[str] = ()

    def lose_tunnel(self) -> None:
        self.agent.kill()

    def _connect(self) -> None:
        self.agent = self._test.join(self.server, "--allow", listed(self._ports), *self._options)


class PosternAgentOnBadLink(PosternAgent):
    """Both ends outlive the tunnel. It comes back once the `link` is mended."""

    def lose_tunnel(self) -> None:
        self.link.cut()

    def _connect(self) -> None:
        self.link = self._test.enterContext(closing(Proxy(self.server.port)))
        self._options = ("--server", self.link.url)
        super()._connect()


class PosternAgentOnRemotedialer(PosternAgent):
    via = "remotedialer"
    _options = ("--tunnel", "remotedialer")

    def _prepare(self) -> Sequence[Argument]:
        return ("--remotedialer-allow", listed(self._ports))


class Remotedialer(Dialer):
    via = "remotedialer"
    _pauses = True

    def lose_tunnel(self) -> None:
        self._peer.close()

    def _prepare(self) -> Sequence[Argument]:
        return ("--remotedialer-allow", listed(self._ports))

    def _connect(self) -> None:
        allowed = [f"127.0.0.1:{port}" for port in self._ports]
        kubelet = kubelet_of(self._test, self.server)
        self._peer = remotedialer.Agent(kubelet, allowed.__contains__, self._pauses)
        self._test.enterContext(closing(self._peer))


class OldRemotedialer(Remotedialer):
    _pauses = False


class Konnectivity(Dialer):
    via = "konnectivity"

    def tunnel(self) -> Any:
        return next(iter(self.server.poll_json("node", "list")["konnectivityAgents"]), None)

    def lose_tunnel(self) -> None:
        self._peer.close()

    def _prepare(self) -> Sequence[Argument]:
        return ("--konnectivity-agent", AGENT_USER)

    def _connect(self) -> None:
        user = konnectivity_user(self._test, self.server)
        self._peer = konnectivity.Agent(user, konnectivity.metadata("agent", f"host={NODE}"))
        self._test.enterContext(closing(self._peer))


class Ssh(Dialer):
    via = "ssh"

    def lose_tunnel(self) -> None:
        self._sshd.kill()

    def _prepare(self) -> Sequence[Argument]:
        self._sshd = self._test.start(Sshd(self._test.directory / "sshd"))
        key = new_ssh_key(self._test.directory / "ssh-key")
        self._sshd.authorize(public_key(key))
        known_hosts = self._test.write("known_hosts", self._sshd.known_hosts_line().encode())
        return (
            *("--ssh-user", USER, "--ssh-keyfile", key, "--ssh-known-hosts", known_hosts),
            *("--ssh-node", f"{NODE}={self._sshd.address}", "--ssh-allow", listed(self._ports)),
        )
