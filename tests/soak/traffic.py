"""The callers and the targets, on one event loop in a thread, so that one ledger sees both ends."""

import asyncio
import random
import socket
import ssl
import threading
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from tests.harness.netns import Namespace
from tests.soak import ledger
from tests.soak.ends import Call, Cut, EgressCall, SocketEnd
from tests.soak.http2 import Connection, TurnedAway
from tests.soak.ledger import Ending, Flow, Ledger, Plan

T = TypeVar("T")

REFUSED, CUT = "refused", "cut by a fault"
_LANES = 64
_PATIENCE = 90  # Seconds in which no stream ends.
_DIGITS = 8
_SHARES = {Ending.CLOSE: 60, Ending.CALLER_RESET: 15, Ending.TARGET_RESET: 15, Ending.CANCEL: 10}


@dataclass
class Door:
    """A server, as its callers see it."""

    address: tuple[str, int]
    tls: ssl.SSLContext  # It offers h2.
    egress_socket: str
    _connection: Connection | None = None
    _connecting: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def call(self, target: str, over_egress: bool) -> Call:
        if over_egress:
            return EgressCall(self.egress_socket, target)
        async with self._connecting:
            if not self._connection or self._connection.is_spent:
                loop, (host, port) = asyncio.get_running_loop(), self.address
                try:
                    made = await loop.create_connection(Connection, host, port, ssl=self.tls)
                except OSError as error:
                    raise Cut(error) from None
                self._connection = made[1]
            return self._connection.call(target)

    def hang_up(self) -> None:
        if self._connection:
            self._connection.retire()


@dataclass(frozen=True)
class Excuses:
    """What a fault may do to callers."""

    refusals: bool = False
    cuts_at: Door | None = None  # Of the streams that came in by this door.

    def cover(self, outcome: str, door: Door) -> bool:
        return {REFUSED: self.refusals, CUT: door is self.cuts_at}.get(outcome, True)


@dataclass
class _Phase:
    quota: int
    excuses: Excuses = Excuses()
    over: asyncio.Event = field(default_factory=asyncio.Event)
    outcomes: Counter[str] = field(default_factory=Counter)
    begun: int = 0


class Traffic:
    def __init__(self, doors: Sequence[Door], seed: int = 0) -> None:
        self.doors = list(doors)
        self.ledger = Ledger()
        self._chance = random.Random(seed)
        self._ports: list[int] = []  # Of each node's target.
        self._listeners: list[socket.socket] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._run(self._abandon())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        for listener in self._listeners:
            listener.close()

    def add_nodes(self, count: int, site: Namespace, detour: Callable[[int], int] = int) -> None:
        """Starts the next nodes' targets. `detour` gives the port to ask for, for a target's."""
        with site.entered():
            listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self._listeners.append(listener)
        self._loop.call_soon_threadsafe(self._loop.add_reader, listener, self._accept, listener)
        self._ports += [detour(listener.getsockname()[1])] * count

    @contextmanager
    def flowing(
        self, streams: int, held: int = 0, excuses: Excuses = Excuses()
    ) -> Iterator[Counter[str]]:
        """Streams come and go while the block runs, and until there have been so many.

        `held` of them stay open from before the block until after it. Yields their outcomes.
        """
        phase = _Phase(streams, excuses)
        self._run(self._begin(phase, held))
        yield phase.outcomes
        self._run(self._finish(phase))
        self.ledger.outcomes += phase.outcomes

    def sweep(self) -> None:
        """One whole stream through every node."""
        phase, nodes = _Phase(0), iter(range(len(self._ports)))

        async def lane() -> None:
            for node in nodes:
                await self._stream(phase, self._plan(Ending.CLOSE, node))

        for _ in range(_LANES):
            self._loop.call_soon_threadsafe(self._spawn, lane())
        self._run(self._finish(phase))
        self.ledger.outcomes += phase.outcomes

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and task.exception():
                self.ledger.violate("an error in the soak itself", repr(task.exception()))

        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(ended)

    async def _begin(self, phase: _Phase, held: int) -> None:
        plans = [self._plan(Ending.CLOSE, hold=phase.over) for _ in range(held)]
        for plan in plans:
            self._spawn(self._stream(phase, plan))
        async with asyncio.timeout(_PATIENCE):
            while not all(plan.target or plan.trouble for plan in plans):
                await asyncio.sleep(0.02)
        for _ in range(_LANES):
            self._spawn(self._lane(phase))

    async def _finish(self, phase: _Phase) -> None:
        phase.over.set()
        while self._tasks:
            before = phase.outcomes.total() - phase.outcomes[REFUSED]
            await asyncio.wait(self._tasks, timeout=_PATIENCE)
            if self._tasks and phase.outcomes.total() - phase.outcomes[REFUSED] == before:
                self.ledger.violate(ledger.HANG, f"{len(self._tasks)} callers and targets wait")
                break
        await self._abandon()

    async def _abandon(self) -> None:
        if unfinished := [task for task in self._tasks if task.cancel()]:
            await asyncio.wait(unfinished)
        for door in self.doors:
            door.hang_up()

    async def _lane(self, phase: _Phase) -> None:
        while phase.begun < phase.quota or not phase.over.is_set():
            (ending,) = self._chance.choices(tuple(_SHARES), tuple(_SHARES.values()))
            if not await self._stream(phase, self._plan(ending)) or phase.begun > phase.quota:
                await asyncio.sleep(self._chance.random())

    def _plan(self, ending: Ending, node: int = -1, hold: asyncio.Event | None = None) -> Plan:
        chance, plans = self._chance, self.ledger.plans
        node = node if node >= 0 else chance.randrange(len(self._ports))
        up, down = Flow.drawn(chance), Flow.drawn(chance)
        over_egress, pause = chance.random() < 0.2, chance.choice((0, 0.001, 0.02))
        plans.append(Plan(len(plans), node, ending, up, down, over_egress, pause, hold))
        return plans[-1]

    async def _stream(self, phase: _Phase, plan: Plan) -> bool:
        """Whether it was let in. One that was not does not count towards the quota."""
        phase.begun += 1
        door = self._chance.choice(self.doors)
        outcome = await self._call(door, plan)
        phase.outcomes[outcome] += 1
        if not phase.excuses.cover(outcome, door):
            self.ledger.violate(ledger.NEEDLESS_CUT, f"at port {door.address[1]}, {plan}")
        phase.begun -= outcome == REFUSED
        return outcome != REFUSED

    async def _call(self, door: Door, plan: Plan, tries: int = 3) -> str:
        target = f"swarm-{plan.node}:{self._ports[plan.node]}"
        call = None
        try:
            call = await door.call(target, plan.over_egress)
            if plan.ending is Ending.CANCEL:
                await asyncio.sleep(plan.pause)
                return plan.ending
            await call.answer()
            return await self._converse(call, plan)
        except Cut as cut:
            if isinstance(cut, TurnedAway) and tries > 1:
                return await self._call(door, plan, tries - 1)
            plan.trouble = f"refused: {cut}"
            return REFUSED
        finally:
            if call:
                call.close()

    async def _converse(self, call: Call, plan: Plan) -> str:
        with suppress(Cut):  # The read sees it too.
            await call.write(b"%0*d" % (_DIGITS, plan.number))
        await self.ledger.play(call, plan, as_caller=True)
        if plan.ending is not Ending.CLOSE:
            return plan.ending
        if plan.down.whole and plan.up.closed and plan.target:
            await asyncio.wait([plan.target])
        return plan.ending if plan.down.whole and plan.up.whole else CUT

    def _accept(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        with suppress(BlockingIOError):
            while True:
                connection, _ = listener.accept()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._spawn(self._serve(SocketEnd(connection)))

    async def _serve(self, end: SocketEnd) -> None:
        try:
            if plan := await self._identify(end):
                plan.target = asyncio.current_task()
                await self.ledger.play(end, plan, as_caller=False)
        except Cut:
            pass
        finally:
            end.close()

    async def _identify(self, end: SocketEnd) -> Plan | None:
        """The swarm sends the node's number, and then the caller the stream's."""
        head, size = b"", 2 * _DIGITS
        while len(head) < size:
            if not (more := await end.read()):
                self.ledger.violate(ledger.FALSE_END, f"a target had only {head!r}")
                return None
            head += more
        end.put_back(head[size:])
        node, number, plans = head[:_DIGITS], head[_DIGITS:size], self.ledger.plans
        if not head[:size].isdigit() or int(number) >= len(plans) or plans[int(number)].target:
            self.ledger.violate(ledger.WRONG_BYTE, f"a target had {head[:size]!r}")
            return None
        if plans[int(number)].node != int(node):
            self.ledger.violate(ledger.WRONG_NODE, f"{plans[int(number)]} came by {node!r}")
        return plans[int(number)]
