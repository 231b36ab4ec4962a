"""A lab with no nodes and no root: etcd, API servers and Postern servers, all on loopback.

    with ApiLab() as lab:
        (apiserver,) = lab.start_apiservers()
        server = lab.start_postern("--preauthorize", impersonating=True)
        lab.grant("alice", rule("get list", "configmaps"))
        alice = lab.certificate("alice")
        lab.kubectl(server, alice).json("get", "configmaps")
        lab.https(apiserver, alice).request("GET", "/api/v1/configmaps")
"""

import json
import shutil
from pathlib import Path
from typing import Any

from tests.harness.certificates import Authority, write_kubeconfig
from tests.harness.https import Client
from tests.harness.netns import CurrentNamespace
from tests.harness.postern import Server, postern
from tests.harness.process import Argument
from tests.harness.wait import wait_until
from tests.lab.apiserver import ApiServer
from tests.lab.etcd_lab import EtcdLab
from tests.lab.kubectl import Kubectl, Manifest
from tests.lab.rbac import RBAC_GROUP, Rule, binding, renamed

Door = ApiServer | Server  # Where a client sends its requests.
Credential = Path | str  # A certificate with its key, or a bearer token.


def obstacle() -> str | None:
    """Why this lab cannot run on this machine, if it cannot."""
    return None if shutil.which("etcd") else "the API lab needs the package etcd-server"


class ApiLab(EtcdLab):
    def __init__(self, name: str = "ApiLab") -> None:
        super().__init__(name)
        self.apiservers: list[ApiServer] = []

        # The one Postern server that is given this as `--egress-socket` dials for the API servers.
        self.egress_socket = self.directory / "egress.sock"
        place = ("--data-dir", self.directory / "cluster", "--egress-socket", self.egress_socket)
        self._flags = postern("apiserver-flags", *place).stdout.splitlines()
        self.tls_dir = self.directory / "cluster/server/tls"
        self.client_ca = Authority.at(self.tls_dir, "client-ca")
        self.server_ca = Authority.at(self.tls_dir, "server-ca")
        self.front_proxy_ca = Authority.at(self.tls_dir, "request-header-ca")
        self.admin = self.certificate("admin", "system:masters")
        self._flags += self._stock_flags(self.tls_dir)

    def start_apiservers(
        self, *flags: Argument, count: int = 1, audit: bool = False, without: str = ""
    ) -> list[ApiServer]:
        """Adds API servers to the cluster, and waits until they are ready.

        `without` names one of the lab's flags to leave out, since a list that is given twice grows.
        """
        kept = [flag for flag in self._flags if flag.partition("=")[0] != without]
        ca, all_flags = self.server_ca.certificate, [*kept, *flags]
        logs = [self.path("apiserver", ".log") for _ in range(count)]
        started = [self._run(ApiServer(log, all_flags, ca, audit)) for log in logs]
        self.apiservers += started
        return [apiserver.wait_until_ready(self.admin) for apiserver in started]

    def start_postern(
        self, *options: Argument, impersonating: bool = False, user: str = "", wait: bool = True
    ) -> Server:
        """Starts a server before all the API servers, unless `--apiserver-url` names others.

        As a front proxy it has the cluster's CAs, and is in `system:masters`. If `impersonating`,
        it has CAs of its own, and what `postern rbac` prints. The caller grants a `user`'s rights.
        """
        data_dir = self.path("postern")
        if impersonating:
            options = (*self.impersonation_options, *options)
            if not user:
                user = data_dir.name
                self.create(*self.printed_rbac(user, *options))
        else:
            shutil.copytree(self.tls_dir, data_dir / "server/tls")
        credential = self.certificate(user) if user else self.admin
        options += ("--kubeconfig", self.kubeconfig(self.apiservers[0], credential))
        if len(self.apiservers) > 1 and "--apiserver-url" not in options:
            options += ("--apiserver-url", ",".join(each.url for each in self.apiservers))
        server = Server(data_dir, *options)
        self.callback(server.stop)
        server.start()
        return self.wait_until_ready(server) if wait else server

    def wait_until_ready(self, server: Server) -> Server:
        def ready() -> bool:
            server.assert_running()
            answer = self.https(server).request("GET", "/postern/readyz")
            assert answer.status == 200, answer
            return True

        wait_until(f"{server.name} to be ready", ready)
        return server

    @property
    def impersonation_options(self) -> tuple[Argument, ...]:
        client_ca = self.client_ca.certificate
        return ("--forward-identity", "impersonation", "--client-ca-file", client_ca)

    def printed_rbac(self, user: str, *options: Argument) -> list[Manifest]:
        """What `postern rbac` prints, renamed for the user so that servers can share a cluster."""
        printed = postern("rbac", *options, "--user", user).stdout
        as_json = ("apply", "--dry-run=client", "--validate=false", "-f", "-", "-o", "json")
        listing = json.loads(self.kubectl().run(*as_json, stdin=printed).stdout)
        return renamed(listing["items"], suffix=f"-for-{user}")

    def ca_of(self, door: Door) -> Path:
        return door.ca if isinstance(door, ApiServer) else door.tls_dir / "server-ca.crt"

    def https(self, door: Door, certificate: Path | None = None) -> Client:
        return Client(("127.0.0.1", door.port), self.ca_of(door), certificate)

    def kubeconfig(self, door: Door, credential: Credential) -> Path:
        url = f"https://127.0.0.1:{door.port}"
        return write_kubeconfig(self.path("kubeconfig"), url, self.ca_of(door), credential)

    def kubectl(self, door: Door | None = None, credential: Credential | None = None) -> Kubectl:
        """By default an administrator's, straight to an API server."""
        kubeconfig = self.kubeconfig(door or self._a_running_apiserver(), credential or self.admin)
        return Kubectl(CurrentNamespace(), kubeconfig, self.directory / "kubectl-cache")

    def api(self, method: str, path: str, body: Any = None) -> Any:
        """An administrator's request, straight to an API server. It must succeed."""
        client = self.https(self._a_running_apiserver(), self.admin)
        answer = client.request(method, path, body=body)
        assert answer.status < 300, f"{method} {path}: {answer}"
        return answer.json()

    def create(self, *manifests: Manifest) -> None:
        self.kubectl().create(*manifests)

    def certificate(self, user: str, *groups: str) -> Path:
        subject = "".join(f"/O={group}" for group in groups) + f"/CN={user}"
        return self.client_ca.issue(self.path("client", ".pem"), subject)

    def service_account_token(self, name: str, namespace: str = "default", **spec: Any) -> str:
        """Creates the account if need be. `spec` is a TokenRequest's, such as `boundObjectRef`."""
        accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
        if not self.api("GET", f"{accounts}?fieldSelector=metadata.name={name}")["items"]:
            self.api("POST", accounts, {"metadata": {"name": name}})
        return str(self.api("POST", f"{accounts}/{name}/token", {"spec": spec})["status"]["token"])

    def static_tokens(self, *rows: str) -> str:
        """The API server's flag for tokens given as rows of `TOKEN,USER,UID,"GROUP,GROUP"`."""
        path = self.path("tokens", ".csv")
        path.write_text("".join(f"{row}\n" for row in rows))
        return f"--token-auth-file={path}"

    def grant(self, subject: str, *rules: Rule, kind: str = "User") -> str:
        """Binds a new ClusterRole to a "User" or a "Group", and returns the name of both.

        The API servers' authorizers learn of it a moment later.
        """
        name = f"granted-{next(self._serial)}"
        rbac = f"/apis/{RBAC_GROUP}/v1"
        self.api("POST", f"{rbac}/clusterroles", {"metadata": {"name": name}, "rules": rules})
        self.api("POST", f"{rbac}/clusterrolebindings", binding(name, kind, subject))
        return name

    def _a_running_apiserver(self) -> ApiServer:
        return next(each for each in self.apiservers if each.running)
