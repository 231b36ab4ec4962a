"""A machine for Kubernetes' programs: its own name and identity, processes, /etc, /run and /var."""

import json
import os
import signal
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.harness.netns import Namespace
from tests.harness.process import Argument, Completed, Daemon, run

_BOOT_SCRIPT = Path(__file__).with_name("boot-machine.sh")
_NAMESPACES = ("--uts", "--mount", "--cgroup")


class Machine:
    """When its init ends, the kernel ends every process on it, containers included."""

    def __init__(self, name: str, network: Namespace, directory: Path, cleanup: ExitStack) -> None:
        self.name = name
        self.directory = directory
        self._daemons: dict[str, Daemon] = {}

        unshare = ["unshare", *_NAMESPACES, "--pid", "--fork", "--kill-child", "--mount-proc"]
        self._init = init = Daemon(
            [*unshare, "bash", _BOOT_SCRIPT, name], directory / "init.log", prefix=network.prefix
        )
        cleanup.callback(self.power_off)
        init.start().wait_for_log("^booted$")
        self.prefix = (
            "nsenter",
            f"--target={init.pid}",
            f"--pid=/proc/{init.pid}/ns/pid_for_children",
            "--net",
            *_NAMESPACES,
        )

    def run(self, *command: Argument, stdin: str = "") -> Completed:
        return run(*self.prefix, *command, stdin=stdin)

    def start(self, program: str | Path, *arguments: Argument, **variables: str) -> None:
        """Starts a daemon, in place of any earlier one of the same program."""
        name = Path(program).name
        self.kill(name)
        log = self.directory / f"{name}.log"
        daemon = Daemon([program, *arguments], log, prefix=self.prefix, env=variables)
        self._daemons[name] = daemon.start()

    def kill(self, name: str) -> None:
        """Ends the daemon of that program, if there is one."""
        if daemon := self._daemons.pop(name, None):
            if signal_inside(daemon, signal.SIGKILL):
                daemon.wait_for_exit()  # It ends only once the program's port is free.
            daemon.kill()

    def assert_healthy(self) -> None:
        """Ends a wait at once, with the log, if one of its daemons has exited."""
        for daemon in self._daemons.values():
            daemon.assert_running()

    def write(self, name: str, content: object) -> Path:
        """Writes a configuration file: text as it is, and anything else as JSON."""
        path = self.directory / name
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
        return path

    def power_off(self) -> None:
        self._init.kill()
        for daemon in self._daemons.values():
            daemon.wait_for_exit()


def signal_inside(daemon: Daemon, number: signal.Signals) -> bool:
    """Signals the program, not the nsenter before it. Returns whether there was one."""
    if not daemon.running:
        return False
    children = Path(f"/proc/{daemon.pid}/task/{daemon.pid}/children").read_text().split()
    for child in children:
        with suppress(ProcessLookupError):
            os.kill(int(child), number)
    return bool(children)
