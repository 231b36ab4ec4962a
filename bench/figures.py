"""The rows of the tunnel's report."""

from enum import Enum

from bench.links import DISTANT_ROUND_TRIP_MS, NARROW_MBITS

UNREAD_STREAMS = 20

_DOWN = "node to server"
_UP = "server to node"
_NARROW = f"{NARROW_MBITS} Mbit/s"
_DISTANT = f"One stream over {DISTANT_ROUND_TRIP_MS} ms"
_UNREAD = f"{UNREAD_STREAMS} unread streams"


class Figure(Enum):
    DOWNLOAD_RATE = f"One stream, {_DOWN}, MiB/s"
    UPLOAD_RATE = f"One stream, {_UP}, MiB/s"
    DOWNLOAD_CPU = f"CPU s per GiB, both ends, {_DOWN}"
    DOWNLOAD_SERVER_CPU = f"CPU s per GiB, server alone, {_DOWN}"
    UPLOAD_CPU = f"CPU s per GiB, both ends, {_UP}"
    UPLOAD_SERVER_CPU = f"CPU s per GiB, server alone, {_UP}"
    RESUMPTION_DOWNLOAD_CPU = f"Resumption's cost: CPU s per GiB, both ends, {_DOWN}"
    RESUMPTION_UPLOAD_CPU = f"Resumption's cost: CPU s per GiB, both ends, {_UP}"
    ECHO_P50 = "Echo p50, µs"
    BUSY_DOWNLOAD_P99 = f"Echo p99 beside bulk, {_DOWN}, ms"
    BUSY_DOWNLOAD_RATE = f"Bulk beside that echo, {_DOWN}, MiB/s"
    BUSY_UPLOAD_P99 = f"Echo p99 beside bulk, {_UP}, ms"
    BUSY_UPLOAD_RATE = f"Bulk beside that echo, {_UP}, MiB/s"
    NARROW_DOWNLOAD_P99 = f"{_NARROW}: echo p99 beside bulk, {_DOWN}, ms"
    NARROW_DOWNLOAD_RATE = f"{_NARROW}: bulk beside that echo, {_DOWN}, MiB/s"
    NARROW_UPLOAD_P99 = f"{_NARROW}: echo p99 beside bulk, {_UP}, ms"
    NARROW_UPLOAD_RATE = f"{_NARROW}: bulk beside that echo, {_UP}, MiB/s"
    LONG_COPY_P99 = f"{_NARROW}: echo p99 a minute into bulk, {_DOWN}, ms"
    DISTANT_DOWNLOAD_RATE = f"{_DISTANT}, {_DOWN}, MiB/s"
    DISTANT_UPLOAD_RATE = f"{_DISTANT}, {_UP}, MiB/s"
    DIAL_RATE = "Dial, echo, close, one at a time, per s"
    UNREAD_SERVER_GROWTH = f"{_UNREAD}: server's growth, MiB"
    UNREAD_AGENT_GROWTH = f"{_UNREAD}: agent's growth, MiB"
    UNREAD_STREAM_SHARE = f"{_UNREAD}: another stream's rate, % of usual"
    UNREAD_DIAL_SHARE = f"{_UNREAD}: dial rate, % of usual"
    HALF_CLOSE = "Half-close"
    IDLE_AGENT_MEMORY = "Idle agent, MiB resident"
    FLEET_MEMORY = "Server memory per idle agent, KiB"
    JOIN_CPU = "Server CPU per join, ms"
    SCRYPT = "One scrypt(2^15, 8, 1), ms"
    SSH_DOWNLOAD_RATE = f"SSH dialer: one stream, {_DOWN}, MiB/s"
    SSH_UPLOAD_RATE = f"SSH dialer: one stream, {_UP}, MiB/s"
    SSH_DOWNLOAD_SERVER_CPU = f"SSH dialer: CPU s per GiB, server alone, {_DOWN}"
    SSH_UPLOAD_SERVER_CPU = f"SSH dialer: CPU s per GiB, server alone, {_UP}"
    REMOTEDIALER_DOWNLOAD_RATE = f"remotedialer: one stream, {_DOWN}, MiB/s"
    REMOTEDIALER_UPLOAD_RATE = f"remotedialer: one stream, {_UP}, MiB/s"
    REMOTEDIALER_DOWNLOAD_SERVER_CPU = f"remotedialer: CPU s per GiB, server alone, {_DOWN}"
    REMOTEDIALER_UPLOAD_SERVER_CPU = f"remotedialer: CPU s per GiB, server alone, {_UP}"


Sample = dict[Figure, float]
