"""The CPU time and memory of processes, counted with their descendants."""

import ctypes
import os
import time
from collections.abc import Iterable
from pathlib import Path

from tests.harness.process import with_descendants

_LIBC = ctypes.CDLL(None)


def cpu_seconds(pids: Iterable[int]) -> float:
    """User and system time to the nanosecond, that of threads which have ended included."""
    return sum(time.clock_gettime(_cpu_clock(pid)) for pid in with_descendants(pids))


def resident_bytes(pids: Iterable[int]) -> int:
    tables = (Path(f"/proc/{pid}/statm").read_text() for pid in with_descendants(pids))
    return sum(int(table.split()[1]) for table in tables) * os.sysconf("SC_PAGE_SIZE")


def reset_peak(pid: int) -> None:
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def peak_resident_bytes(pid: int) -> int:
    """The kernel's own high-water mark since `reset_peak`, so no spike falls between readings."""
    _, _, rest = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")
    return int(rest.split()[0]) * 1024


def _cpu_clock(pid: int) -> int:
    clock = ctypes.c_int()
    if code := _LIBC.clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(code, f"CPU clock of process {pid}: {os.strerror(code)}")
    return clock.value
