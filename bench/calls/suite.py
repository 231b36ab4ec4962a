"""A call that is timed, and the lab that several calls share."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from enum import Enum
from typing import Generic, TypeVar

from bench.names import POSTERN
from bench.rounds import Named
from bench.verdicts import Target

Lab = TypeVar("Lab")


@dataclass(frozen=True)
class Call(Generic[Lab]):
    """A measure of one figure, which is a cost: less is better."""

    figure: Enum
    take: Callable[[Lab, str], float]  # For the peer of that name.
    rounds: int = 5
    is_compared: bool = True  # With the rival.

    @property
    def name(self) -> str:
        return self.figure.name.lower().replace("_", "-")

    def applies_to(self, peer: Named) -> bool:
        return self.is_compared or peer.name == POSTERN


@dataclass(frozen=True)
class Suite(Generic[Lab]):
    set_up: Callable[[Namespace, ExitStack], Lab]
    rival: str
    calls: Sequence[Call[Lab]]
    targets: Sequence[Target] = ()
    obstacle: Callable[[], str | None] = lambda: None

    @property
    def peers(self) -> tuple[str, str]:
        return POSTERN, self.rival
