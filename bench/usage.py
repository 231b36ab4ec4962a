"""The CPU time and memory of processes, counted with their descendants."""

import ctypes
import os
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from tests.harness.process import with_descendants
from tests.harness.wait import DEFAULT_TIMEOUT, wait_until

_LIBC = ctypes.CDLL(None)
_QUIET_SECONDS = 0.5
_QUIET_CPU_SECONDS = 0.001


def cpu_seconds(pids: Iterable[int]) -> float:
    """User and system time to the nanosecond, that of threads which have ended included."""
    return sum(time.clock_gettime(_cpu_clock(pid)) for pid in with_descendants(pids))


def cpu_seconds_once_quiet(pids: Sequence[int]) -> float:
    def reading() -> float | None:
        first = cpu_seconds(pids)
        time.sleep(_QUIET_SECONDS)
        second = cpu_seconds(pids)
        return second if second - first < _QUIET_CPU_SECONDS else None

    return wait_until("the process to be idle", reading, 5 * DEFAULT_TIMEOUT)


def cpu_nanoseconds_by_thread(pid: int) -> Counter[str]:
    """Threads of one name are summed. The first goes by the name `control`."""
    spent: Counter[str] = Counter()
    for thread in Path(f"/proc/{pid}/task").iterdir():
        name = "control" if thread.name == str(pid) else (thread / "comm").read_text().strip()
        spent[name] += int((thread / "schedstat").read_text().split()[0])
    return spent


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
