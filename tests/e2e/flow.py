"""Bulk traffic one way on a stream, for as long as a test likes, with every byte accounted for."""

import hashlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from tests.e2e.stream_support import MIB
from tests.e2e.streams import End
from tests.harness.wait import DEFAULT_TIMEOUT, Hopeless, wait_until

_Digest = tuple[int, str]


class Flow:
    def __init__(self, sender: End, receiver: End) -> None:
        self._ends = sender, receiver
        self._enough = threading.Event()
        self._received = 0
        self._pool = ThreadPoolExecutor(2)
        self._sending = self._pool.submit(self._send, sender)
        self._receiving = self._pool.submit(self._receive, receiver)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._enough.set()
        for end in self._ends:
            end.drop()
        self._pool.shutdown()

    def wait_for_more(self) -> None:
        """Until enough has come for the windows on the way to have grown."""
        wanted = self._received + 8 * MIB

        def arrived() -> bool:
            if self._receiving.done():
                outcome = self._receiving.exception() or "a clean end"
                raise Hopeless(f"the flow stopped after {self._received} bytes: {outcome}")
            return self._received >= wanted

        wait_until("more of the flow", arrived)

    def assert_ends_intact(self) -> None:
        self.wait_for_more()
        self._enough.set()
        sent, received = (each.result(DEFAULT_TIMEOUT) for each in (self._sending, self._receiving))
        assert sent == received, f"sent {sent}, and received {received}"

    def _send(self, end: End) -> _Digest:
        digest, size, noise = hashlib.sha256(), 0, random.randbytes(MIB)
        while not self._enough.is_set():
            # No two blocks are alike, so a swap of two shows.
            block = size.to_bytes(8) + noise[:random.randrange(MIB // 4)]
            end.send(block)
            digest.update(block)
            size += len(block)
        end.finish()
        return size, digest.hexdigest()

    def _receive(self, end: End) -> _Digest:
        digest = hashlib.sha256()
        while data := end.receive(MIB):
            digest.update(data)
            self._received += len(data)
        return self._received, digest.hexdigest()
