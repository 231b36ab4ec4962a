"""The samples of one run."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import TypeVar

# A benchmark lists its figures in an Enum. A name is a key in JSON, and a value is a row's label.
F = TypeVar("F", bound=Enum)


@dataclass
class Results:
    samples: dict[Enum, dict[str, list[float]]] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def add(self, peer: str, sample: Mapping[F, float]) -> None:
        for figure, value in sample.items():
            self.samples.setdefault(figure, {}).setdefault(peer, []).append(value)

    def figures(self) -> list[Enum]:
        """Those that have samples, in the order of their Enum."""
        kinds = dict.fromkeys(type(figure) for figure in self.samples)
        return [figure for kind in kinds for figure in kind if figure in self.samples]

    def median(self, figure: Enum, peer: str) -> float | None:
        values = self.samples.get(figure, {}).get(peer)
        return statistics.median(values) if values else None
