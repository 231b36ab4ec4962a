"""What the loopback tests have in common."""

import os
import shutil
import signal
import stat
import tempfile
import unittest
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock
from urllib.parse import urlsplit

from tests.e2e.streams import End, Target, connect, egress_socket
from tests.harness.certificates import Authority
from tests.harness.https import Answer, Client
from tests.harness.postern import Agent, Server, binary, postern
from tests.harness.process import Argument, Completed, Daemon

D = TypeVar("D", bound=Daemon)

NODE = "shop"

_NOBODY = 65534
_STATUS_REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    405: "MethodNotAllowed",
    409: "Conflict",
    413: "RequestEntityTooLarge",
    429: "TooManyRequests",
    500: "InternalError",
    503: "ServiceUnavailable",
}


def secret_of(token: str) -> str:
    return token.strip().rpartition(":")[2]


def client_of(server: Server, certificate: Path | None = None) -> Client:
    host = urlsplit(server.url).hostname or ""
    return Client((host, server.port), server.tls_dir / "server-ca.crt", certificate)


def client_ca(server: Server) -> Authority:
    return Authority.at(server.tls_dir, "client-ca")


def files_under(directory: Path) -> list[Path]:
    return sorted(path for path in directory.rglob("*") if path.is_file())


def _snapshot(directories: Sequence[Path]) -> dict[Path, tuple[int, bytes]]:
    paths = [path for top in directories if top.exists() for path in (top, *top.rglob("*"))]
    return {
        path: (path.lstat().st_mode, path.read_bytes() if path.is_file() else b"")
        for path in paths
        if not path.name.endswith("-shm")  # SQLite's readers write there.
        and not path.name.startswith("history.db")  # A running server notes there that it runs.
    }


class LoopbackTest(unittest.TestCase):
    """Each test has a directory and processes of its own."""

    def setUp(self) -> None:
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="postern-")))

    def start(self, daemon: D) -> D:
        """Starts a process that must exit 0 when the test ends, unless the test kills it."""
        self.addCleanup(self._stop, daemon)
        daemon.start()
        return daemon

    def start_server(self, *options: Argument, name: str = "control", **how: Any) -> Server:
        return self.start(Server(self.directory / name, *options, **how))

    def start_agent(
        self, server: Server, *options: Argument, name: str = NODE, **how: Any
    ) -> Agent:
        """Starts an agent with the server's token, and does not wait for it."""
        options = ("--token-file", server.token_file, "--node-name", name, *options)
        return self.start(Agent(self.directory / name, server.url, *options, **how))

    def join(self, server: Server, *options: Argument, name: str = NODE, **how: Any) -> Agent:
        return self.start_agent(server, *options, name=name, **how).wait_until_connected()

    def run_agent(
        self, server: Server, *options: Argument, name: str = "newcomer", **how: Any
    ) -> Completed:
        """Runs an agent that is expected to give up."""
        where = ("--server", server.url, "--data-dir", self.directory / name)
        return postern("agent", *where, *options, check=False, **how)

    def new_target(self, host: str = "127.0.0.1", *, listening: bool = True) -> Target:
        return self.enterContext(closing(Target(host, listening=listening)))

    def open_stream(self, server: Server, target: Target, node: str = NODE) -> tuple[End, End]:
        near = self.enterContext(connect(egress_socket(server), f"{node}:{target.port}"))
        return near, self.enterContext(target.accept())

    def administrator(self, server: Server) -> Client:
        pair = [server.tls_dir / f"client-admin.{extension}" for extension in ("crt", "key")]
        return client_of(server, self.write("admin.pem", b"".join(map(Path.read_bytes, pair))))

    def write(self, name: str, content: bytes) -> Path:
        path = self.directory / name
        path.write_bytes(content)
        return path

    def ordinary_user(self) -> Sequence[str]:
        """A prefix that drops root, if we have it, for a user who owns the test's directory."""
        if os.geteuid() != 0:
            return ()
        # The build may lie where that user cannot reach.
        copy = shutil.copy(binary(), self.directory / "postern")
        self.enterContext(mock.patch.dict(os.environ, POSTERN_BINARY=str(copy)))
        os.chown(self.directory, _NOBODY, _NOBODY)
        return ("setpriv", f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups")

    def assert_carries(self, near: End, far: End) -> None:
        near.send(b"ping")
        self.assertEqual(far.read(4), b"ping")
        far.send(b"pong")
        self.assertEqual(near.read(4), b"pong")

    def assert_reachable(self, server: Server, target: Target, node: str = NODE) -> None:
        near, far = self.open_stream(server, target, node)
        with near, far:
            self.assert_carries(near, far)

    def assert_refused(self, result: Completed, cause: str) -> None:
        """The command failed with one line, which matches the regular expression `cause`."""
        self.assertGreater(result.returncode, 0, result.stdout + result.stderr)
        self.assertRegex(result.stderr, r"\Apostern: .*\n\Z")
        self.assertRegex(result.stderr, cause)
        self.assertEqual(result.stdout, "")

    def assert_status(self, answer: Answer, code: int, cause: str) -> None:
        """The answer is a Kubernetes Status, whose message matches `cause`."""
        self.assertEqual((answer.status, answer.content_type), (code, "application/json"), answer)
        status = answer.json()
        self.assertRegex(status.pop("message"), cause)
        expected = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure"}
        self.assertEqual(status, {**expected, "reason": _STATUS_REASONS[code], "code": code})

    def assert_private(self, directory: Path) -> None:
        """No file or socket in it is open to another user."""
        modes = {path: path.stat().st_mode for path in directory.rglob("*") if not path.is_dir()}
        self.assertTrue(modes)
        self.assertEqual([path for path, mode in modes.items() if stat.S_IMODE(mode) != 0o600], [])

    @contextmanager
    def assert_unchanged(self, *directories: Path) -> Iterator[None]:
        before = _snapshot(directories)
        yield
        changed = {path for path, _ in before.items() ^ _snapshot(directories).items()}
        self.assertEqual(sorted(map(str, changed)), [], "these changed on disk")

    def _stop(self, daemon: Daemon) -> None:
        status = daemon.stop()
        self.assertIn(status, (0, -signal.SIGKILL), f"{daemon.name} ends:\n{daemon.log_tail()}")
