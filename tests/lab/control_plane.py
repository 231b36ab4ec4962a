"""A stock control plane: etcd, kube-apiserver, kube-controller-manager and kube-scheduler."""

from collections.abc import Sequence
from pathlib import Path

from tests.harness.postern import postern
from tests.harness.wait import wait_until
from tests.lab import tools
from tests.lab.kubectl import Kubectl
from tests.lab.machine import Machine
from tests.lab.network import APISERVER_PORT, CONTROL_ADDRESS, POD_CIDR, SERVICE_CIDR

NODE_RESTRICTION = "--enable-admission-plugins=NodeRestriction"
_SINGLE_AND_SILENT = ("--leader-elect=false", "--secure-port=0")


def stock_apiserver_flags(etcd_url: str, service_account_key: Path) -> list[str]:
    """What an API server is given by hand, where its flags are not all Postern's."""
    return [
        f"--etcd-servers={etcd_url}",
        f"--service-cluster-ip-range={SERVICE_CIDR}",
        "--authorization-mode=Node,RBAC",
        NODE_RESTRICTION,
        "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
        f"--service-account-key-file={service_account_key}",
        f"--service-account-signing-key-file={service_account_key}",
    ]


class ControlPlane:
    """`kubectl` is an administrator's, and talks straight to the API server."""

    def __init__(
        self,
        machine: Machine,
        kubectl: Kubectl,
        service_account_key: Path,
        etcd_url: str = "http://127.0.0.1:2379",
    ) -> None:
        self._machine = machine
        self._kubectl = kubectl
        self._service_account_key = service_account_key
        self._etcd_url = etcd_url
        # /var/lib is in memory, where etcd never waits for a disk.
        machine.start(
            "etcd",
            "--data-dir=/var/lib/etcd",
            f"--listen-client-urls={etcd_url}",
            f"--advertise-client-urls={etcd_url}",
        )

    def start_apiserver(self, flags: Sequence[str]) -> None:
        """As `run_apiserver`, with the flags that any cluster needs before these."""
        self.run_apiserver(*self.stock_flags(), f"--secure-port={APISERVER_PORT}", *flags)

    def stock_flags(self) -> list[str]:
        stock = stock_apiserver_flags(self._etcd_url, self._service_account_key)
        return [f"--advertise-address={CONTROL_ADDRESS}", *stock]

    def run_apiserver(self, *flags: str) -> None:
        """Starts the API server, or restarts it with other flags, and waits until it is ready."""
        printed = postern("apiserver-flags", "--environment").stdout
        variables = dict(line.split("=") for line in printed.splitlines())
        self._machine.start(tools.kubernetes("kube-apiserver"), *flags, **variables)
        self._wait_for("the API server", "/readyz")

    def start_controllers(
        self, controller: Path, scheduler: Path, root_ca: Path, flags: Sequence[str] = ()
    ) -> None:
        """As `run_controllers`, from their kubeconfigs, pods' CA, and flags for both."""
        flags = (*_SINGLE_AND_SILENT, *flags)
        controller_flags = (
            f"--kubeconfig={controller}",
            "--use-service-account-credentials",
            f"--service-account-private-key-file={self._service_account_key}",
            f"--root-ca-file={root_ca}",
            "--allocate-node-cidrs",
            f"--cluster-cidr={POD_CIDR}",
        )
        self.run_controllers((*controller_flags, *flags), (f"--kubeconfig={scheduler}", *flags))

    def run_controllers(self, controller: Sequence[str], scheduler: Sequence[str]) -> None:
        """Starts each with its flags, and waits until pods can run."""
        self._machine.start(tools.kubernetes("kube-controller-manager"), *controller)
        self._machine.start(tools.kubernetes("kube-scheduler"), *scheduler)
        self._wait_for("the controllers", "/api/v1/namespaces/default/serviceaccounts/default")

    def _wait_for(self, what: str, path: str) -> None:
        def answer() -> str:
            self._machine.assert_healthy()
            return self._kubectl.raw(path)

        wait_until(what, answer, timeout=120)
