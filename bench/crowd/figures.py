"""The rows of the report, and their targets."""

from enum import Enum

from bench.names import PREVIOUS
from bench.verdicts import Side, Target

_LISTS = "Lists at the API server when all kube-proxies restart"


class Figure(Enum):
    SERVICE_LISTS = f"{_LISTS}: Services"
    ENDPOINT_SLICE_LISTS = f"{_LISTS}: EndpointSlices"
    SERVICE_CIDR_LISTS = f"{_LISTS}: ServiceCIDRs"
    NODE_LISTS = f"{_LISTS}: each one's own Node"
    RELIST_SECONDS = "Until all those kube-proxies watch again, s"
    RETURN_CPU = "Server CPU to take all agents back after a restart, s"
    NODE_MEMORY = "Server memory for a whole node, KiB"


Sample = dict[Figure, float]

TARGETS = (
    Target(Figure.SERVICE_LISTS, Side.AT_MOST, 10),
    Target(Figure.ENDPOINT_SLICE_LISTS, Side.AT_MOST, 10),
    Target(Figure.SERVICE_CIDR_LISTS, Side.AT_MOST, 10),
    Target(Figure.RETURN_CPU, Side.AT_MOST, 0.5, (PREVIOUS,)),
    Target(Figure.NODE_MEMORY, Side.AT_MOST, 0.5, (PREVIOUS,)),
)
