"""A machine as the guide to a new cluster finds it: systemd, its journal, and programs on PATH."""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path

from tests.harness.netns import Namespace
from tests.harness.postern import REPOSITORY, binary
from tests.harness.process import Completed, run
from tests.harness.wait import wait_until
from tests.lab import tools
from tests.lab.cluster import KEPT_LOGS
from tests.lab.image import IMAGE, write_image
from tests.lab.network import CONTROL_ADDRESS
from tests.lab.node import GUEST_KUBELET, GUEST_PROXY
from tests.lab.systemd_host import SystemdHost, add_unit

_DISK = "/run/disk"  # The machine's own folder, which its /tmp no longer shows.
_PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_FINISH_BOOT = f"""
hostname "$0"
mount --make-rshared /
. "$3"; cover_kubelets_settings
mount --mkdir --bind "$1" {_DISK}
touch /run/postern; mount --bind "$2" /run/postern
for folder in /tmp /var/tmp /usr/local/bin; do mount -t tmpfs -o mode=755 tmpfs $folder; done
touch /usr/local/bin/postern; mount --bind /run/postern /usr/local/bin/postern
mkdir -p /dev/pts /dev/shm /dev/net; ln -sf pts/ptmx /dev/ptmx; mknod /dev/net/tun c 10 200
ln -s null /dev/kmsg
mount --bind /proc/sys/net /proc/sys/net; mount -o remount,bind,rw /proc/sys/net
rm -rf /etc/hosts /etc/resolv.conf /etc/cni /etc/containerd /etc/kubernetes
echo 127.0.0.1 localhost >/etc/hosts
echo nameserver {CONTROL_ADDRESS} >/etc/resolv.conf
"""

_CONTAINERD_CONFIG = f"""
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{IMAGE}"
  restrict_oom_score_adj = true
  disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "{tools.CNI_PLUGINS}"
"""


class FreshMachine:
    """It has the program `postern`, and nothing else until that is installed."""

    def __init__(self, name: str, network: Namespace, directory: Path, cleanup: ExitStack) -> None:
        self.name = name
        self._disk, image = directory / name / "disk", directory / name / "image"
        self._disk.mkdir(parents=True)
        for target in "sysinit.target", "basic.target":
            add_unit(image, target)
        shutil.copy("/lib/systemd/system/systemd-journald.socket", image / "etc/systemd/system")
        journal = "Type=notify\nExecStart=/lib/systemd/systemd-journald\nStandardOutput=null"
        add_unit(image, "systemd-journald.service", journal, enabled=True)
        host = SystemdHost(network, image, cleanup, runs_containers=True)
        self.prefix = (*host.prefix, "env", f"PATH={_PATH}", "HOME=/run")
        covers = Path(__file__).with_name("cover.sh")
        host.run("bash", "-ec", _FINISH_BOOT, name, self._disk, binary(), covers)
        cleanup.callback(self._keep_journal)

    def run(self, script: str, *, stdin: str = "", check: bool = True) -> Completed:
        shell = ("bash", "-e", "-o", "pipefail", "-c", script)
        return run(*self.prefix, *shell, stdin=stdin, check=check, timeout=330)

    def output(self, script: str) -> str:
        return self.run(script).stdout

    def write(self, path: str, text: str) -> None:
        self.run(f"mkdir -p {Path(path).parent}; cat >{path}", stdin=text)

    def install_package(self) -> None:
        """The package's units and options. This machine reads no other folder of units."""
        for unit in (REPOSITORY / "packaging/systemd").iterdir():
            self.write(f"/etc/systemd/system/{unit.name}", unit.read_text())
        for example in (REPOSITORY / "packaging/examples").glob("*.yaml"):
            self.write(f"/etc/postern/{example.name}", example.read_text())

    def install_control_plane(self) -> None:
        self.install_package()
        self._install("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")
        self.run("cp /lib/systemd/system/etcd.service /etc/systemd/system")
        self.run("install -d -o etcd /var/lib/etcd; systemctl daemon-reload")

    def install_node(self) -> None:
        """With what the kubelet and kube-proxy need as guests, where the manual says to put it."""
        self._install("kubelet", "kube-proxy")
        kind = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
        self.write("/etc/postern/kubelet.conf.d/lab.conf", json.dumps(kind | GUEST_KUBELET))
        self.write("/etc/default/kube-proxy", f"KUBE_PROXY_EXTRA_ARGS={' '.join(GUEST_PROXY)}\n")
        self.write("/etc/containerd/config.toml", _CONTAINERD_CONFIG)
        unit = f"[Service]\nType=notify\nExecStart={tools.debian('containerd')}\nDelegate=yes\n"
        self.write("/etc/systemd/system/containerd.service", unit)
        for name in "containerd", "kubelet":
            self.run(f"mkdir {_DISK}/{name}; mount --mkdir --bind {_DISK}/{name} /var/lib/{name}")
        self.run("systemctl start containerd")
        archive = self._disk / "busybox.tar"
        write_image(archive)
        wait_until("containerd to answer", lambda: self.run("ctr version"))
        self.import_image(archive)

    def import_image(self, archive: Path) -> None:
        (self._disk / "image.tar").hardlink_to(archive)
        self.run(f"ctr --timeout=1m -n k8s.io images import {_DISK}/image.tar")
        (self._disk / "image.tar").unlink()

    def _install(self, *programs: str) -> None:
        for program in programs:
            # Not a link, since the units cannot see a home folder.
            source, place = tools.kubernetes(program), f"/usr/local/bin/{program}"
            self.run(f"touch {place}; mount --bind {source} {place}")

    def _keep_journal(self) -> None:
        KEPT_LOGS.mkdir(parents=True, exist_ok=True)
        (KEPT_LOGS / f"{self.name}.log").write_text(self.run("journalctl", check=False).stdout)
