"""What Postern is to achieve. Most bounds are multiples of a figure from the same run."""

from dataclasses import dataclass
from enum import StrEnum

from bench.figures import Figure
from bench.peers import DIRECT, HAPROXY, OPENSSH, POSTERN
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
    """Bounds `figure` by `factor` times the highest of the `rivals`, or by `factor` itself."""

    figure: Figure
    side: Side
    factor: float
    rivals: tuple[str, ...] = ()
    yardstick: Figure | None = None  # The rivals' figure, if it is a different one.

    def __str__(self) -> str:
        if not self.rivals:
            return f"{self.side} {self.factor:g}"
        factor = "" if self.factor == 1 else f"{self.factor:g} × "
        reference = self.yardstick.name.lower() if self.yardstick else " and ".join(self.rivals)
        return f"{self.side} {factor}{reference}"

    def judge(self, results: Results) -> Verdict | None:
        """None unless the run measured every figure that this needs."""
        value = results.median(self.figure, POSTERN)
        medians = [results.median(self.yardstick or self.figure, rival) for rival in self.rivals]
        if value is None or None in medians:
            return None
        bound = self.factor * max(filter(None, medians), default=1)
        met = value <= bound if self.side is Side.AT_MOST else value >= bound
        return Verdict(value, bound, met)


# "Unaffected", less the spread between two short samples on a shared machine.
_UNAFFECTED_PERCENT = 75

TARGETS = (
    Target(Figure.DOWNLOAD_CPU, Side.AT_MOST, 1, (HAPROXY,)),
    Target(Figure.UPLOAD_CPU, Side.AT_MOST, 1, (HAPROXY,)),
    Target(Figure.DOWNLOAD_RATE, Side.AT_LEAST, 1, (OPENSSH, HAPROXY)),
    Target(Figure.UPLOAD_RATE, Side.AT_LEAST, 1, (OPENSSH, HAPROXY)),
    Target(Figure.BUSY_DOWNLOAD_P99, Side.AT_MOST, 0.5, (OPENSSH,)),
    Target(Figure.BUSY_UPLOAD_P99, Side.AT_MOST, 0.5, (OPENSSH,)),
    Target(Figure.NARROW_DOWNLOAD_P99, Side.AT_MOST, 0.5, (OPENSSH,)),
    Target(Figure.NARROW_UPLOAD_P99, Side.AT_MOST, 0.5, (OPENSSH,)),
    Target(Figure.DISTANT_DOWNLOAD_RATE, Side.AT_LEAST, 0.8, (DIRECT,)),
    Target(Figure.DISTANT_UPLOAD_RATE, Side.AT_LEAST, 0.8, (DIRECT,)),
    Target(Figure.DIAL_RATE, Side.AT_LEAST, 0.25, (DIRECT,)),
    Target(Figure.UNREAD_SERVER_GROWTH, Side.AT_MOST, 16),
    Target(Figure.UNREAD_AGENT_GROWTH, Side.AT_MOST, 16),
    Target(Figure.UNREAD_STREAM_SHARE, Side.AT_LEAST, _UNAFFECTED_PERCENT),
    Target(Figure.UNREAD_DIAL_SHARE, Side.AT_LEAST, _UNAFFECTED_PERCENT),
    Target(Figure.IDLE_AGENT_MEMORY, Side.AT_MOST, 12),
    Target(Figure.FLEET_MEMORY, Side.AT_MOST, 40),
    Target(Figure.JOIN_CPU, Side.AT_MOST, 0.25, (POSTERN,), Figure.SCRYPT),
)
