"""Readers and writers that keep a server busy, and remember how each request ended."""

import json
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPException, HTTPSConnection
from typing import Self

from tests.harness.https import Client
from tests.harness.wait import DEFAULT_TIMEOUT, wait_until

CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"

_READ = "/api/v1/namespaces?limit=2"  # Always from etcd, so that pausing etcd holds it.
_MOST_REQUESTS = 20_000  # For each worker.
_PAUSE = 0.01  # Leaves the processor to an API server that is starting.


@dataclass(frozen=True)
class Outcome:
    audit_id: str
    status: int  # 0 if the exchange broke off.
    text: str
    retry_after: str | None = None


Operation = Callable[[HTTPSConnection, str], None]


def read(connection: HTTPSConnection, audit_id: str) -> None:
    connection.request("GET", _READ, headers={"Audit-ID": audit_id})


def write(connection: HTTPSConnection, audit_id: str) -> None:
    """Creates an object each time that it is applied, so that a replay leaves two."""
    body = json.dumps({"metadata": {"generateName": "load-"}, "data": {"id": audit_id}})
    headers = {"Audit-ID": audit_id, "Content-Type": "application/json"}
    connection.request("POST", CONFIG_MAPS, body, headers)


class SteadyLoad:
    """Runs for the length of a `with` block. Each worker has a connection of its own."""

    def __init__(self, client: Client, *, readers: int = 3, writers: int = 3) -> None:
        self.outcomes: dict[Operation, list[Outcome]] = {read: [], write: []}
        self._client = client
        self._stopping = threading.Event()
        self._finished = [0] * (readers + writers)
        self._threads = [
            threading.Thread(target=self._work, args=worker)
            for worker in enumerate([read] * readers + [write] * writers)
        ]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def wait_for_more(self, count: int = 20) -> None:
        """Waits until every worker has finished that many more requests."""
        goals = [finished + count for finished in self._finished]
        wait_until(
            f"{count} more requests from each worker",
            lambda: all(finished >= goal for finished, goal in zip(self._finished, goals)),
        )

    def add_one(self, operation: Operation) -> str:
        """Starts one more request, and returns its Audit-ID."""
        audit_id = str(uuid.uuid4())

        def once() -> None:
            with closing(self._connection()) as connection:
                self._attempt(operation, connection, audit_id)

        self._threads.append(threading.Thread(target=once))
        self._threads[-1].start()
        return audit_id

    def _work(self, worker: int, operation: Operation) -> None:
        with closing(self._connection()) as connection:
            while not self._stopping.is_set() and self._finished[worker] < _MOST_REQUESTS:
                self._attempt(operation, connection, str(uuid.uuid4()))
                self._finished[worker] += 1
                time.sleep(_PAUSE)

    def _connection(self) -> HTTPSConnection:
        client = self._client
        return HTTPSConnection(*client.address, timeout=DEFAULT_TIMEOUT, context=client.context())

    def _attempt(self, operation: Operation, connection: HTTPSConnection, audit_id: str) -> None:
        try:
            operation(connection, audit_id)
            response = connection.getresponse()
            text, retry_after = response.read().decode(), response.getheader("Retry-After")
            outcome = Outcome(audit_id, response.status, text, retry_after)
        except (OSError, HTTPException) as error:
            connection.close()
            outcome = Outcome(audit_id, 0, repr(error))
        self.outcomes[operation].append(outcome)
