"""A host whose init is the real systemd, with its own /etc and none of this machine's units."""

import secrets
from contextlib import ExitStack
from pathlib import Path

from tests.harness.netns import Namespace
from tests.harness.process import Argument, Completed, Daemon, run
from tests.harness.wait import wait_until

_BOOT_SCRIPT = Path(__file__).with_name("boot-systemd.sh")
_TARGETS = ("multi-user.target", "network-pre.target")
_REMOVE_CGROUP = """
remove() { mount "$@" /run; [ ! -d "$0" ] || find "$0" -type d -delete; umount /run; }
remove -t cgroup2 cgroup2
for hierarchy; do remove -t cgroup -o "$hierarchy" cgroup; done
"""


def add_unit(image: Path, name: str, service: str = "", *, enabled: bool = False) -> None:
    """`service` is the lines of its [Service] section."""
    units = image / "etc/systemd/system"
    wanted = units / "multi-user.target.wants"
    wanted.mkdir(parents=True, exist_ok=True)
    section = f"[Service]\n{service}\n" if service else ""
    (units / name).write_text(f"[Unit]\nDefaultDependencies=no\n{section}")
    if enabled:
        (wanted / name).symlink_to(f"../{name}")


def _hierarchies_of_version_1() -> list[str]:
    """Where this machine keeps its controllers, unless it has only cgroups of version 2."""
    names = [line.split(":")[1] for line in Path("/proc/self/cgroup").read_text().splitlines()]
    return [name for name in names if name] if "memory" in names else []


class SystemdHost:
    """Boots from the etc/ in `image`, and returns once its enabled units have started."""

    prefix: tuple[str, ...]

    def __init__(
        self, network: Namespace, image: Path, cleanup: ExitStack, *, runs_containers: bool = False
    ) -> None:
        for target in _TARGETS:
            add_unit(image, target)
        cgroup = f"postern-lab-{secrets.token_hex(4)}"
        remove = ("unshare", "--mount", "--cgroup", "sh", "-ec", _REMOVE_CGROUP, f"/run/{cgroup}")
        older = _hierarchies_of_version_1() if runs_containers else []
        cleanup.callback(lambda: wait_until("its cgroup to empty", lambda: run(*remove, *older)))

        spaces = ("--uts", "--ipc", "--mount")
        as_init = ("--pid", "--fork", "--kill-child", "--mount-proc")
        command = ("unshare", *spaces, "--cgroup", *as_init, "bash", _BOOT_SCRIPT, image, cgroup)
        init = Daemon((*command, *older), image.with_suffix(".log"), prefix=network.prefix)
        cleanup.callback(init.kill)
        init.start()

        def booted() -> bool:
            init.assert_running()
            (systemd,) = Path(f"/proc/{init.pid}/task/{init.pid}/children").read_text().split()
            # Until then, its /run and /etc may still be this machine's.
            if Path(f"/proc/{systemd}/comm").read_text() != "systemd\n":
                return False
            self.prefix = ("nsenter", f"--target={systemd}", "--pid", "--net", *spaces)
            state = self.run("systemctl", "is-system-running", check=False).stdout.strip()
            return state in ("running", "degraded")

        wait_until("systemd to boot", booted)

    def run(self, *command: Argument, stdin: str = "", check: bool = True) -> Completed:
        return run(*self.prefix, *command, stdin=stdin, check=check)
