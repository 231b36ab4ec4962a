"""Finds the programs that the lab runs, and fetches those that Debian does not have.

    python3 -m tests.lab.tools    fetches them all now, and not as a test first needs each
"""

import fcntl
import functools
import hashlib
import io
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import urllib.request
from collections.abc import Callable, Sequence
from pathlib import Path

from tests.harness.netns import namespaces_available
from tests.harness.process import LAB_SETTINGS, run

OLDEST_VERSION = "1.30.3"
VERSION = os.environ.get("TEST_KUBERNETES") or "1.34.3"
# The lab's programs are not on PATH, where `apiserver-flags` and `tenant init` would look.
LAB_SETTINGS["POSTERN_KUBERNETES_VERSION"] = VERSION
COREDNS_VERSION = "1.8.4"
HELM_VERSION = "4.2.0"
PROMETHEUS_VERSION = "2.34.0"
CNI_PLUGINS = Path("/usr/lib/cni")

_KUBERNETES_PROGRAMS = (
    "kube-apiserver",
    "kube-controller-manager",
    "kube-proxy",
    "kube-scheduler",
    "kubeadm",
    "kubectl",
    "kubelet",
)
_DEBIAN_PACKAGES = {
    "busybox": "busybox-static",
    "conntrack": "conntrack",
    "containerd": "containerd",
    "docker-registry": "docker-registry",
    "etcd": "etcd-server",
    "haproxy": "haproxy",
    "ip": "iproute2",
    "nft": "nftables",
    "openssl": "openssl",
    "runc": "runc",
    "systemd-analyze": "systemd",
    str(CNI_PLUGINS / "bridge"): "containernetworking-plugins",
}
_STALL_TIMEOUT = 60


class ChecksumMismatch(Exception):
    pass


def obstacle() -> str | None:
    """Why the lab cannot run on this machine, if it cannot."""
    if os.geteuid() != 0 or not namespaces_available():
        return "the Kubernetes lab needs root, to make namespaces"
    missing = [package for name, package in _DEBIAN_PACKAGES.items() if not shutil.which(name)]
    return f"the Kubernetes lab needs the packages {' '.join(missing)}" if missing else None


def architecture() -> str:
    """This machine's architecture, as Go and container images spell it."""
    machine = platform.machine()
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(machine, machine)


def debian(program: str) -> Path:
    """One of those that `obstacle` looks for."""
    return Path(shutil.which(program) or program)


def kubernetes(program: str) -> Path:
    return _kubernetes_programs(VERSION)[program]


def kubernetes_since(minor: int) -> bool:
    """Whether the lab's Kubernetes is 1.`minor` or later."""
    return int(VERSION.split(".")[1]) >= minor


@functools.cache
def coredns() -> Path:
    name, packages = f"coredns-{COREDNS_VERSION}", [f"coredns={COREDNS_VERSION}"]
    return _cached(name, ["coredns"], packages, _install_coredns_release)["coredns"]


@functools.cache
def helm() -> Path:
    # The pinned version comes first, if conda-forge can supply it.
    if not shutil.which("micromamba") and (on_path := shutil.which("helm")):
        return Path(on_path)
    packages = [f"kubernetes-helm={HELM_VERSION}"]
    return _cached(f"helm-{HELM_VERSION}", ["helm"], packages, _install_helm_release)["helm"]


@functools.cache
def prometheus() -> Path:
    # Never from PATH: Debian builds it without Kubernetes service discovery.
    name, packages = f"prometheus-{PROMETHEUS_VERSION}", [f"prometheus={PROMETHEUS_VERSION}"]
    return _cached(name, ["prometheus"], packages, _install_prometheus_release)["prometheus"]


def download_verified(url: str, destination: Path) -> None:
    """Installs the program at `url`, unless its digest differs from the one at `url`.sha256."""
    _install(_fetch_verified(url, f"{url}.sha256"), destination)


def unpack_verified(url: str, checksums: str, destination: Path) -> None:
    """The same for a program in a tar archive, whose digest is listed at the URL `checksums`."""
    with tarfile.open(fileobj=io.BytesIO(_fetch_verified(url, checksums))) as archive:
        (member,) = (each for each in archive if Path(each.name).name == destination.name)
        program = archive.extractfile(member)
        assert program is not None, f"{member.name} is not a file"
        _install(program.read(), destination)


def _fetch_verified(url: str, checksums: str) -> bytes:
    with urllib.request.urlopen(checksums, timeout=_STALL_TIMEOUT) as response:
        published = response.read().decode().split()
    with urllib.request.urlopen(url, timeout=_STALL_TIMEOUT) as response:
        content: bytes = response.read()
    if (actual := hashlib.sha256(content).hexdigest()) not in published:
        raise ChecksumMismatch(f"{url} has SHA-256 {actual}, which {checksums} does not list")
    return content


def _install(program: bytes, destination: Path) -> None:
    partial = destination.with_name(f"{destination.name}.partial")
    try:
        partial.write_bytes(program)
        partial.chmod(0o755)
        partial.replace(destination)
    finally:
        partial.unlink(missing_ok=True)


@functools.cache
def _kubernetes_programs(version: str) -> dict[str, Path]:
    if not re.fullmatch(r"1\.\d+\.\d+", version):
        raise ValueError(f"TEST_KUBERNETES must be a full version, such as 1.32.3, not {version!r}")
    # All from one source, so that a stray kubectl on PATH never meets another release's servers.
    if on_path := _find_all(_KUBERNETES_PROGRAMS, search_path=None):
        if run(on_path["kube-apiserver"], "--version").stdout.split()[-1] == f"v{version}":
            return on_path
    packages = [f"kubernetes-{part}={version}" for part in ("server", "node", "client")]
    install = functools.partial(_install_kubernetes_release, version)
    return _cached(f"kubernetes-{version}", _KUBERNETES_PROGRAMS, packages, install)


def _cached(
    name: str,
    programs: Sequence[str],
    conda_packages: Sequence[str],
    install_release: Callable[[Path], None],
) -> dict[str, Path]:
    """Installs the programs once: from conda-forge if micromamba is here, else as released."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "postern"
    prefix = cache / name
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _find_all(programs, prefix / "bin"):
            print(f"Installing {name} in {cache}", file=sys.stderr)
            if shutil.which("micromamba"):
                _install_from_conda_forge(prefix, conda_packages)
            else:
                (prefix / "bin").mkdir(parents=True, exist_ok=True)
                install_release(prefix / "bin")
    return {program: prefix / "bin" / program for program in programs}


def _find_all(names: Sequence[str], search_path: Path | None) -> dict[str, Path] | None:
    programs = {}
    for name in names:
        if not (path := shutil.which(name, path=search_path)):
            return None
        programs[name] = Path(path).resolve()
    return programs


def _install_from_conda_forge(prefix: Path, packages: Sequence[str]) -> None:
    shutil.rmtree(prefix, ignore_errors=True)  # micromamba refuses a half-made environment.
    subprocess.run(
        ["micromamba", "create", "-y", "-q", "-p", str(prefix), "-c", "conda-forge", *packages],
        check=True,
    )


def _install_kubernetes_release(version: str, directory: Path) -> None:
    release = f"https://dl.k8s.io/release/v{version}/bin/linux/{architecture()}"
    for name in _KUBERNETES_PROGRAMS:
        if not (directory / name).exists():
            download_verified(f"{release}/{name}", directory / name)


def _install_coredns_release(directory: Path) -> None:
    release = f"https://github.com/coredns/coredns/releases/download/v{COREDNS_VERSION}"
    archive = f"{release}/coredns_{COREDNS_VERSION}_linux_{architecture()}.tgz"
    unpack_verified(archive, f"{archive}.sha256", directory / "coredns")


def _install_helm_release(directory: Path) -> None:
    archive = f"https://get.helm.sh/helm-v{HELM_VERSION}-linux-{architecture()}.tar.gz"
    unpack_verified(archive, f"{archive}.sha256", directory / "helm")


def _install_prometheus_release(directory: Path) -> None:
    release = f"https://github.com/prometheus/prometheus/releases/download/v{PROMETHEUS_VERSION}"
    archive = f"{release}/prometheus-{PROMETHEUS_VERSION}.linux-{architecture()}.tar.gz"
    unpack_verified(archive, f"{release}/sha256sums.txt", directory / "prometheus")


def main() -> None:
    _kubernetes_programs(VERSION)
    if not obstacle():
        _kubernetes_programs(OLDEST_VERSION)
        for fetch in coredns, helm, prometheus:
            fetch()


if __name__ == "__main__":
    main()
