"""Stock commands that stay open across a fault, and know what they should have delivered."""

import hashlib
import itertools
import os
import random
import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.harness.process import Argument, Daemon
from tests.harness.wait import wait_until
from tests.lab.cluster import Cluster
from tests.lab.kubectl import Kubectl
from tests.lab.workloads import pod

SPDY = {"KUBECTL_REMOTE_COMMAND_WEBSOCKETS": "false", "KUBECTL_PORT_FORWARD_WEBSOCKETS": "false"}
COPY_SIZE = 200_000_000

_ECHO_PORT = 7
_BETWEEN_LINES = 0.05
# More than the programs between a tunnel and a file hold back.
_STRIDE_OF_COPY = 1_000_000


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _checksum(path: Path) -> tuple[int, str]:
    with path.open("rb") as file:
        return _size(path), hashlib.file_digest(file, "sha256").hexdigest()


class LongCommand:
    """`process` is to make the file `received` the same as the file `sent`."""

    def __init__(self, process: Daemon, sent: Path, received: Path) -> None:
        self.name, self.process = process.name, process
        self._sent, self._received = sent, received

    def wait_for_progress(self) -> None:
        """Waits for bytes that had not crossed the link before this call."""
        raise NotImplementedError

    def finish(self) -> None:
        """Waits for the rest, and fails unless every byte came once and in order."""
        raise NotImplementedError

    def _wait_for_size(self, size: int) -> None:
        def arrived() -> bool:
            self.process.assert_running()
            assert _size(self._received) >= size, f"it has {_size(self._received)}"
            return True

        wait_until(f"{self.name} to deliver {size} bytes", arrived)

    def _assert_whole(self) -> None:
        sent, received = _checksum(self._sent), _checksum(self._received)
        assert received == sent, f"{self.name} was sent {sent}, and delivered {received}"


class Lines(LongCommand):
    """Numbered lines go to `write`, and come out in the file `received`."""

    def __init__(self, process: Daemon, write: Callable[[str], object], received: Path) -> None:
        super().__init__(process, process.log_path.with_suffix(".sent"), received)
        self._write = write
        self._numbers = itertools.count(1)
        self._turn = threading.Lock()
        self._enough = threading.Event()

    def keep_busy(self, width: int = 64) -> "Lines":
        def feed() -> None:
            with suppress(OSError, ValueError):  # Whoever waits for it reports its end.
                while not self._enough.wait(_BETWEEN_LINES):
                    self._send_line(width)

        threading.Thread(target=feed, daemon=True).start()
        return self

    def rest(self) -> None:
        self._enough.set()

    def wait_for_progress(self) -> None:
        self.process.assert_running()
        self._wait_for_size(self._send_line())

    def finish(self) -> None:
        self.rest()
        self.wait_for_progress()
        self._assert_whole()

    def _send_line(self, width: int = 0) -> int:
        """Returns how much has been sent in all."""
        assert self._turn.acquire(timeout=60), f"{self.name} takes no input"
        try:
            if width == 0 or not self._enough.is_set():
                line = f"{next(self._numbers)} {secrets.token_hex(width // 2)}\n"
                with self._sent.open("a") as record:
                    record.write(line)
                self._write(line)
            return _size(self._sent)
        finally:
            self._turn.release()


class Copy(LongCommand):
    def wait_for_progress(self) -> None:
        self._wait_for_size(_size(self._received) + _STRIDE_OF_COPY)
        assert _size(self._received) < COPY_SIZE, f"{self.name} is over too soon"

    def finish(self) -> None:
        assert self.process.wait_for_exit(300) == 0, f"{self.name}: {self.process.log_tail()}"
        self._assert_whole()
        self._received.unlink()


class LongCommands(ExitStack):
    """Starts commands on a pod of its own on `node`, and ends them. Each returns once it works.

    The pod shares a folder with us, so feeding and checking need nothing of the tunnel.
    """

    def __init__(self, cluster: Cluster, kubectl: Kubectl, node: str) -> None:
        super().__init__()
        self._kubectl = kubectl
        self._pod = f"long-{node}"
        self._folder = cluster.directory / self._pod
        self._folder.mkdir()
        self._to_log = self._pipe("to-log")
        script = f"nc -ll -p {_ECHO_PORT} -e cat & exec cat /shared/to-log"
        manifest = pod(self._pod, node, "sh", "-c", script)
        spec = manifest["spec"]
        spec["volumes"] = [{"name": "shared", "hostPath": {"path": str(self._folder)}}]
        spec["containers"][0]["volumeMounts"] = [{"name": "shared", "mountPath": "/shared"}]
        cluster.run_pods(manifest)

    def echoing(self, name: str, command: Sequence[Argument], env: Mapping[str, str] = {}) -> Lines:
        """A command that answers each line of its input with the same."""
        process = self._start(name, command, env)
        return self._working(Lines(process, process.write, process.log_path))

    def exec(self, name: str, env: Mapping[str, str] = {}) -> Lines:
        return self.echoing(name, self._kubectl.command("exec", "-i", self._pod, "--", "cat"), env)

    def exec_without_input(self, name: str, env: Mapping[str, str] = {}) -> Lines:
        write = self._pipe(name)
        command = self._kubectl.command("exec", self._pod, "--", "cat", f"/shared/{name}")
        process = self._start(name, command, env)
        return self._working(Lines(process, write, process.log_path))

    def logs(self, name: str) -> Lines:
        """Once only, since it starts from the pod's first line."""
        process = self._start(name, self._kubectl.command("logs", "-f", self._pod), {})
        return self._working(Lines(process, self._to_log, process.log_path))

    def port_forward(self, name: str, env: Mapping[str, str] = {}) -> Lines:
        command = self._kubectl.command("port-forward", self._pod, f":{_ECHO_PORT}")
        process = self._start(name, command, env)
        port = process.wait_for_log(r"Forwarding from 127\.0\.0\.1:(\d+)")[1]
        netcat = (*self._kubectl.network.prefix, "busybox", "nc", "127.0.0.1", port)
        client = self._start(f"{name}-client", netcat, {})
        return self._working(Lines(process, client.write, client.log_path))

    def copy_to_pod(self, name: str, env: Mapping[str, str] = {}) -> Copy:
        return self._copy(name, self._original(), f"{self._pod}:/shared/{name}", env)

    def copy_from_pod(self, name: str, env: Mapping[str, str] = {}) -> Copy:
        source = f"{self._pod}:/shared/{self._original().name}"
        return self._copy(name, source, self._folder / name, env)

    def _copy(self, name: str, source: Argument, target: Argument, env: Mapping[str, str]) -> Copy:
        process = self._start(name, self._kubectl.command("cp", source, target), env)
        copy = Copy(process, self._original(), self._folder / name)
        copy.wait_for_progress()
        return copy

    def _original(self) -> Path:
        path = self._folder / "original"
        if not path.exists():
            with path.open("wb") as file:
                for _ in range(200):
                    file.write(random.randbytes(COPY_SIZE // 200))
            self.callback(path.unlink)
        return path

    def _pipe(self, name: str) -> Callable[[str], object]:
        os.mkfifo(self._folder / name)
        pipe = self.enter_context((self._folder / name).open("r+b", buffering=0))
        return lambda line: pipe.write(line.encode())

    def _start(self, name: str, command: Sequence[Argument], env: Mapping[str, str]) -> Daemon:
        process = Daemon(command, self._folder / f"{name}.log", env=env, interactive=True)
        self.callback(process.kill)
        return process.start()

    def _working(self, lines: Lines) -> Lines:
        self.callback(lines.rest)
        lines.wait_for_progress()
        return lines
