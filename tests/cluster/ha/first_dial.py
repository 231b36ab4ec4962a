"""How long after a fault a server's API server can dial a node again."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from tests.cluster.support import PODS, web
from tests.harness.https import Client
from tests.harness.wait import wait_until

# The request of `kubectl exec`, without kubectl's time to start. The API server dials anew for
# each, and by SPDY the 101 is the node's own.
_UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "SPDY/3.1",
    "X-Stream-Protocol-Version": "v4.channel.k8s.io",
}
_MOST_ATTEMPTS = 500


class FirstDial:
    """The clock starts as it is made. Attempts overlap, so one that hangs hides no later one."""

    def __init__(self, node: str) -> None:
        self._node = node
        self._pool = ThreadPoolExecutor(_MOST_ATTEMPTS)
        self._began = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def seconds_through_all(self, clients: list[Client]) -> float:
        attempts: dict[Client, list[Future[float]]] = {client: [] for client in clients}

        def successes(client: Client) -> list[float]:
            ended = (each for each in attempts[client] if each.done())
            return [each.result() for each in ended if not each.exception()]

        def all_succeeded() -> bool:
            failing = [client for client in clients if not successes(client)]
            for client in failing:
                attempts[client].append(self._pool.submit(self._dial, client))
            errors = [each.exception() for one in failing for each in attempts[one] if each.done()]
            assert not failing, errors[-1:]
            return True

        wait_until(f"a dial to {self._node} through each server", all_succeeded)
        return max(min(successes(client)) for client in clients)

    def _dial(self, client: Client) -> float:
        path = f"{PODS}/{web(self._node)}/exec?command=true&stdout=true"
        with client.stream("POST", path, _UPGRADE) as response:
            assert response.status == 101, response.read()
            return time.monotonic() - self._began
