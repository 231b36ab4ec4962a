"""What is measured. Each measure takes one sample through a tunnel that is ready."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from bench import fleet, links, openssh, peers, remotedialer
from bench.figures import UNREAD_STREAMS, Figure, Sample
from bench.load_client import LoadFailed
from bench.names import NO_RESUME, OPENSSH, POSTERN, REMOTEDIALER
from bench.trial import Trial
from bench.tunnel import Peer
from bench.usage import cpu_seconds, resident_bytes

_MIB = 2**20
_GIB = 2**30
_DIRECTIONS = ("download", "upload")

# Upstream's client loses an upload's answer if that comes while it has paused its server.
REMOTEDIALER_PEER = Peer(REMOTEDIALER, remotedialer.start, guest=True, spare_attempts=4)


@dataclass(frozen=True)
class Measure:
    name: str
    take: Callable[[Trial], Sample]
    rounds: int = 5  # Fewer for those that are slow and steady.
    link: links.LinkMaker = links.loopback
    only_for: str | None = None
    with_tuned: bool = False
    # If there are any, only the peers of these names take part, and these are run in their place.
    stand_ins: tuple[Peer, ...] = ()

    @property
    def needs_root(self) -> bool:
        return self.link is not links.loopback

    @property
    def needs_remotedialer(self) -> bool:
        return REMOTEDIALER_PEER in self.stand_ins

    def applies_to(self, peer: Peer) -> bool:
        if self.stand_ins:
            return any(each.name == peer.name for each in self.stand_ins)
        if peer.tuned:
            return self.with_tuned
        unfit = peer.guest or (self.needs_root and peer.loopback_only)
        return self.only_for in (None, peer.name) and not unfit

    def stand_in_for(self, peer: Peer) -> Peer:
        return next((each for each in self.stand_ins if each.name == peer.name), peer)


def _bulk(direction: str, trial: Trial) -> Sample:
    ends = trial.tunnel.server_pids, trial.tunnel.agent_pids
    before = [cpu_seconds(pids) for pids in ends]
    reading = trial.load(direction)
    server, agent = (cpu_seconds(pids) - start for pids, start in zip(ends, before))

    prefix, gibibytes = direction.upper(), reading["bytes"] / _GIB
    sample = {Figure[f"{prefix}_RATE"]: reading["bytes_per_second"] / _MIB}
    if all(ends):
        sample[Figure[f"{prefix}_CPU"]] = (server + agent) / gibibytes
    if trial.tunnel.server_pids:
        sample[Figure[f"{prefix}_SERVER_CPU"]] = server / gibibytes
    return sample


def _dialer_bulk(dialer: str, direction: str, trial: Trial) -> Sample:
    sample = _bulk(direction, trial)
    names = f"{direction.upper()}_RATE", f"{direction.upper()}_SERVER_CPU"
    return {Figure[f"{dialer.upper()}_{name}"]: sample[Figure[name]] for name in names}


def _dialer_measures(dialer: str, *stand_ins: Peer) -> Iterator[Measure]:
    """One stream each way, by a protocol that is not Postern's own."""
    for way in _DIRECTIONS:
        yield Measure(f"{dialer}-{way}", partial(_dialer_bulk, dialer, way), stand_ins=stand_ins)


def _resumption(direction: str, trial: Trial) -> Sample:
    name = f"{direction.upper()}_CPU"
    return {Figure[f"RESUMPTION_{name}"]: _bulk(direction, trial)[Figure[name]]}


def _resumption_measures() -> Iterator[Measure]:
    """More rounds than usual, since the margin is far below the spread between samples."""
    pair = peers.BUILT_IN[POSTERN], peers.BUILT_IN[NO_RESUME]
    for way in _DIRECTIONS:
        yield Measure(f"resumption-{way}", partial(_resumption, way), 11, stand_ins=pair)


def _echo(trial: Trial) -> Sample:
    return {Figure.ECHO_P50: trial.load("echo", length=0.25)["p50"] * 1e6}


def _busy(direction: str, trial: Trial) -> Sample:
    reading = trial.load("echo-beside", "--bulk", direction, "--interval", "0.001")
    return {
        Figure[f"BUSY_{direction.upper()}_P99"]: reading["p99"] * 1e3,
        Figure[f"BUSY_{direction.upper()}_RATE"]: reading["bytes_per_second"] / _MIB,
    }


def _narrow(direction: str, trial: Trial) -> Sample:
    command = "echo-beside", "--bulk", direction, "--interval", "0.005"
    reading = trial.load(*command, warmup=1, length=1.5)
    return {
        Figure[f"NARROW_{direction.upper()}_P99"]: reading["p99"] * 1e3,
        Figure[f"NARROW_{direction.upper()}_RATE"]: reading["bytes_per_second"] / _MIB,
    }


def _long_copy(trial: Trial) -> Sample:
    command = "echo-beside", "--bulk", "download", "--interval", "0.005"
    # By then, every recent ping has waited behind the copy.
    return {Figure.LONG_COPY_P99: trial.load(*command, warmup=60, length=3)["p99"] * 1e3}


def _distant(direction: str, trial: Trial) -> Sample:
    # Thirty round trips for the windows to open, and twenty that count.
    reading = trial.load(direction, warmup=1.5)
    return {Figure[f"DISTANT_{direction.upper()}_RATE"]: reading["bytes_per_second"] / _MIB}


def _dial(trial: Trial) -> Sample:
    return {Figure.DIAL_RATE: trial.load("dial", length=0.5)["dials_per_second"]}


def _unread(trial: Trial) -> Sample:
    ends = {
        Figure.UNREAD_SERVER_GROWTH: trial.tunnel.server_pids,
        Figure.UNREAD_AGENT_GROWTH: trial.tunnel.agent_pids,
    }
    before = {figure: resident_bytes(pids) for figure, pids in ends.items() if pids}
    with trial.stalled(UNREAD_STREAMS):
        growth = {end: (resident_bytes(ends[end]) - before[end]) / _MIB for end in before}
        beside = _neighbours(trial)
    # Taken last, since the buffers that this load leaves behind would hide some of the growth.
    usual = _neighbours(trial)
    # A tunnel that never recovers has no usual rate.
    shares = {kind: 100 * beside[kind] / rate if rate else 0 for kind, rate in usual.items()}
    return growth | shares


def _neighbours(trial: Trial) -> Sample:
    """The rates of a bulk stream and of dials. One that hangs or fails has a rate of zero."""

    def rate(command: str, key: str) -> float:
        try:
            return trial.load(command, "--patience", 2, warmup=0.05, length=0.3)[key]
        except LoadFailed:
            return 0

    return {
        Figure.UNREAD_STREAM_SHARE: rate("download", "bytes_per_second"),
        Figure.UNREAD_DIAL_SHARE: rate("dial", "dials_per_second"),
    }


def _half_close(trial: Trial) -> Sample:
    try:
        trial.load("half-close", "--patience", 2)
    except LoadFailed:
        return {Figure.HALF_CLOSE: False}
    return {Figure.HALF_CLOSE: True}


def _idle(trial: Trial) -> Sample:
    if not trial.tunnel.agent_pids:
        return {}
    time.sleep(0.5)
    return {Figure.IDLE_AGENT_MEMORY: resident_bytes(trial.tunnel.agent_pids) / _MIB}


MEASURES = (
    *(Measure(f"bulk-{way}", partial(_bulk, way), with_tuned=True) for way in _DIRECTIONS),
    *_resumption_measures(),
    Measure("echo", _echo, with_tuned=True),
    *(Measure(f"busy-{way}", partial(_busy, way), with_tuned=True) for way in _DIRECTIONS),
    *(Measure(f"narrow-{way}", partial(_narrow, way), 3, links.narrow) for way in _DIRECTIONS),
    Measure("long-copy", _long_copy, 1, links.narrow),
    *(Measure(f"distant-{way}", partial(_distant, way), 2, links.distant) for way in _DIRECTIONS),
    Measure("dial", _dial, with_tuned=True),
    Measure("unread", _unread, 3),
    Measure("half-close", _half_close, 1),
    Measure("idle", _idle, 1),
    Measure("fleet", fleet.measure, 1, only_for=POSTERN),
    *_dialer_measures(
        "ssh", Peer(POSTERN, openssh.start_postern), Peer(OPENSSH, openssh.start_local_forward)
    ),
    *_dialer_measures(REMOTEDIALER, Peer(POSTERN, remotedialer.start_postern), REMOTEDIALER_PEER),
)
