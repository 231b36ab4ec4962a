"""Virtual clusters on loopback: real API servers for a host and its tenants, and no kubelets.

    with TenantLab() as lab:
        one, two = lab.add_tenants({"one": [], "two": ["--multi-namespace"]}, controllers=True)
        one.run("--token-refresh", "5s")
        one.api.create("/api/v1/namespaces/default/pods", pod("web"))
        copy = wait_until("the copy", lambda: one.host_copy("pods", "default", "web"))
        lab.run_pod(copy)
"""

import ipaddress
import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from tests.harness.certificates import Authority, write_kubeconfig
from tests.harness.https import Answer, Client
from tests.harness.netns import CurrentNamespace
from tests.harness.ports import free_port
from tests.harness.postern import binary, postern
from tests.harness.process import Argument, Completed, Daemon, words
from tests.harness.wait import wait_until
from tests.lab import tools
from tests.lab.api_lab import ApiLab
from tests.lab.apiserver import ApiServer
from tests.lab.kubectl import Kubectl, Manifest
from tests.lab.network import POD_CIDR

_HOST_CONTROLLERS = "namespace,serviceaccount,root-ca-cert-publisher,pvc-protection"
# For tests of something else.
UNLIMITED = (
    "--quota=none", "--default-requests=none", "--default-limits=none", "--storage-class=*"
)
_MARK = "vcluster.loft.sh/"
_LONG_AGO = "2020-01-01T00:00:00Z"


def pod(name: str, **spec: Any) -> Manifest:
    containers = [{"name": "main", "image": "lab.test/busybox:1"}]
    return {"metadata": {"name": name}, "spec": {"containers": containers, **spec}}


@dataclass(frozen=True)
class Api:
    """JSON calls as one user. All but `request` and `find` must succeed."""

    client: Client
    token: str = ""

    def with_token(self, token: str) -> "Api":
        return Api(replace(self.client, certificate=None), token)

    def with_certificate(self, certificate: Path) -> "Api":
        return Api(replace(self.client, certificate=certificate))

    def request(
        self, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> Answer:
        bearer = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        return self.client.request(method, path, {**bearer, **(headers or {})}, body)

    def call(
        self, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> Any:
        answer = self.request(method, path, body, headers)
        assert answer.status < 300, f"{method} {path}: {answer}"
        return answer.json()

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def find(self, path: str) -> Any:
        """None if there is no such object."""
        answer = self.request("GET", path)
        assert answer.status in (200, 404), f"GET {path}: {answer}"
        return answer.json() if answer.status == 200 else None

    def items(self, path: str, selector: str = "") -> list[Any]:
        # Kubernetes 1.30 leaves the field out of some empty lists.
        return list(self.get(f"{path}?labelSelector={quote(selector)}").get("items", ()))

    def create(self, path: str, body: Manifest) -> Any:
        return self.call("POST", path, body)

    def patch(self, path: str, body: Any, kind: str = "merge") -> Any:
        """`kind` is "merge", "strategic-merge" or "json"."""
        headers = {"Content-Type": f"application/{kind}-patch+json"}
        return self.call("PATCH", path, json.dumps(body).encode(), headers)

    def delete(self, path: str, **options: Any) -> Any:
        return self.call("DELETE", path, options or None)

    def delete_all(self, path: str) -> None:
        """In pages, since a request has only a minute."""
        page = f"{path}?limit=200"
        while self.delete(page, gracePeriodSeconds=0).get("metadata", {}).get("continue"):
            pass

    def create_namespace(self, name: str) -> None:
        """With the service account that its pods need, whether a controller runs or not."""
        for path, what in ("namespaces", name), (f"namespaces/{name}/serviceaccounts", "default"):
            answer = self.request("POST", f"/api/v1/{path}", {"metadata": {"name": what}})
            assert answer.status in (201, 409), answer


def account_in(data_dir: Path, host: Api) -> Api:
    kubeconfig = json.loads((data_dir / "host.kubeconfig").read_text())
    return host.with_token(kubeconfig["users"][0]["user"]["token"])


class Tenant:
    """After `tenant init`. `api` is its administrator at its proxy.

    `direct` is Postern's own user at its API server, whose writes the webhook does not vet.
    """

    def __init__(self, lab: "TenantLab", name: str, options: Sequence[Argument]) -> None:
        self.lab, self.name = lab, name
        self.data_dir = lab.directory / f"tenant-{name}"
        self.init(*options)
        charter = json.loads((self.data_dir / "tenant.json").read_text())
        self.control_namespace: str = charter["controlNamespace"]
        self.host_namespace: str = charter["hostNamespace"]
        self.server_ca = self.data_dir / "server-ca.crt"
        self.client_ca = Authority.at(self.data_dir, "client-ca")
        self.admin = self.certificate("admin", "system:masters")

        flags = [
            *self._flags("apiserver"),
            f"--etcd-servers={lab.etcd_url}",
            f"--etcd-prefix=/{lab.path(name).name}",
            "--feature-gates=WatchList=false",  # As the host's.
        ]
        self.apiserver = ApiServer(self._log("apiserver"), flags, self.server_ca, audit=False)
        unvetted = self.certificate("system:postern", "system:masters")
        self.direct = Api(Client(("127.0.0.1", self.apiserver.port), self.server_ca, unvetted))
        self.controllers = _controller_manager(
            self._log("controllers"), *self._flags("controller-manager"),
            f"--master={self.apiserver.url}",
        )

        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.api = Api(Client(("127.0.0.1", self.port), self.server_ca, self.admin))
        self.program = binary()
        self._command = words(
            *("tenant", "run", "--data-dir", self.data_dir),
            *("--apiserver", self.apiserver.url, "--listen", f"127.0.0.1:{self.port}"),
        )
        self.postern = Daemon(words(self.program, *self._command), self._log("postern"))
        lab.callback(self.apiserver.kill)
        lab.callback(self.controllers.kill)
        lab.callback(self.postern.stop)

    def init(self, *options: Argument, check: bool = True) -> Completed:
        """Runs `tenant init` again, to change these options."""
        return self.lab.init(self.name, "--data-dir", self.data_dir, *options, check=check)

    def run(self, *options: Argument, wait: bool = True) -> Self:
        """Starts `tenant run`, or starts it again with these options. It keeps its port."""
        self.postern.stop()
        self.postern.command = words(self.program, *self._command, *options)
        self.postern.start()
        return self.wait_until_ready() if wait else self

    def wait_until_ready(self) -> Self:
        def ready() -> bool:
            self.postern.assert_running()
            answer = self.api.request("GET", "/postern/readyz")
            assert answer.status == 200, answer
            return True

        wait_until(f"{self.postern.name} to be ready", ready)
        return self

    @property
    def account(self) -> Api:
        """At the host, as the service account that `tenant run` acts as."""
        return account_in(self.data_dir, self.lab.host)

    def certificate(self, user: str, *groups: str) -> Path:
        subject = "".join(f"/O={group}" for group in groups) + f"/CN={user}"
        return self.client_ca.issue(self.lab.path("client", ".pem"), subject)

    def kubectl(self, credential: Path | str | None = None) -> Kubectl:
        """Through the proxy, by default as an administrator."""
        path = self.lab.path("kubeconfig")
        write_kubeconfig(path, self.url, self.server_ca, credential or self.admin)
        return Kubectl(CurrentNamespace(), path, self.lab.directory / "kubectl-cache")

    def host_copies(self, plural: str) -> list[Any]:
        """In all of the host's namespaces. A kind that is not in the core has its whole path."""
        path = plural if plural.startswith("/") else f"/api/v1/{plural}"
        return self.lab.host.items(path, f"{_MARK}managed-by={self.name}")

    def host_copy(self, plural: str, namespace: str, name: str) -> Any:
        """Found by its marks, not by its name. None if there is none."""
        wanted = {f"{_MARK}object-namespace": namespace, f"{_MARK}object-name": name}.items()
        copies = self.host_copies(plural)
        marked = (it for it in copies if wanted <= it["metadata"].get("annotations", {}).items())
        return next(marked, None)

    def _flags(self, component: str) -> list[str]:
        return (self.data_dir / f"{component}.flags").read_text().splitlines()

    def _log(self, program: str) -> Path:
        return self.lab.directory / f"{self.name}-{program}.log"


class TenantLab(ApiLab):
    """`host` is the host's administrator.

    Its controllers give namespaces their default account and remove them, and do no more.
    """

    def __init__(self, name: str = "TenantLab", *flags: Argument, audit: bool = False) -> None:
        super().__init__(name)
        (self.apiserver,) = self.start_apiservers("--allow-privileged=true", *flags, audit=audit)
        self.host = Api(self.https(self.apiserver, self.admin))
        self.host_kubeconfig = self.kubeconfig(self.apiserver, self.admin)
        self.controllers = self._run(
            _controller_manager(
                self.directory / "controllers.log",
                f"--kubeconfig={self.host_kubeconfig}",
                f"--controllers={_HOST_CONTROLLERS}",
            )
        )
        self._pod_addresses = itertools.islice(ipaddress.ip_network(POD_CIDR).hosts(), 1, None)

    def init(self, name: str, *options: Argument, check: bool = True) -> Completed:
        host = ("--kubeconfig", self.host_kubeconfig, "--allow-no-fence")  # It has no kubelet.
        return postern("tenant", "init", name, *host, *options, check=check)

    def add_tenant(self, name: str, *options: Argument, controllers: bool = False) -> Tenant:
        return self.add_tenants({name: options}, controllers=controllers)[0]

    def add_tenants(
        self, options_by_name: Mapping[str, Sequence[Argument]], *, controllers: bool = False
    ) -> list[Tenant]:
        """Runs `tenant init` with each one's options, and starts all but `tenant run`.

        With no `controllers`, no namespace has the ConfigMap kube-root-ca.crt, or ever goes.
        """
        tenants = [Tenant(self, name, options) for name, options in options_by_name.items()]
        for tenant in tenants:
            tenant.apiserver.start()
        for tenant in tenants:
            tenant.apiserver.wait_until_ready(tenant.admin)
            if controllers:
                tenant.controllers.start()
        for tenant in tenants:
            tenant.direct.create_namespace("default")
        self._wait_for(self.host, self.controllers, "serviceaccounts/default")
        for tenant in tenants if controllers else ():
            self._wait_for(tenant.direct, tenant.controllers, "configmaps/kube-root-ca.crt")
        return tenants

    def bind_pod(self, host_pod: Manifest, node: str = "node1") -> None:
        """Plays the scheduler, and makes the Node if there is none."""
        made = self.host.request("POST", "/api/v1/nodes", {"metadata": {"name": node}})
        assert made.status in (201, 409), made
        binding = {"metadata": {"name": host_pod["metadata"]["name"]}, "target": {"name": node}}
        self.host.create(f"{_path_of(host_pod)}/binding", binding)

    def run_pod(self, host_pod: Manifest, node: str = "node1", **status: Any) -> Any:
        """Binds it if need be, and plays its kubelet: it is Running and Ready, but for `status`."""
        present = self.host.get(_path_of(host_pod))
        if not present["spec"].get("nodeName"):
            self.bind_pod(present, node)
        running = running_status(present, present["status"].get("podIP") or self.new_pod_address())
        return self.host.patch(f"{_path_of(host_pod)}/status", {"status": {**running, **status}})

    def new_pod_address(self) -> str:
        return str(next(self._pod_addresses))

    def finish_pod(self, host_pod: Manifest) -> None:
        """Plays the kubelet that has stopped a pod which is being deleted."""
        self.host.delete(_path_of(host_pod), gracePeriodSeconds=0)

    @staticmethod
    def _wait_for(api: Api, maker: Daemon, path: str) -> None:
        def made() -> Any:
            maker.assert_running()
            return api.find(f"/api/v1/namespaces/default/{path}")

        wait_until(f"{maker.name} to make {path}", made, timeout=120)


def _controller_manager(log_path: Path, *flags: str) -> Daemon:
    program = tools.kubernetes("kube-controller-manager")
    quick = ("--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=500")
    return Daemon([program, "--secure-port=0", *quick, *flags], log_path)


def _path_of(host_pod: Manifest) -> str:
    return "/api/v1/namespaces/{namespace}/pods/{name}".format(**host_pod["metadata"])


def running_status(host_pod: Manifest, address: str) -> Manifest:
    conditions = ("PodScheduled", "Initialized", "ContainersReady", "Ready")
    return {
        "phase": "Running",
        "startTime": _LONG_AGO,
        "podIP": address,
        "podIPs": [{"ip": address}],
        "conditions": [{"type": kind, "status": "True"} for kind in conditions],
        "containerStatuses": list(map(_running, host_pod["spec"]["containers"])),
    }


def _running(container: Manifest) -> Manifest:
    return {
        "name": container["name"],
        "image": container["image"],
        "imageID": "",
        "ready": True,
        "started": True,
        "restartCount": 0,
        "resources": container.get("resources", {}),
        "state": {"running": {"startedAt": _LONG_AGO}},
    }
