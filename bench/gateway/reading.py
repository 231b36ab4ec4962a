"""What one of postern-load's HTTP clients saw."""

import json
from dataclasses import dataclass
from typing import Self

from bench.gateway.cluster import Resource
from bench.load_client import LoadFailed


@dataclass(frozen=True)
class Reading:
    statuses: dict[str, int]  # Status 0 is a stream that was reset.
    bytes: int  # In the bodies that came with status 200.
    p50: float
    p99: float
    seconds: float
    cpu_seconds: float

    @classmethod
    def verified(cls, line: str, resource: Resource, *, may_refuse: bool = False) -> Self:
        """Raises unless each answer was the whole resource: an error is cheaper to serve."""
        reading = cls(**json.loads(line))
        if set(reading.statuses) - ({"200", "429"} if may_refuse else {"200"}):
            raise LoadFailed(f"the answers, by status, were {reading.statuses}")
        if reading.bytes < reading.count(200) * resource.size:
            raise LoadFailed(f"{reading.count(200)} answers held only {reading.bytes} bytes")
        return reading

    def count(self, status: int) -> int:
        return self.statuses.get(str(status), 0)

    def rate(self, status: int) -> float:
        return self.count(status) / self.seconds
