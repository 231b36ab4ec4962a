"""What a process holds, and whether that has grown."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bench.usage import resident_bytes

# What the allocator may keep or scatter without a leak.
_SLACK_SHARE, _SLACK_MIB = 0.05, 4
# Over the baseline: tunnels that came back all at once have holes of less than a page between
# them, and each loop that has carried streams keeps its spare buffers.
_SCATTER_SHARE, _BUFFERS_MIB = 0.10, 2


@dataclass(frozen=True)
class Usage:
    descriptors: int
    mebibytes: float

    @staticmethod
    def of(pid: int, accounted_descriptors: int = 0) -> "Usage":
        descriptors = len(os.listdir(f"/proc/{pid}/fd")) - accounted_descriptors
        return Usage(descriptors, resident_bytes([pid]) / 2**20)


def connections_between(one: int, other: int) -> int:
    """TCP connections over IPv4 with an end in each process."""
    return len(_connections_of(one) & {(far, near) for near, far in _connections_of(other)})


def _connections_of(pid: int) -> set[tuple[str, str]]:
    held = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            held.add(os.readlink(descriptor))
    rows = map(str.split, Path(f"/proc/{pid}/net/tcp").read_text().splitlines()[1:])
    return {(row[1], row[2]) for row in rows if f"socket:[{row[9]}]" in held}


def leaked_descriptors(before: Mapping[str, Usage], after: Mapping[str, Usage]) -> list[str]:
    return [
        f"{name} has {after[name].descriptors} descriptors, and had {old.descriptors}"
        for name, old in before.items()
        if after[name].descriptors > old.descriptors
    ]


def grown_memory(before: Mapping[str, Usage], after: Mapping[str, Usage]) -> list[str]:
    """Between two rounds, which leave the tunnels in the same place."""
    return [
        f"{name} grew from {old.mebibytes:.1f} to {after[name].mebibytes:.1f} MiB"
        for name, old in before.items()
        if after[name].mebibytes > old.mebibytes * (1 + _SLACK_SHARE) + _SLACK_MIB
    ]


def memory_over_baseline(
    baseline: Mapping[str, Usage], after: Mapping[str, Usage], loops: int
) -> list[str]:
    """Of the servers, which have so many loops each. Tunnels move, so they count together."""
    servers = [name for name in baseline if name.startswith("server ")]
    old, new = (sum(usage[name].mebibytes for name in servers) for usage in (baseline, after))
    if new <= old * (1 + _SCATTER_SHARE) + _BUFFERS_MIB * loops * len(servers):
        return []
    return [f"the servers hold {new:.1f} MiB, and held {old:.1f} before any fault"]
