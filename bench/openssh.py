"""Tunnels through an sshd of their own, with OpenSSH's client or with Postern's."""

import getpass
import os
import shutil
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bench.links import Host
from bench.tunnel import NODE_NAME, Site, Tunnel, wait_for_socket
from tests.harness.ports import free_port
from tests.harness.postern import Server
from tests.harness.process import Daemon, run, with_descendants

_SSHD_CONFIG = """\
ListenAddress {host}:{port}
HostKey {folder}/host-key
AuthorizedKeysFile {folder}/user-key.pub
AuthenticationMethods publickey
# Only one, so that every client uses the same.
Ciphers aes128-gcm@openssh.com
PidFile none
PermitUserRC no
# The keys lie under the temporary folder, which anyone may write to.
StrictModes no
"""

_SSH_CONFIG = """\
HostName {host}
Port {port}
User {user}
IdentityFile {folder}/user-key
IdentitiesOnly yes
UserKnownHostsFile {folder}/known-hosts
BatchMode yes
# The default exchange is slow, and happens once, before anything is measured.
KexAlgorithms curve25519-sha256
ExitOnForwardFailure yes
"""

_TERMINAL_SESSION = ["-tt", "peer", "echo ready; exec cat"]


@dataclass(frozen=True)
class Bastion:
    """An administrator's ways to the target, by an sshd to which the node holds `ssh -R`."""

    folder: Path
    nodes_port: int
    forwarded_port: int  # By `ssh -L`.

    def connect(self, is_shared: bool) -> list[str]:
        """`ssh -W`, on the connection that is open already or on a new one."""
        master = f"{self.folder}/master.sock" if is_shared else "none"
        route = "-W", f"127.0.0.1:{self.nodes_port}"
        return ["ssh", "-F", f"{self.folder}/ssh_config", "-S", master, *route, "peer"]


@contextmanager
def start_bastion(site: Site) -> Iterator[Bastion]:
    """Both lasting connections have a terminal session, which turns Nagle's algorithm off."""
    bastion = Bastion(site.folder, free_port(), free_port())

    def ssh(name: str, *options: str) -> Daemon:
        command = ["ssh", "-F", f"{site.folder}/ssh_config", *options, *_TERMINAL_SESSION]
        return Daemon(command, site.folder / f"ssh-{name}.log")

    remote = f"127.0.0.1:{bastion.nodes_port}:127.0.0.1:{site.target_port}"
    local = f"127.0.0.1:{bastion.forwarded_port}:127.0.0.1:{bastion.nodes_port}"
    with (
        _sshd(site, site.link.server, free_port()),
        ssh("node", "-R", remote) as node,
        ssh("master", "-L", local, "-M", "-S", f"{site.folder}/master.sock") as master,
    ):
        for client in node, master:
            client.wait_for_log("^ready")
        yield bastion


@contextmanager
def start(site: Site, terminal: bool = False) -> Iterator[Tunnel]:
    """The node runs `ssh -R` to the server's host.

    With a `terminal` session beside the tunnel, both ends turn Nagle's algorithm off.
    """
    session = _TERMINAL_SESSION if terminal else ["-N", "peer"]
    with (
        _sshd(site, site.link.server, free_port()) as sshd,
        _ssh(site, site.link.node, "-R", session) as ssh,
    ):
        if terminal:
            ssh.wait_for_log("^ready")
        yield Tunnel(site.folder / "front.sock", server_pids=(sshd.pid,), agent_pids=(ssh.pid,))


@contextmanager
def start_local_forward(site: Site) -> Iterator[Tunnel]:
    """The server's host runs `ssh -L` to the node."""
    with (
        _sshd(site, site.link.node, free_port()) as sshd,
        _ssh(site, site.link.server, "-L", ["-N", "peer"]) as ssh,
    ):
        yield Tunnel(site.folder / "front.sock", server_pids=(ssh.pid,), agent_pids=(sshd.pid,))


@contextmanager
def start_postern(site: Site) -> Iterator[Tunnel]:
    """Postern's SSH dialer, in the place of that `ssh -L`."""
    near, far, port = site.link.server, site.link.node, free_port()
    server = Server(
        site.folder / "server",
        *("--ssh-node", f"{NODE_NAME}={far.address}:{port}"),
        *("--ssh-user", getpass.getuser()),
        *("--ssh-keyfile", site.folder / "user-key"),
        *("--ssh-known-hosts", site.folder / "known-hosts"),
        *("--ssh-allow", site.target_port),
        *site.server_flags,
        prefix=near.prefix,
    )
    with _sshd(site, far, port) as sshd, server:
        authority = f"{NODE_NAME}:{site.target_port}"
        yield Tunnel(server.egress_socket, authority, (server.pid,), (sshd.pid,))


@contextmanager
def _sshd(site: Site, host: Host, port: int) -> Iterator[Daemon]:
    """Also writes the keys and the configuration that its clients need."""
    _configure(site.folder, host.address, port)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # Its own service would have made this.

    program = shutil.which("sshd") or "/usr/sbin/sshd"
    command = [program, "-D", "-e", "-f", f"{site.folder}/sshd_config"]
    with Daemon(command, site.folder / "sshd.log", prefix=host.prefix) as sshd:
        sshd.wait_for_log("Server listening")
        try:
            yield sshd
        finally:
            _end_sessions(sshd)


@contextmanager
def _ssh(site: Site, host: Host, forward: str, session: Sequence[str]) -> Iterator[Daemon]:
    front = site.folder / "front.sock"
    route = f"{front}:127.0.0.1:{site.target_port}"
    command = ["ssh", "-F", f"{site.folder}/ssh_config", forward, route, *session]
    with Daemon(command, site.folder / "ssh.log", prefix=host.prefix) as ssh:
        wait_for_socket(front, ssh)
        yield ssh


def _end_sessions(sshd: Daemon) -> None:
    # They outlive sshd, and wait for ever if the link goes before the client's goodbye arrives.
    _, *sessions = with_descendants([sshd.pid])
    for pid in sessions:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def _configure(folder: Path, host: str, port: int) -> None:
    for key in "host-key", "user-key":
        run("ssh-keygen", "-t", "ed25519", "-N", "", "-f", folder / key)
    (folder / "known-hosts").write_text(f"[{host}]:{port} {(folder / 'host-key.pub').read_text()}")
    settings = {"folder": folder, "host": host, "port": port, "user": getpass.getuser()}
    (folder / "sshd_config").write_text(_SSHD_CONFIG.format_map(settings))
    (folder / "ssh_config").write_text(_SSH_CONFIG.format_map(settings))
