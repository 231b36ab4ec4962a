"""A stock node: containerd, the kubelet and kube-proxy."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tests.harness.wait import wait_until
from tests.lab import tools
from tests.lab.image import IMAGE, write_image
from tests.lab.kubectl import Kubectl, Manifest
from tests.lab.machine import Machine
from tests.lab.network import DNS_ADDRESS, POD_CIDR, Host

_CONTAINERD_CONFIG = """
version = 2
root = "{directory}/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{image}"
  restrict_oom_score_adj = true
  disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "{plugins}"
  conf_dir = "{networks}"
  conf_template = "{template}"
[plugins."io.containerd.grpc.v1.cri".registry]
  config_path = "{directory}/registries"
"""

# containerd fills in the subnet once the Node has been given one.
_CNI_TEMPLATE = {
    "cniVersion": "1.0.0",
    "name": "lab",
    "plugins": [
        {
            "type": "bridge",
            "bridge": "cni0",
            "isDefaultGateway": True,
            "ipam": {"type": "host-local", "subnet": "{{.PodCIDR}}"},
        }
    ],
}

_MASQUERADE_PODS = f"""
table ip pods {{
  chain postrouting {{
    type nat hook postrouting priority srcnat
    ip saddr {POD_CIDR} oifname "eth0" masquerade
  }}
}}
"""

GUEST_KUBELET: Manifest = {
    "nodeStatusUpdateFrequency": "2s",
    # The rest lets it run as a guest, on a machine whose resources are not its to manage.
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "evictionHard": {"nodefs.available": "1Mi", "imagefs.available": "1Mi"},
    "failSwapOn": False,
    # With no cgroupsPerQOS, its code for resizing can panic as a pod with limits is deleted.
    "featureGates": {"KubeletInUserNamespace": True, "InPlacePodVerticalScaling": False},
    "imageGCHighThresholdPercent": 100,
    "oomScoreAdj": 0,
}
GUEST_PROXY = (
    # Zero leaves the real machine's settings alone.
    "--conntrack-max-per-core=0",
    "--conntrack-tcp-timeout-established=0",
    "--conntrack-tcp-timeout-close-wait=0",
    "--oom-score-adj=0",
)


@dataclass(frozen=True)
class NodeCredentials:
    kubelet_kubeconfig: Path
    proxy_kubeconfig: Path
    client_ca: Path
    serving_pair: tuple[Path, Path] | None = None  # Without one, the kubelet signs its own.


class Node:
    def __init__(self, name: str, host: Host, directory: Path, cleanup: ExitStack) -> None:
        self.name = name
        self.host = host
        self.directory = directory
        # If set before the start, the agent gives pods their network, and the cluster has DNS.
        self.agents_cni_folder: Path | None = None
        self.kubelet_settings: Manifest = {}  # Likewise. None leaves one at its default.
        self._cleanup = cleanup
        cleanup.callback(self._remove_cgroups)
        self.machine = Machine(name, host.namespace, directory, cleanup)

    def start(self, credentials: NodeCredentials) -> None:
        self._credentials = credentials
        settings = _kubelet_config(credentials) | self.kubelet_settings
        config = {key: value for key, value in settings.items() if value is not None}
        if self.agents_cni_folder:
            config |= {"clusterDNS": [DNS_ADDRESS], "clusterDomain": "cluster.local"}
        else:
            self.host.namespace.run("nft", "-f", "-", stdin=_MASQUERADE_PODS)
        self._start_containerd()
        self._kubelet_flags = (
            f"--config={self.machine.write('kubelet.json', config)}",
            f"--kubeconfig={credentials.kubelet_kubeconfig}",
            f"--root-dir={self.directory}/kubelet",
            f"--node-ip={self.host.address}",
        )
        self._proxy_kubeconfig = credentials.proxy_kubeconfig
        self.start_kubelet()
        self.start_proxy()

    def cut_power(self) -> None:
        """Ends all but the agent, which runs beside the machine, and clears what a reboot does."""
        self.machine.power_off()
        self._remove_cgroups()
        network = self.host.namespace
        network.run("nft", "flush ruleset")
        network.run("conntrack", "--flush")
        network.run("tee", "/proc/sys/net/ipv4/ip_forward", stdin="0")
        network.run("ip", "link", "delete", "postern0", check=False)
        network.ip("route flush type unreachable")

    def boot_again(self) -> None:
        self.machine = Machine(self.name, self.host.namespace, self.directory, self._cleanup)
        self.start(self._credentials)

    def start_proxy(self) -> None:
        """In place of the one that runs, if any."""
        self.machine.start(
            tools.kubernetes("kube-proxy"),
            f"--kubeconfig={self._proxy_kubeconfig}",
            f"--cluster-cidr={POD_CIDR}",
            "--proxy-mode=nftables",
            *([] if tools.kubernetes_since(31) else ["--feature-gates=NFTablesProxyMode=true"]),
            *GUEST_PROXY,
        )

    def start_kubelet(self, *flags: str) -> None:
        """In place of the one that runs, if any."""
        self.machine.start(tools.kubernetes("kubelet"), *self._kubelet_flags, *flags)

    def import_image(self, archive: Path) -> None:
        self.machine.run("ctr", "--timeout=1m", "--namespace=k8s.io", "images", "import", archive)

    def use_plain_http_for(self, registry: str) -> None:
        folder = self.directory / "registries" / registry
        folder.mkdir(parents=True)
        (folder / "hosts.toml").write_text(f'[host."http://{registry}"]\n')

    def wait_until_ready(self, kubectl: Kubectl) -> None:
        def ready() -> bool:
            self.machine.assert_healthy()
            return kubectl.becomes_ready(f"node/{self.name}")

        wait_until(f"node {self.name} to be Ready", ready, timeout=120)

    def _start_containerd(self) -> None:
        template = self.machine.write("cni.template", _CNI_TEMPLATE)
        config = _CONTAINERD_CONFIG.format(
            directory=self.directory,
            image=IMAGE,
            plugins=tools.CNI_PLUGINS,
            networks=self.agents_cni_folder or "/run/cni",
            template="" if self.agents_cni_folder else template,
        )
        config_file = self.machine.write("containerd.toml", config)
        self.machine.start("containerd", f"--config={config_file}")
        image = self.directory / "image.tar"
        write_image(image)

        def answers() -> bool:
            self.machine.assert_healthy()
            self.machine.run("ctr", "version")
            return True

        wait_until(f"containerd on {self.name} to answer", answers)
        self.import_image(image)

    def _remove_cgroups(self) -> None:
        """Containers' cgroups outlive the machine. Their parent stays: other labs share it."""
        records = self.directory / "containerd/io.containerd.grpc.v1.cri"
        ours = {record.name for record in records.glob("*/*")}

        def removed() -> bool:
            for cgroup in list(Path("/sys/fs/cgroup").glob("**/k8s.io/*")):
                if cgroup.name in ours:
                    cgroup.rmdir()  # Fails until its last process has ended.
            return True

        wait_until(f"the containers of {self.name} to end", removed)


def _kubelet_config(credentials: NodeCredentials) -> Manifest:
    config: Manifest = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": str(credentials.client_ca)}},
        "resolvConf": "",
        **GUEST_KUBELET,
    }
    if credentials.serving_pair:
        config["tlsCertFile"], config["tlsPrivateKeyFile"] = map(str, credentials.serving_pair)
    return config
