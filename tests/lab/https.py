"""Fetching a page through `kubectl port-forward`."""

from contextlib import closing
from http.client import HTTPConnection

from tests.harness.netns import Namespace
from tests.harness.process import Daemon
from tests.harness.wait import DEFAULT_TIMEOUT


def fetch_through(forward: Daemon, network: Namespace) -> str:
    """Fetches / from the port that a `kubectl port-forward` in `network` announces."""
    port = int(forward.wait_for_log(r"Forwarding from 127\.0\.0\.1:(\d+)")[1])
    connection = HTTPConnection("127.0.0.1", port, timeout=DEFAULT_TIMEOUT)
    with closing(connection), network.entered():
        connection.request("GET", "/")
        return connection.getresponse().read().decode()
