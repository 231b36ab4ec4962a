"""Finds the programs that the lab runs, and fetches Kubernetes' own if they are missing."""

import fcntl
import functools
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

from tests.harness.netns import namespaces_available

VERSION = "1.34.3"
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
    "containerd": "containerd",
    "etcd": "etcd-server",
    "ip": "iproute2",
    "nft": "nftables",
    "openssl": "openssl",
    "runc": "runc",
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


def kubernetes(program: str) -> Path:
    return _kubernetes_programs()[program]


def download_verified(url: str, destination: Path) -> None:
    """Installs the program at `url`, unless its digest differs from the one at `url`.sha256."""
    with urllib.request.urlopen(f"{url}.sha256", timeout=_STALL_TIMEOUT) as response:
        published = response.read().decode().strip().partition(" ")[0]
    partial = destination.with_name(f"{destination.name}.partial")
    try:
        with urllib.request.urlopen(url, timeout=_STALL_TIMEOUT) as response:
            program = response.read()
        if (actual := hashlib.sha256(program).hexdigest()) != published:
            raise ChecksumMismatch(f"{url} has SHA-256 {actual}, not the published {published}")
        partial.write_bytes(program)
        partial.chmod(0o755)
        partial.replace(destination)
    finally:
        partial.unlink(missing_ok=True)


@functools.cache
def _kubernetes_programs() -> dict[str, Path]:
    # All from one source, so that a stray kubectl on PATH never meets another release's servers.
    if programs := _find_all(search_path=None):
        return programs
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "postern"
    prefix = cache / f"kubernetes-{VERSION}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _find_all(prefix / "bin"):
            print(f"Installing Kubernetes {VERSION} in {prefix}", file=sys.stderr)
            install = _install_from_conda_forge if shutil.which("micromamba") else _install_release
            install(prefix)
    return {name: prefix / "bin" / name for name in _KUBERNETES_PROGRAMS}


def _find_all(search_path: Path | None) -> dict[str, Path] | None:
    programs = {}
    for name in _KUBERNETES_PROGRAMS:
        if not (path := shutil.which(name, path=search_path)):
            return None
        programs[name] = Path(path).resolve()
    return programs


def _install_from_conda_forge(prefix: Path) -> None:
    shutil.rmtree(prefix, ignore_errors=True)  # micromamba refuses a half-made environment.
    packages = [f"kubernetes-{part}={VERSION}" for part in ("server", "node", "client")]
    subprocess.run(
        ["micromamba", "create", "-y", "-q", "-p", str(prefix), "-c", "conda-forge", *packages],
        check=True,
    )


def _install_release(prefix: Path) -> None:
    release = f"https://dl.k8s.io/release/v{VERSION}/bin/linux/{architecture()}"
    (prefix / "bin").mkdir(parents=True, exist_ok=True)
    for name in _KUBERNETES_PROGRAMS:
        if not (prefix / "bin" / name).exists():
            download_verified(f"{release}/{name}", prefix / "bin" / name)
