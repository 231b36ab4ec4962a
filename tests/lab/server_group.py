"""Several Postern servers of one cluster, on loopback, over a real etcd and with no kubelets.

    with ServerGroup("Example") as group:
        first, second, third = group.start(3)
        group.join("shop", first, "--allow", 8080)
        group.wait_until_reached("shop")
        group.api("GET", "/api/v1/namespaces")
"""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tests.harness.https import Client
from tests.harness.netns import CurrentNamespace
from tests.harness.ports import free_port
from tests.harness.postern import Agent, Server, postern
from tests.harness.process import Argument
from tests.harness.wait import wait_until
from tests.lab.apiserver import ApiServer
from tests.lab.etcd_lab import EtcdLab
from tests.lab.kubectl import Kubectl


class Member(Server):
    """One server of a group. Its clients read its files anew, and so outlast a rotation."""

    def __init__(
        self, data_dir: Path, apiserver: ApiServer, *options: Argument, host: str = "127.0.0.1"
    ) -> None:
        self.host, self.apiserver = host, apiserver
        port = free_port()
        self.address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self.server_token_file = data_dir / "server/token"
        self.options = ("--apiserver-url", apiserver.url, *options)
        kubeconfig = ("--kubeconfig", data_dir / "server/cred/supervisor.kubeconfig")
        super().__init__(data_dir, *kubeconfig, *self.options, listen=self.address)
        self.url, self.port = f"https://{self.address}", port

    @property
    def joining_options(self) -> tuple[Argument, ...]:
        """What adds another server to this one's cluster."""
        return ("--server", self.url, "--token-file", self.server_token_file)

    def apiserver_flags(self) -> list[str]:
        place = ("--data-dir", self.data_dir, "--listen", self.address)
        return postern("apiserver-flags", *place, *self.options).stdout.splitlines()

    def credential(self, name: str = "client-supervisor") -> Path:
        """A certificate of `server/tls/` as it is now, in one file with its key."""
        pair = [(self.tls_dir / f"{name}.{extension}").read_text() for extension in ("crt", "key")]
        path = self.data_dir.with_name(f"{self.name}-{name}.pem")
        path.write_text("".join(pair))
        return path

    def https(self, certificate: Path | None = None) -> Client:
        return Client((self.host, self.port), self.tls_dir / "server-ca.crt", certificate)

    def administrator(self) -> Client:
        return self.https(self.credential())

    def peers(self) -> dict[str, Any]:
        """`postern peer list`, by address."""
        return {peer["address"]: peer for peer in self.listing("peer")}

    def wait_until_ready(self) -> None:
        def ready() -> bool:
            self.assert_running()
            answer = self.https().request("GET", "/postern/readyz")
            assert answer.status == 200, answer
            return True

        wait_until(f"{self.name} to be ready", ready)


class ServerGroup(EtcdLab):
    """Every server is given `options`, both as `apiserver-flags` and as `server`.

    The first server's API server serves them all, unless there is an `apiserver_each`.
    """

    def __init__(
        self,
        name: str,
        *options: Argument,
        apiserver_each: bool = False,
        apiserver_flags: Sequence[Argument] = (),
    ) -> None:
        super().__init__(name)
        self._options = options
        self._apiserver_each = apiserver_each
        self._apiserver_flags = apiserver_flags
        self._owners: dict[ApiServer, Member] = {}
        self.servers: list[Member] = []

    @property
    def apiservers(self) -> list[ApiServer]:
        return list(self._owners)

    def start(self, count: int) -> list[Member]:
        """Adds servers, and waits until all are ready and linked."""
        added = [self.add() for _ in range(count)]
        self.wait_until_linked()
        return added

    def add(self, *options: Argument, host: str = "127.0.0.1") -> Member:
        """Starts a server, and its API server if it has its own. Does not wait for links."""
        if self.servers:
            options = (*self._a_running_server().joining_options, *options)
        return self.admit(self.new_member(*options, host=host))

    def admit(self, server: Member) -> Member:
        """As `add`, for a `new_member` whose data directory a test has prepared."""
        if server.apiserver not in self._owners:
            self.start_apiserver_of(server)
        else:
            server.apiserver_flags()  # For the kubeconfig that it writes.
        self.servers.append(server)
        server.start().wait_until_ready()
        return server

    def start_apiserver_of(self, server: Member) -> None:
        self._owners[server.apiserver] = server
        self.callback(server.apiserver.kill)
        self.restart_apiservers(server.apiserver)

    def new_member(self, *options: Argument, host: str = "127.0.0.1") -> Member:
        """A server that is not started, and is not told to join or counted among `servers`."""
        data_dir = self.path("server")
        if self._apiserver_each or not self._owners:
            ca = data_dir / "server/tls/server-ca.crt"
            apiserver = ApiServer(self.path("apiserver", ".log"), (), ca, audit=False)
        else:
            apiserver = self.apiservers[0]
        server = Member(data_dir, apiserver, *self._options, *options, host=host)
        self.callback(server.stop)
        return server

    def remove(self, server: Member) -> None:
        """Stops a server for good, and has the others forget it."""
        server.stop()
        self.servers.remove(server)
        other = self._a_running_server()
        wait_until("the removal", lambda: other.admin("peer", "remove", server.address))
        shutil.rmtree(server.data_dir)

    def restart_apiservers(self, *apiservers: ApiServer) -> None:
        """These or all, at once, with the flags that `apiserver-flags` now prints."""
        chosen = apiservers or self.apiservers
        for apiserver in chosen:
            owner = self._owners[apiserver]
            apiserver.kill()
            apiserver.set_flags(
                *owner.apiserver_flags(), *self._stock_flags(owner.tls_dir), *self._apiserver_flags
            )
            apiserver.start()
        for apiserver in chosen:
            apiserver.wait_until_ready(self._owners[apiserver].credential())

    def restart(self, server: Member) -> None:
        """Also for one that was stopped or killed. Waits until it is ready and linked."""
        server.restart().wait_until_ready()
        self.wait_until_linked()

    def running(self) -> list[Member]:
        return [server for server in self.servers if server.running]

    def wait_until_linked(self) -> None:
        """Until each running server has a link to every other."""
        addresses = {server.address for server in self.running()}

        def linked(server: Member) -> bool:
            server.assert_running()
            peers = server.peers()
            others = addresses - {server.address}
            assert all(peers[address]["state"] == "linked" for address in others), peers
            return True

        for server in self.running():
            wait_until(f"the links of {server.name}", lambda: linked(server))

    def join(self, name: str, server: Member, *options: Argument) -> Agent:
        """Starts an agent that ends with the group, and waits for its tunnel."""
        identity = ("--token-file", server.token_file, "--node-name", name)
        agent = Agent(self.directory / name, server.url, *identity, *options)
        self.callback(agent.stop)
        return agent.start().wait_until_connected()

    def wait_until_reached(self, node: str) -> None:
        """Until each running server knows of a tunnel to the node."""
        for server in self.running():
            what = f"{server.name} to reach {node}"
            wait_until(what, lambda: bool(server.nodes()[node]["connected"]))

    def direct(self, apiserver: ApiServer | None = None) -> Client:
        """An administrator, straight to an API server."""
        apiserver = apiserver or next(each for each in self._owners if each.running)
        credential = self._owners[apiserver].credential()
        return Client(("127.0.0.1", apiserver.port), apiserver.ca, credential)

    def api(self, method: str, path: str, body: Any = None) -> Any:
        """An administrator's request, straight to an API server. It must succeed."""
        answer = self.direct().request(method, path, body=body)
        assert answer.status < 300, f"{method} {path}: {answer}"
        return answer.json()

    def kubectl(self, server: Member) -> Kubectl:
        """An administrator's, through this server."""
        return Kubectl(CurrentNamespace(), server.admin_kubeconfig, self.directory / "kubectl")

    def _a_running_server(self) -> Member:
        return self.running()[0]
