"""What one user's flood costs another user, beyond what it costs the API server."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from bench.gateway.door import Door
from bench.gateway.figures import Figure, Sample
from bench.gateway.reading import Reading
from bench.gateway.trial import Trial

_STREAMS = 250  # All that Postern allows on one connection.
_LONGEST_FLOOD = 300


def measure(victim: Trial) -> Sample:
    cluster, resource = victim.cluster, victim.cluster.small_object
    probe = replace(victim, door=Door.of(cluster.apiserver), credential=cluster.prober)
    flood = replace(victim, credential=cluster.flooder).in_background(
        resource.path,
        "flood",
        *("--connections", victim.settings.flood_connections, "--streams", _STREAMS),
        *("--warmup", "0.5", "--seconds", _LONGEST_FLOOD),
    )

    quiet, upstream_quiet = _p99_side_by_side(victim, probe)
    with flood:
        flood.wait_for_log("flooding")
        flooded, upstream_flooded = _p99_side_by_side(victim, probe)
        flood.write("stop\n")
        answers = Reading.verified(flood.wait_for_log(r"^\{.*")[0], resource, may_refuse=True)

    slowdown = max(upstream_flooded - upstream_quiet, 0)
    return {
        Figure.QUIET_P99: quiet,
        Figure.FLOODED_P99: flooded,
        Figure.UPSTREAM_SLOWDOWN: slowdown,
        Figure.ALLOWANCE: 2 * quiet + slowdown,
        Figure.FLOOD_SERVED: answers.rate(200),
        Figure.FLOOD_REFUSED: answers.rate(429),
    }


def _p99_side_by_side(*clients: Trial) -> list[float]:
    """In ms."""

    def p99(client: Trial) -> float:
        resource = client.cluster.small_object
        return client.load(resource, "probe", "--interval", "0.005", length=2.5).p99 * 1e3

    with ThreadPoolExecutor() as pool:
        return list(pool.map(p99, clients))
