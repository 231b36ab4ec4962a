"""A real OpenSSH sshd, for the user who runs the tests, with all its files in one folder."""

import getpass
import os
import re
import shutil
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from tests.harness.ports import free_port
from tests.harness.process import Argument, Daemon, run, with_descendants
from tests.harness.wait import DEFAULT_TIMEOUT

USER = getpass.getuser()

# What docs/guides/remote-sites.md tells a node to put before the key.
_FORWARDING_ONLY = 'restrict,port-forwarding,command="/bin/false"'

_CONFIG = """\
ListenAddress {sshd.host}:{sshd.port}
HostKey {sshd.host_key}
AuthorizedKeysFile {sshd.authorized_keys}
AuthenticationMethods publickey
PidFile none
# One sshd may stand for many nodes.
MaxStartups 100
PermitUserRC no
# The keys lie under the temporary folder, which anyone may write to.
StrictModes no
# The first level that names the target of each channel.
LogLevel DEBUG1
"""


def new_ssh_key(path: Path, *options: Argument) -> Path:
    """Writes `path` and `path`.pub. `options` are ssh-keygen's, and beat its Ed25519."""
    for old in path, Path(f"{path}.pub"):
        old.unlink(missing_ok=True)
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", *options, "-f", path)
    return path


def public_key(private: Path) -> str:
    """`TYPE BASE64`, as OpenSSH derives it."""
    return " ".join(run("ssh-keygen", "-y", "-f", private).stdout.split()[:2])


def fingerprint(key: Path) -> str:
    return run("ssh-keygen", "-l", "-f", key).stdout.split()[1]


class Sshd(Daemon):
    """`start` returns once it listens. Signals and stops reach its sessions too."""

    def __init__(
        self,
        folder: Path,
        host: str = "127.0.0.1",
        port: int = 0,
        *,
        prefix: Sequence[Argument] = (),
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.host, self.port = host, port or free_port()
        self.address = f"{self.host}:{self.port}"
        self.host_key = new_ssh_key(folder / "host-key")
        self.authorized_keys = folder / "authorized_keys"
        config = folder / "sshd_config"
        config.write_text(_CONFIG.format(sshd=self))
        program = shutil.which("sshd") or "/usr/sbin/sshd"
        super().__init__([program, "-D", "-e", "-f", config], folder / "sshd.log", prefix=prefix)

    def start(self) -> Self:
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)  # Its own service would have made this.
        super().start().wait_for_log("Server listening")
        return self

    def stop(self, timeout: float = DEFAULT_TIMEOUT) -> int | None:
        self.kill()
        return self.wait_for_exit(timeout)

    def kill(self) -> None:
        if self.running:
            # Stopped first, so that it starts no session that the list would miss.
            super().send_signal(signal.SIGSTOP)
            self.send_signal(signal.SIGKILL)
        super().kill()

    def send_signal(self, number: signal.Signals) -> None:
        for pid in list(with_descendants([self.pid])):
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def sessions(self) -> list[int]:
        """The processes that serve its connections. Of each one's, the last does the forwarding."""
        return list(with_descendants([self.pid]))[1:]

    def end_sessions(self) -> None:
        """Cuts its connections, and goes on listening."""
        for pid in self.sessions():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def authorize(self, key: str) -> None:
        """Lets that public key, and no other, forward."""
        self.authorized_keys.write_text(f"{_FORWARDING_ONLY} {key}\n")

    @property
    def known_as(self) -> str:
        return self.host if self.port == 22 else f"[{self.host}]:{self.port}"

    def known_hosts_line(self) -> str:
        return f"{self.known_as} {public_key(self.host_key)}\n"

    def logins(self) -> int:
        """In this run."""
        return self.log().count("Accepted publickey")

    def targets(self) -> list[str]:
        """The `HOST:PORT` of each channel that it was asked for in this run."""
        asked = re.findall(r"direct_tcpip: originator .*, target (\S+) port (\d+)", self.log())
        return [f"{host}:{port}" for host, port in asked]
