"""What the tunnel is to achieve. Most bounds are multiples of a figure from the same run."""

from bench.figures import Figure
from bench.names import (
    DIRECT,
    HAPROXY,
    HAPROXY_64K,
    NO_RESUME,
    OPENSSH,
    OPENSSH_TTY,
    POSTERN,
    REMOTEDIALER,
)
from bench.verdicts import Side, Target

# "Unaffected", less the spread between two short samples on a shared machine.
_UNAFFECTED_PERCENT = 75
_TUNNELS = (OPENSSH, OPENSSH_TTY, HAPROXY, HAPROXY_64K)

TARGETS = (
    Target(Figure.DOWNLOAD_CPU, Side.AT_MOST, 0.85, _TUNNELS),
    Target(Figure.UPLOAD_CPU, Side.AT_MOST, 0.85, _TUNNELS),
    Target(Figure.RESUMPTION_DOWNLOAD_CPU, Side.AT_MOST, 1.05, (NO_RESUME,)),
    Target(Figure.RESUMPTION_UPLOAD_CPU, Side.AT_MOST, 1.05, (NO_RESUME,)),
    Target(Figure.DOWNLOAD_RATE, Side.AT_LEAST, 1, _TUNNELS),
    Target(Figure.UPLOAD_RATE, Side.AT_LEAST, 1, _TUNNELS),
    Target(Figure.BUSY_DOWNLOAD_P99, Side.AT_MOST, 0.5, (OPENSSH,)),
    Target(Figure.BUSY_UPLOAD_P99, Side.AT_MOST, 0.5, (OPENSSH,)),
    Target(Figure.NARROW_DOWNLOAD_P99, Side.AT_MOST, 0.5, (OPENSSH,)),
    Target(Figure.NARROW_UPLOAD_P99, Side.AT_MOST, 0.5, (OPENSSH,)),
    Target(Figure.LONG_COPY_P99, Side.AT_MOST, 0.5, (OPENSSH,)),
    Target(Figure.DISTANT_DOWNLOAD_RATE, Side.AT_LEAST, 0.9, (DIRECT,)),
    Target(Figure.DISTANT_UPLOAD_RATE, Side.AT_LEAST, 0.9, (DIRECT,)),
    Target(Figure.DIAL_RATE, Side.AT_LEAST, 1, _TUNNELS),
    Target(Figure.UNREAD_SERVER_GROWTH, Side.AT_MOST, 16),
    Target(Figure.UNREAD_AGENT_GROWTH, Side.AT_MOST, 16),
    Target(Figure.UNREAD_STREAM_SHARE, Side.AT_LEAST, _UNAFFECTED_PERCENT),
    Target(Figure.UNREAD_DIAL_SHARE, Side.AT_LEAST, _UNAFFECTED_PERCENT),
    Target(Figure.IDLE_AGENT_MEMORY, Side.AT_MOST, 20),
    Target(Figure.FLEET_MEMORY, Side.AT_MOST, 48),
    Target(Figure.JOIN_CPU, Side.AT_MOST, 0.25, (POSTERN,), Figure.SCRYPT),
    Target(Figure.SSH_DOWNLOAD_RATE, Side.AT_LEAST, 0.7, (OPENSSH,)),
    Target(Figure.SSH_UPLOAD_RATE, Side.AT_LEAST, 0.7, (OPENSSH,)),
    Target(Figure.REMOTEDIALER_DOWNLOAD_SERVER_CPU, Side.AT_MOST, 0.5, (REMOTEDIALER,)),
    Target(Figure.REMOTEDIALER_UPLOAD_SERVER_CPU, Side.AT_MOST, 0.5, (REMOTEDIALER,)),
)
