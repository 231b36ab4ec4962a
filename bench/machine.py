"""What a reader needs to know about the machine to weigh its figures."""

import os
import platform
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from tests.harness.process import run


def describe(versions: Mapping[str, str]) -> dict[str, str]:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    send_buffer = int(_tcp_setting("wmem").split()[-1])
    return {
        "CPU": f"{len(os.sched_getaffinity(0))} × {model[1] if model else platform.machine()}",
        "Memory": f"{memory / 2**30:.0f} GiB",
        "System": f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Linux {platform.release()}",
        "TCP": f"{_tcp_setting('congestion_control')}, send buffers to {send_buffer / 2**20:g} MiB",
        **versions,
        "Load average at the start": f"{os.getloadavg()[0]:.1f}",
    }


def version_of(program: str | Path, *arguments: str) -> str:
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin")
    if path is None:
        return "not installed"
    result = run(path, *arguments)
    version = re.search(r"\d+\.\d[\w.]*", result.stdout + result.stderr)
    return version[0] if version else "unknown"


def _tcp_setting(name: str) -> str:
    return Path(f"/proc/sys/net/ipv4/tcp_{name}").read_text().strip()
