"""What is measured. Each sample gets a new proxy, so none inherits another's buffers."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from bench.gateway import churn, flood
from bench.gateway.cluster import WATCH_PATH, Cluster
from bench.gateway.door import Peer, Site
from bench.gateway.figures import IN_FLIGHT, WATCHES, Figure, Sample
from bench.gateway.trial import Settings, Trial
from bench.names import DIRECT, HAPROXY, HAPROXY_64K, KUBECTL
from bench.usage import cpu_seconds, peak_resident_bytes, reset_peak, resident_bytes
from tests.lab.api_lab import Credential

_MIB = 2**20
_WATCHES_PER_CONNECTION = 100
_SLOW_MEGABYTES_PER_SECOND = 20
_SETTLE_SECONDS = 1


@dataclass(frozen=True)
class Measure:
    name: str
    take: Callable[[Trial], Sample]
    rounds: int = 5  # Fewer for those that are slow and steady.
    by_token: bool = False
    not_for: tuple[str, ...] = ()

    def applies_to(self, peer: Peer) -> bool:
        return peer.name not in self.not_for


def take_sample(settings: Settings, cluster: Cluster, measure: Measure, peer: Peer) -> Sample:
    credential: Credential = cluster.token if measure.by_token else cluster.user
    with peer.start(Site(cluster, credential, settings.server_flags)) as door:
        return measure.take(Trial(settings, cluster, door, credential))


def _get(prefix: str, streams: int, trial: Trial) -> Sample:
    command = "get", "--streams", streams, "--cpu-of", trial.door.pid
    reading = trial.load(trial.cluster.small_object, *command, length=0.7)
    if streams == 1:
        sample = {Figure[f"{prefix}_P50"]: reading.p50 * 1e6}
    else:
        sample = {Figure[f"{prefix}_P99"]: reading.p99 * 1e3}
        sample[Figure[f"{prefix}_RATE"]] = reading.rate(200)
    if trial.door.pid:
        sample[Figure[f"{prefix}_CPU"]] = reading.cpu_seconds / reading.count(200) * 1e6
    return sample


def _get_measure(credential: str, pace: str, streams: int) -> Measure:
    take = partial(_get, f"{credential}_{pace}".upper(), streams)
    return Measure(f"get-{credential}-{pace}", take, by_token=credential == "token")


def _watches(trial: Trial) -> Sample:
    pids = [trial.door.pid]
    connections = WATCHES // _WATCHES_PER_CONNECTION
    command = "watch", "--connections", connections, "--streams", _WATCHES_PER_CONNECTION

    def resident_after(events: int) -> int:
        client.wait_for_log(f'"watches": {WATCHES}, "events": {events}')
        time.sleep(_SETTLE_SECONDS)
        return resident_bytes(pids)

    idle = _resident_when_warm(trial)
    with trial.in_background(WATCH_PATH, *command) as client:
        opened = resident_after(events=1)
        # This also proves that every watch was still open when it was weighed.
        cpu_before = cpu_seconds(pids)
        trial.cluster.change_watched_object()
        notified = resident_after(events=2)
        cpu = cpu_seconds(pids) - cpu_before
    return {
        Figure.WATCH_GROWTH: (opened - idle) / _MIB,
        Figure.WATCH_TOTAL: opened / _MIB,
        Figure.BROADCAST_TOTAL: notified / _MIB,
        Figure.BROADCAST_CPU: cpu / WATCHES * 1e6,
    }


def _slow_list(trial: Trial) -> Sample:
    resource = trial.cluster.large_list
    idle = _resident_when_warm(trial)
    reset_peak(trial.door.pid)
    trial.load(resource, "read-slowly", "--rate", _SLOW_MEGABYTES_PER_SECOND)
    return {Figure.LIST_GROWTH: (peak_resident_bytes(trial.door.pid) - idle) / _MIB}


def _resident_when_warm(trial: Trial) -> int:
    """After some small requests, so that code which is paged in does not count as growth."""
    trial.load(trial.cluster.small_object, "get", length=0.1)
    return resident_bytes([trial.door.pid])


MEASURES = (
    _get_measure("certificate", "serial", 1),
    _get_measure("token", "serial", 1),
    _get_measure("certificate", "parallel", IN_FLIGHT),
    _get_measure("token", "parallel", IN_FLIGHT),
    # `kubectl proxy` is one user to the API server, whoever calls it.
    Measure("flood", flood.measure, 3, not_for=(DIRECT, HAPROXY_64K, KUBECTL)),
    Measure("watches", _watches, 1, not_for=(DIRECT, HAPROXY_64K)),
    Measure("churn", churn.measure, 3, not_for=(HAPROXY, HAPROXY_64K, KUBECTL)),
    Measure("list", _slow_list, 1, not_for=(DIRECT, HAPROXY_64K)),
)
