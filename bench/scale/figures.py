"""The rows of the report, and how each is read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum

from bench import usage


class Figure(Enum):
    JOIN_CPU = "Nodes join and connect, CPU ms"
    NODE_LIST_CPU = "Nodes are listed, CPU ms"
    DIAL_CPU = "Each node is dialled and pinged, CPU ms"
    NODE_MEMORY = "Connected nodes, KiB"
    POD_ARRIVAL_CPU = "Pods arrive, CPU ms"
    POD_DEPARTURE_CPU = "Pods change and are deleted, CPU ms"
    POD_LIST_CPU = "A server starts with those pods, CPU ms"
    POD_MEMORY = "Running pods, KiB"
    METRICS_CPU = "The metrics API scrapes and lists for 30 s, CPU ms"
    METRICS_MEMORY = "The metrics API's nodes and pods, KiB"
    STREAM_CPU = "Streams open, echo and close, CPU ms"
    STREAM_AGENT_CPU = "The same in the agents, CPU ms"
    STREAM_MEMORY = "Open streams, KiB"
    STREAM_AGENT_MEMORY = "The same in the agents, KiB"


Sample = dict[Figure, float]


class Meter:
    """Enters in `sample` what some processes spend. Memory counts from the meter's making.

    One that `lags` is for work that nobody is told the end of, and waits for them to be idle.
    """

    def __init__(self, sample: Sample, pids: Sequence[int], *, lags: bool = False) -> None:
        self._sample, self._pids = sample, pids
        self._read_cpu = usage.cpu_seconds_once_quiet if lags else usage.cpu_seconds
        usage.cpu_seconds_once_quiet(pids)
        self._resident = usage.resident_bytes(pids)

    @contextmanager
    def cpu(self, figure: Figure) -> Iterator[None]:
        before = usage.cpu_seconds(self._pids)
        yield
        self._sample[figure] = 1000 * (self._read_cpu(self._pids) - before)

    def note_growth(self, figure: Figure) -> None:
        self._sample[figure] = (usage.resident_bytes(self._pids) - self._resident) / 1024
