"""What each stream is to carry and how it is to end, and the judging of what arrives."""

import asyncio
import random
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum

from tests.soak.ends import Cut, End

WRONG_BYTE = "a wrong byte"
WRONG_NODE = "a stream through the wrong node"
FALSE_END = "a cut reported as a clean end"
NEEDLESS_CUT = "a stream refused or cut with no cause"
HANG = "a stream that never ended"

_NOISE = random.Random(0).randbytes(16 << 20)
_MOST_EXAMPLES = 5


class Ending(StrEnum):
    CLOSE = "closed"
    CALLER_RESET = "reset by the caller"
    TARGET_RESET = "reset by the target"
    CANCEL = "cancelled while dialling"


@dataclass(slots=True)
class Flow:
    """One direction of a stream: a stretch of the noise, from a place of its own."""

    start: int
    size: int
    received: int = 0
    closed: bool = False  # By its sender, after the last byte.
    whole: bool = False

    @staticmethod
    def drawn(chance: random.Random) -> "Flow":
        (largest,) = chance.choices((1, 2 << 10, 64 << 10, 2 << 20), (50, 800, 147, 3))
        return Flow(chance.randrange(len(_NOISE) - largest), chance.randrange(largest))

    def stretch(self, begin: int, end: int) -> bytes:
        return _NOISE[slice(self.start + begin, self.start + min(end, self.size))]


@dataclass(slots=True)
class Plan:
    number: int
    node: int
    ending: Ending
    up: Flow
    down: Flow
    over_egress: bool
    pause: float  # Before a reset or a cancel.
    hold: asyncio.Event | None  # Both ends stop halfway, until this is set.
    target: asyncio.Task[None] | None = None
    trouble: str = ""

    def __str__(self) -> str:
        door = "the egress socket" if self.over_egress else "HTTP/2"
        what = f"stream {self.number} to node {self.node} over {door}, to be {self.ending}"
        return f"{what}: up {self.up}, down {self.down} {self.trouble}"


@dataclass
class Ledger:
    plans: list[Plan] = field(default_factory=list)
    outcomes: Counter[str] = field(default_factory=Counter)
    violations: Counter[str] = field(default_factory=Counter)
    examples: list[str] = field(default_factory=list)
    bytes_checked: int = 0

    def violate(self, rule: str, detail: object) -> None:
        self.violations[rule] += 1
        if self.violations[rule] <= _MOST_EXAMPLES:
            self.examples.append(f"{rule}: {detail}")

    async def play(self, end: End, plan: Plan, *, as_caller: bool) -> None:
        """Sends and receives at once, until this end has finished, been cut, or is to reset."""
        outgoing, incoming = (plan.up, plan.down) if as_caller else (plan.down, plan.up)
        resets = plan.ending is (Ending.CALLER_RESET if as_caller else Ending.TARGET_RESET)
        sending = asyncio.create_task(self._send(end, plan, outgoing, closes=not resets))
        receiving = asyncio.create_task(self._receive(end, plan, incoming))
        try:
            if resets:
                await sending
                await asyncio.sleep(plan.pause)
            elif await receiving:
                await sending
        finally:
            # They must have let go of the socket before it is closed.
            if unfinished := [task for task in (sending, receiving) if task.cancel()]:
                await asyncio.wait(unfinished)

    async def _send(self, end: End, plan: Plan, flow: Flow, closes: bool) -> None:
        with suppress(Cut):  # The reader sees it too.
            half = flow.size // 2 if plan.hold else 0
            if plan.hold:
                await end.write(flow.stretch(0, half))
                await plan.hold.wait()
            await end.write(flow.stretch(half, flow.size))
            if closes:
                flow.closed = True
                end.close_write()

    async def _receive(self, end: End, plan: Plan, flow: Flow) -> bool:
        try:
            while data := await end.read():
                if data != flow.stretch(flow.received, flow.received + len(data)):
                    self.violate(WRONG_BYTE, plan)
                    return False
                flow.received += len(data)
                self.bytes_checked += len(data)
        except Cut as cut:
            plan.trouble = str(cut)
            return False
        flow.whole = flow.closed and flow.received == flow.size
        if not flow.whole:
            self.violate(FALSE_END, plan)
        return flow.whole
