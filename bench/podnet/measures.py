"""What is measured between two pods, and what Postern is to achieve."""

import json
import re
import statistics
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import Enum
from functools import partial

from bench.links import DISTANT_ROUND_TRIP_MS, NARROW_MBITS
from bench.load_client import run_client
from bench.names import POSTERN, WIREGUARD
from bench.podnet.overlays import Overlay, Pids
from bench.podnet.sites import Route, Uplink
from bench.trial import Reading, Settings
from bench.usage import cpu_seconds
from bench.verdicts import Side, Target
from tests.harness.process import Argument, words

_MIB = 2**20
_GIB = 2**30
_LOSS = 0.01
_MANY = 64

_LOSSY = f"One TCP stream over {DISTANT_ROUND_TRIP_MS} ms with {_LOSS:.0%} loss"
_ECHO = f"{NARROW_MBITS} Mbit/s: echo p99 beside"
_BULK = f"{NARROW_MBITS} Mbit/s: rate of"


class Figure(Enum):
    RATE = "One TCP stream, MiB/s"
    CPU = "CPU s per GiB, all three daemons"
    IPV6_RATE = "One TCP stream over IPv6, MiB/s"
    IPV6_CPU = "CPU s per GiB of that stream"
    MANY_RATE = f"{_MANY} TCP streams together, MiB/s"
    MANY_CPU = "CPU s per GiB of those streams"
    DATAGRAMS = "UDP datagrams of 64 bytes delivered, per s"
    LARGE_DATAGRAMS = "UDP datagrams of 1,200 bytes delivered, per s"
    PING = "Ping p50, µs"
    BBR_RATE = f"{_LOSSY}, BBR, MiB/s"
    CUBIC_RATE = f"{_LOSSY}, CUBIC, MiB/s"
    PODS_DOWNLOAD_P99 = f"{_ECHO} pod traffic, from the node, ms"
    STREAM_DOWNLOAD_P99 = f"{_ECHO} a stream, from the node, ms"
    PODS_DOWNLOAD_RATE = f"{_BULK} that pod traffic, from the node, MiB/s"
    STREAM_DOWNLOAD_RATE = f"{_BULK} that stream, from the node, MiB/s"
    PODS_UPLOAD_P99 = f"{_ECHO} pod traffic, to the node, ms"
    STREAM_UPLOAD_P99 = f"{_ECHO} a stream, to the node, ms"
    PODS_UPLOAD_RATE = f"{_BULK} that pod traffic, to the node, MiB/s"
    STREAM_UPLOAD_RATE = f"{_BULK} that stream, to the node, MiB/s"


Sample = dict[Figure, float]

TARGETS = (
    Target(Figure.RATE, Side.AT_LEAST, 2, (WIREGUARD,)),
    Target(Figure.CPU, Side.AT_MOST, 0.5, (WIREGUARD,)),
    Target(Figure.DATAGRAMS, Side.AT_LEAST, 1, (WIREGUARD,)),
    Target(Figure.PING, Side.AT_MOST, 1, (WIREGUARD,)),
    Target(Figure.BBR_RATE, Side.AT_LEAST, 0.8, (WIREGUARD,)),
    Target(Figure.CUBIC_RATE, Side.AT_LEAST, 0.8, (WIREGUARD,)),
    Target(Figure.PODS_DOWNLOAD_P99, Side.AT_MOST, 1, (POSTERN,), Figure.STREAM_DOWNLOAD_P99),
    Target(Figure.PODS_UPLOAD_P99, Side.AT_MOST, 1, (POSTERN,), Figure.STREAM_UPLOAD_P99),
)


@dataclass(frozen=True)
class Client:
    """postern-load, on its way to one target."""

    settings: Settings
    prefix: tuple[str, ...]
    way: tuple[Argument, ...]

    def load(self, *command: Argument, warmup: float, length: float = 1.0) -> Reading:
        """`warmup` is in seconds, `length` in units of --seconds."""
        client = words(*self.prefix, self.settings.load_binary, *command, *self.way)
        return dict(json.loads(run_client(client, warmup, length * self.settings.seconds)))


@dataclass(frozen=True)
class Trial:
    route: Route
    daemons: Pids
    pods: Client  # From the near pod to the far one.
    pods_v6: Client
    streams: Client  # From the hub to the far node, through Postern's tunnel.


@dataclass(frozen=True)
class Measure:
    name: str
    take: Callable[[Trial], Sample]
    rounds: int = 5
    uplink: Uplink = Uplink("plain")
    only_for: str | None = None

    def applies_to(self, overlay: Overlay) -> bool:
        return self.only_for in (None, overlay.name)


def _bulk(rate: Figure, cpu: Figure, trial: Trial, streams: int = 1, is_v6: bool = False) -> Sample:
    client = trial.pods_v6 if is_v6 else trial.pods
    before = cpu_seconds(trial.daemons)
    reading = client.load("download", "--streams", streams, warmup=0.3)
    cost = (cpu_seconds(trial.daemons) - before) / (reading["bytes"] / _GIB)
    return {rate: reading["bytes_per_second"] / _MIB, cpu: cost}


def _udp(figure: Figure, size: int, trial: Trial) -> Sample:
    reading = trial.pods.load("datagrams", "--size", size, warmup=0.3)
    return {figure: reading["datagrams_per_second"]}


def _ping(trial: Trial) -> Sample:
    count = max(1, round(250 * trial.pods.settings.seconds))
    command = "ping", "-n", "-i", "0.002", "-c", count, trial.route.far.pod.address
    times = re.findall(r"time=(\S+) ms", trial.route.near.pod.namespace.run(*command).stdout)
    return {Figure.PING: statistics.median(map(float, times)) * 1e3}


def _lossy(figure: Figure, length: float, trial: Trial) -> Sample:
    return {figure: trial.pods.load("download", warmup=2, length=length)["bytes_per_second"] / _MIB}


def _narrow(bulk: str, direction: str, trial: Trial) -> Sample:
    carrier = trial.pods if bulk == "pods" else trial.streams
    with ThreadPoolExecutor() as beside:
        copy = beside.submit(carrier.load, direction, warmup=1, length=1.5)
        echo = trial.streams.load("echo", "--interval", "0.005", warmup=1, length=1.5)
    name = f"{bulk}_{direction}".upper()
    return {
        Figure[f"{name}_P99"]: echo["p99"] * 1e3,
        Figure[f"{name}_RATE"]: copy.result()["bytes_per_second"] / _MIB,
    }


def _lossy_measure(control: str, length: float) -> Measure:
    take = partial(_lossy, Figure[f"{control.upper()}_RATE"], length)
    return Measure(f"lossy-{control}", take, 3, Uplink(control, False, _LOSS, control))


_NARROW = Uplink("narrow", is_narrow=True)

MEASURES = (
    Measure("tcp-one", partial(_bulk, Figure.RATE, Figure.CPU)),
    Measure("tcp-ipv6", partial(_bulk, Figure.IPV6_RATE, Figure.IPV6_CPU, is_v6=True), 3),
    Measure("tcp-many", partial(_bulk, Figure.MANY_RATE, Figure.MANY_CPU, streams=_MANY), 3),
    Measure("udp-small", partial(_udp, Figure.DATAGRAMS, 64)),
    Measure("udp-large", partial(_udp, Figure.LARGE_DATAGRAMS, 1200), 3),
    Measure("ping", _ping),
    _lossy_measure("bbr", 4),
    # Its rate follows from a few losses a second, so it needs longer.
    _lossy_measure("cubic", 8),
    *(
        Measure(f"narrow-{bulk}-{way}", partial(_narrow, bulk, way), 3, _NARROW, POSTERN)
        for way in ("download", "upload")
        for bulk in ("pods", "stream")
    ),
)
