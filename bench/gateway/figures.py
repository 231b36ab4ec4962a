"""The rows of the gateway's report."""

from enum import Enum

IN_FLIGHT = 16
WATCHES = 10_000
LIST_MEGABYTES = 100
CHURN_WATCHES = 1000
CHURN_CHANGES = 60

_MANY = f"{IN_FLIGHT} in flight"
_WATCHES = f"{WATCHES:,} watches"
_CHURN = f"{CHURN_WATCHES:,} watches of Services, {CHURN_CHANGES} changes"


class Figure(Enum):
    CERTIFICATE_SERIAL_CPU = "CPU µs per GET, certificate, one at a time"
    TOKEN_SERIAL_CPU = "CPU µs per GET, token, one at a time"
    CERTIFICATE_PARALLEL_CPU = f"CPU µs per GET, certificate, {_MANY}"
    TOKEN_PARALLEL_CPU = f"CPU µs per GET, token, {_MANY}"
    CERTIFICATE_SERIAL_P50 = "GET p50, certificate, one at a time, µs"
    TOKEN_SERIAL_P50 = "GET p50, token, one at a time, µs"
    CERTIFICATE_PARALLEL_P99 = f"GET p99, certificate, {_MANY}, ms"
    TOKEN_PARALLEL_P99 = f"GET p99, token, {_MANY}, ms"
    CERTIFICATE_PARALLEL_RATE = f"GETs per s, certificate, {_MANY}"
    TOKEN_PARALLEL_RATE = f"GETs per s, token, {_MANY}"
    WATCH_GROWTH = f"{_WATCHES}: growth, MiB"
    WATCH_TOTAL = f"{_WATCHES}: resident, MiB"
    BROADCAST_TOTAL = f"{_WATCHES}: resident after one event to all, MiB"
    BROADCAST_CPU = f"{_WATCHES}: CPU µs per watch for that event"
    CHURN_CPU = f"{_CHURN}: CPU s of the API server and the proxy"
    CHURN_API_SERVER_CPU = f"{_CHURN}: CPU s of the API server"
    LIST_GROWTH = f"{LIST_MEGABYTES} MB list to a slow reader: peak growth, MiB"
    QUIET_P99 = "Victim's p99, quiet, ms"
    FLOODED_P99 = "Victim's p99 in a flood, ms"
    UPSTREAM_SLOWDOWN = "Rise in the API server's own p99 in that flood, ms"
    ALLOWANCE = "Twice the quiet p99, plus that rise, ms"
    FLOOD_SERVED = "The flood's requests served, per s"
    FLOOD_REFUSED = "The flood's requests refused with 429, per s"


Sample = dict[Figure, float]
