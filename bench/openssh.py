"""OpenSSH: the node runs `ssh -R` to an sshd of its own on the server's host."""

import getpass
import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bench.tunnel import Site, Tunnel, free_port, wait_for_socket
from bench.usage import with_descendants
from tests.harness.process import Daemon, run

_SSHD_CONFIG = """\
ListenAddress {host}:{port}
HostKey {folder}/host-key
AuthorizedKeysFile {folder}/user-key.pub
AuthenticationMethods publickey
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
HostKeyAlias server
UserKnownHostsFile {folder}/known-hosts
BatchMode yes
Ciphers aes128-gcm@openssh.com
# The default exchange is slow, and happens once, before anything is measured.
KexAlgorithms curve25519-sha256
RemoteForward {folder}/front.sock 127.0.0.1:{target_port}
ExitOnForwardFailure yes
"""


@contextmanager
def start(site: Site, terminal: bool = False) -> Iterator[Tunnel]:
    """With a `terminal` session beside the tunnel, both ends turn Nagle's algorithm off."""
    folder, link = site.folder, site.link
    _configure(site)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # Its own service would have made this.

    sshd_path = shutil.which("sshd") or "/usr/sbin/sshd"
    listen = [sshd_path, "-D", "-e", "-f", f"{folder}/sshd_config"]
    with Daemon(listen, folder / "sshd.log", prefix=link.server.prefix) as sshd:
        sshd.wait_for_log("Server listening")
        session = ["-tt", "server", "echo ready; exec cat"] if terminal else ["-N", "server"]
        connect = ["ssh", "-F", f"{folder}/ssh_config", *session]
        with Daemon(connect, folder / "ssh.log", prefix=link.node.prefix) as ssh:
            wait_for_socket(folder / "front.sock", ssh)
            if terminal:
                ssh.wait_for_log("^ready")
            try:
                yield Tunnel(folder / "front.sock", server_pids=(sshd.pid,), agent_pids=(ssh.pid,))
            finally:
                _end_sessions(sshd)


def _end_sessions(sshd: Daemon) -> None:
    # They outlive sshd, and wait for ever if the link goes before the client's goodbye arrives.
    _, *sessions = with_descendants([sshd.pid])
    for pid in sessions:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def _configure(site: Site) -> None:
    folder = site.folder
    for key in "host-key", "user-key":
        run("ssh-keygen", "-t", "ed25519", "-N", "", "-f", folder / key)
    (folder / "known-hosts").write_text("server " + (folder / "host-key.pub").read_text())
    settings = {
        "folder": folder,
        "host": site.link.server.address,
        "port": free_port(),
        "user": getpass.getuser(),
        "target_port": site.target_port,
    }
    (folder / "sshd_config").write_text(_SSHD_CONFIG.format_map(settings))
    (folder / "ssh_config").write_text(_SSH_CONFIG.format_map(settings))
