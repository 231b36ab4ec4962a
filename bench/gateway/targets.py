"""What the gateway is to achieve. Most bounds are figures from the same run."""

from bench.gateway.figures import Figure
from bench.names import DIRECT, HAPROXY, HAPROXY_64K, POSTERN
from bench.verdicts import Side, Target

_HAPROXIES = (HAPROXY, HAPROXY_64K)

TARGETS = (
    Target(Figure.CERTIFICATE_SERIAL_CPU, Side.AT_MOST, 1, _HAPROXIES),
    Target(Figure.TOKEN_SERIAL_CPU, Side.AT_MOST, 1, _HAPROXIES),
    Target(Figure.CERTIFICATE_PARALLEL_CPU, Side.AT_MOST, 0.75, _HAPROXIES),
    Target(Figure.TOKEN_PARALLEL_CPU, Side.AT_MOST, 0.75, _HAPROXIES),
    Target(Figure.WATCH_GROWTH, Side.AT_MOST, 1, (HAPROXY,)),
    Target(Figure.WATCH_TOTAL, Side.AT_MOST, 1, (HAPROXY,)),
    Target(Figure.CHURN_CPU, Side.AT_MOST, 0.5, (DIRECT,)),
    Target(Figure.CHURN_API_SERVER_CPU, Side.AT_MOST, 0.2, (DIRECT,)),
    Target(Figure.LIST_GROWTH, Side.AT_MOST, 8),
    Target(Figure.FLOODED_P99, Side.AT_MOST, 1, (POSTERN,), Figure.ALLOWANCE),
)
