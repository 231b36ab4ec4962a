"""The program under test: its server, its agent and its commands."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from tests.harness.ports import free_port
from tests.harness.process import Argument, Completed, Daemon, run, words
from tests.harness.wait import DEFAULT_TIMEOUT

REPOSITORY = Path(__file__).resolve().parents[2]

# Tests stop servers and agents all the time, and few mean to wait for them. Flags beat these.
_STOP_AT_ONCE = {"POSTERN_DRAIN_TIMEOUT": "0s", "POSTERN_SHUTDOWN_DELAY_DURATION": "0s"}
# As `env`, it has a Server or an Agent stop as a user's does: an empty variable counts as unset.
DEFAULT_DRAINING = dict.fromkeys(_STOP_AT_ONCE, "")


def binary() -> Path:
    path = Path(os.environ.get("POSTERN_BINARY") or REPOSITORY / "build/release/postern").resolve()
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing: run `make build`, or set POSTERN_BINARY")
    return path


def release_binary() -> Path:
    """The release build beside a sanitized one, which would fit neither an image nor a sandbox."""
    release = binary().parents[1] / "release/postern"
    return release if release.is_file() else binary()


def is_sanitized() -> bool:
    return binary() != release_binary()


def postern(
    *arguments: Argument,
    prefix: Sequence[Argument] = (),
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    check: bool = True,
) -> Completed:
    """Runs one `postern` command to its end."""
    return run(*prefix, binary(), *arguments, stdin=stdin, env=env, check=check)


def _log_beside(data_dir: Path) -> Path:
    # Not inside it: Postern is to create the directory, and be its only writer.
    return data_dir.with_name(f"{data_dir.name}.log")


class Server(Daemon):
    """`postern server`. `start` returns once it listens; a restart keeps the port."""

    def __init__(
        self,
        data_dir: Path,
        *options: Argument,
        listen: str = "",
        program: Path | None = None,
        prefix: Sequence[Argument] = (),
        env: Mapping[str, str] | None = None,
    ) -> None:
        listen = listen or f"127.0.0.1:{free_port()}"
        place = ("--data-dir", data_dir, "--listen", listen)
        command = words(program or binary(), "server", *place, *options)
        env = {**_STOP_AT_ONCE, **(env or {})}
        super().__init__(command, _log_beside(data_dir), prefix=prefix, env=env)
        self.data_dir = data_dir
        self.token_file = data_dir / "server/agent-token"
        self.admin_kubeconfig = data_dir / "server/cred/admin.kubeconfig"
        self.egress_socket = data_dir / "server/run/egress.sock"
        self.tls_dir = data_dir / "server/tls"
        self.url = ""
        self.port = 0

    def start(self, timeout: float = DEFAULT_TIMEOUT) -> Self:
        super().start()
        pattern = r"postern (?:join|agent --server) '?(https://\S+:(\d+))"
        invitation = self.wait_for_log(pattern, timeout=timeout)
        self.url, self.port = invitation[1], int(invitation[2])
        listen = self.command.index("--listen") + 1
        host, _, _ = self.command[listen].rpartition(":")
        self.command[listen] = f"{host}:{self.port}"
        return self

    @property
    def token(self) -> str:
        return self.token_file.read_text().strip()

    def admin(self, *arguments: Argument, stdin: str = "", check: bool = True) -> Completed:
        """Runs an administrative command, such as `node list`, against this server."""
        return postern(
            *arguments, "--data-dir", self.data_dir, prefix=self._prefix, stdin=stdin, check=check
        )

    def admin_json(self, *arguments: Argument) -> Any:
        return json.loads(self.admin(*arguments, "-o", "json").stdout)

    def poll_json(self, *arguments: Argument) -> Any:
        """As `admin_json`, but by the release build, since a sanitized one is slow to start."""
        command = (release_binary(), *arguments, "-o", "json", "--data-dir", self.data_dir)
        return json.loads(run(*self._prefix, *command).stdout)

    def listing(self, kind: str) -> list[Any]:
        return list(self.poll_json(kind, "list")["items"])

    def nodes(self) -> dict[str, Any]:
        return {node["name"]: node for node in self.listing("node")}


class Forward(Daemon):
    """`postern forward`, from a free port. `start` returns once it listens."""

    def __init__(self, server: Server, target: str, log_path: Path) -> None:
        super().__init__([binary(), "forward", 0, target, "--data-dir", server.data_dir], log_path)
        self.port = 0

    def start(self) -> Self:
        super().start()
        self.port = int(self.wait_for_log(r"Forwarding from 127\.0\.0\.1:(\d+)")[1])
        return self


class Agent(Daemon):
    """`postern agent`. `start` does not wait, as a test may expect it to be refused."""

    def __init__(
        self,
        data_dir: Path,
        server_url: str,
        *options: Argument,
        prefix: Sequence[Argument] = (),
        env: Mapping[str, str] | None = None,
    ) -> None:
        server = () if "--server" in options else ("--server", server_url)
        command = words(binary(), "agent", *server, "--data-dir", data_dir, *options)
        env = {**_STOP_AT_ONCE, **(env or {})}
        super().__init__(command, _log_beside(data_dir), prefix=prefix, env=env)
        self.data_dir = data_dir
        self.credentials_dir = data_dir / "agent"

    def wait_until_connected(self, count: int = 1) -> Self:
        """Waits for the `count`th tunnel of this run."""
        self.wait_for_log("tunnel connected", count=count)
        return self
