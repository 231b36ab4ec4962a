"""Child processes: commands that finish, and daemons that are stopped."""

import os
import re
import shlex
import signal
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from tests.harness.wait import DEFAULT_TIMEOUT, Hopeless, wait_until

Argument = str | int | Path
Completed = subprocess.CompletedProcess[str]

# The kernel ties this signal to the *thread* that forked, so start daemons on one that lasts.
DIE_WITH_PARENT = ("setpriv", "--pdeathsig", "KILL")

_SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL|SUMMARY): \w+Sanitizer|: runtime error: ")
_TAIL_LINES = 30


def words(*arguments: Argument) -> list[str]:
    return [str(argument) for argument in arguments]


# What a lab tells every Postern command, unless a test says otherwise.
LAB_SETTINGS: dict[str, str] = {}


def clean_environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """Our environment, less what would configure Postern or send its traffic to a proxy."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("POSTERN_") and not name.lower().endswith("_proxy")
    }
    return {**inherited, **LAB_SETTINGS, **(extra or {})}


def assert_no_sanitizer_report(name: str, output: str) -> None:
    if report := _SANITIZER_REPORT.search(output):
        line_start = output.rfind("\n", 0, report.start()) + 1
        raise AssertionError(f"{name} left a sanitizer report:\n{output[line_start:]}")


def run(
    *command: Argument,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    check: bool = True,
    timeout: float = DEFAULT_TIMEOUT,
) -> Completed:
    """Runs a command to its end. With `check`, a failure raises and quotes its standard error."""
    argv = words(*command)
    result = subprocess.run(
        argv,
        input=stdin,
        env=clean_environment(env),
        timeout=timeout,
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert_no_sanitizer_report(shlex.join(argv), result.stderr)
    if check and result.returncode != 0:
        raise AssertionError(f"{shlex.join(argv)} exited {result.returncode}:\n{result.stderr}")
    return result


class Daemon:
    """A background process that writes both its outputs to a log, and dies with its parent.

    `prefix` is a command that execs the rest, such as a `Namespace`'s. `command` may be
    changed between runs. As a context manager it starts and stops.
    """

    def __init__(
        self,
        command: Sequence[Argument],
        log_path: Path,
        *,
        prefix: Sequence[Argument] = (),
        env: Mapping[str, str] | None = None,
        interactive: bool = False,
    ) -> None:
        self.command = words(*command)
        self.log_path = log_path
        self.name = log_path.stem
        self._prefix = words(*prefix)
        self._env = env
        self._stdin = subprocess.PIPE if interactive else subprocess.DEVNULL
        self._process: subprocess.Popen[bytes] | None = None
        self._run_offset = 0

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        return self._started().pid

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> Self:
        assert not self.running, f"{self.name} is already running"
        self.log_path.parent.mkdir(parents=True, exist_ok=True)
        with self.log_path.open("ab") as log:
            self._run_offset = log.tell()
            self._process = subprocess.Popen(
                [*self._prefix, *DIE_WITH_PARENT, *self.command],
                stdin=self._stdin,
                bufsize=0,
                stdout=log,
                stderr=log,
                env=clean_environment(self._env),
                # Ctrl-C then reaches only us, and we stop everything in order.
                start_new_session=True,
            )
        return self

    def stop(self, timeout: float = DEFAULT_TIMEOUT) -> int | None:
        """Sends SIGTERM and returns the exit status. Fails on a hang or a sanitizer report."""
        if self._process is None:
            return None
        self._process.terminate()
        try:
            self.wait_for_exit(timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            raise AssertionError(f"{self.name} ignored SIGTERM:\n{self.log_tail()}") from None
        assert_no_sanitizer_report(self.name, self._read_log(0))
        return self._process.returncode

    def kill(self) -> None:
        """kill -9."""
        if self._process is not None:
            self._process.kill()
            self.wait_for_exit()

    def restart(self) -> Self:
        self.stop()
        return self.start()

    def write(self, text: str) -> None:
        """Writes to the standard input of an `interactive` daemon."""
        stdin = self._started().stdin
        assert stdin is not None, f"{self.name} is not interactive"
        stdin.write(text.encode())

    def send_signal(self, number: signal.Signals) -> None:
        self._started().send_signal(number)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Its sockets stay open, and nothing answers on them."""
        self.send_signal(signal.SIGSTOP)
        # Its other threads run on until the one that takes the signal has had a core.
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        try:
            yield
        finally:
            self.send_signal(signal.SIGCONT)

    def wait_for_exit(self, timeout: float = DEFAULT_TIMEOUT) -> int:
        process = self._started()
        status = process.wait(timeout)
        if process.stdin:
            process.stdin.close()
        return status

    def log(self) -> str:
        """What it has written since its latest start. The file keeps the earlier runs too."""
        return self._read_log(self._run_offset)

    def log_tail(self) -> str:
        return "\n".join(self.log().splitlines()[-_TAIL_LINES:])

    def assert_running(self) -> None:
        if not self.running:
            raise Hopeless(f"{self.name} exited {self._started().returncode}:\n{self.log_tail()}")

    def wait_for_log(
        self, pattern: str, *, count: int = 1, timeout: float = DEFAULT_TIMEOUT
    ) -> re.Match[str]:
        """Waits for the `count`th match of a regular expression in this run's whole lines."""

        def match() -> re.Match[str]:
            was_running = self.running
            whole_lines, newline, _ = self.log().rpartition("\n")
            matches = list(re.finditer(pattern, whole_lines + newline, re.MULTILINE))
            if len(matches) >= count:
                return matches[count - 1]
            if not was_running:
                self.assert_running()
            raise LookupError(f"its log ends:\n{self.log_tail()}")

        return wait_until(f"{self.name} to log {pattern!r}", match, timeout)

    def _started(self) -> subprocess.Popen[bytes]:
        assert self._process is not None, f"{self.name} was never started"
        return self._process

    def _read_log(self, offset: int) -> str:
        with self.log_path.open("rb") as log:
            log.seek(offset)
            return log.read().decode(errors="replace")


def with_descendants(pids: Iterable[int]) -> Iterator[int]:
    """Each process, and then its children. sshd does its work in those."""
    for pid in pids:
        yield pid
        with suppress(FileNotFoundError, ProcessLookupError):  # It may end meanwhile.
            for thread in list(Path(f"/proc/{pid}/task").iterdir()):
                with suppress(FileNotFoundError, ProcessLookupError):
                    children = (thread / "children").read_text().split()
                    yield from with_descendants(map(int, children))
