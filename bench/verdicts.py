"""A target for one of Postern's figures, and whether a run met it."""

import math
from dataclasses import dataclass
from enum import Enum, StrEnum

from bench.names import POSTERN
from bench.results import Results


class Side(StrEnum):
    AT_MOST = "at most"
    AT_LEAST = "at least"


@dataclass(frozen=True)
class Verdict:
    value: float
    bound: float
    met: bool

    @property
    def ratio(self) -> float:
        return self.value / self.bound


@dataclass(frozen=True)
class Target:
    """Bounds `figure` by `factor` times the best of the `rivals`, or by `factor` itself."""

    figure: Enum
    side: Side
    factor: float
    rivals: tuple[str, ...] = ()
    yardstick: Enum | None = None  # The rivals' figure, if it is a different one.
    subject: str = POSTERN  # The peer that is judged.
    ceiling: float = math.inf  # The bound is never above this, whatever the rivals do.

    def __str__(self) -> str:
        if not self.rivals:
            return f"{self.side} {self.factor:g}"
        factor = "" if self.factor == 1 else f"{self.factor:g} × "
        rivals = ("the best of " if len(self.rivals) > 1 else "") + ", ".join(self.rivals)
        reference = self.yardstick.name.lower() if self.yardstick else rivals
        ceiling = f", and {self.ceiling:g}" if self.ceiling < math.inf else ""
        return f"{self.side} {factor}{reference}{ceiling}"

    def judge(self, results: Results) -> Verdict | None:
        """None unless the run measured every figure that this needs."""
        value = results.median(self.figure, self.subject)
        medians = [results.median(self.yardstick or self.figure, rival) for rival in self.rivals]
        if value is None or None in medians:
            return None
        best = min if self.side is Side.AT_MOST else max
        bound = min(self.factor * best(filter(None, medians), default=1), self.ceiling)
        met = value <= bound if self.side is Side.AT_MOST else value >= bound
        return Verdict(value, bound, met)
