"""The samples of one run."""

import statistics
from dataclasses import dataclass, field

from bench.figures import Figure, Sample


@dataclass
class Results:
    samples: dict[Figure, dict[str, list[float]]] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def add(self, peer: str, sample: Sample) -> None:
        for figure, value in sample.items():
            self.samples.setdefault(figure, {}).setdefault(peer, []).append(value)

    def median(self, figure: Figure, peer: str) -> float | None:
        values = self.samples.get(figure, {}).get(peer)
        return statistics.median(values) if values else None
