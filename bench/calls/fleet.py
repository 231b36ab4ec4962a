"""The administrative commands, the status page and a scrape, with many nodes and with ten."""

import itertools
import tempfile
import threading
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from enum import Enum
from functools import cached_property
from pathlib import Path
from socketserver import BaseRequestHandler, TCPServer

from bench.calls import stopwatch
from bench.calls.suite import Call, Suite
from bench.names import POSTERN, TEN_NODES
from bench.usage import cpu_seconds
from bench.verdicts import Side, Target
from tests.e2e.cli.status_page import Ui
from tests.e2e.stream_support import allow_many_files
from tests.e2e.waiting import WAITS, fingerprint_of
from tests.harness.browser import Browser, Chromium
from tests.harness.https import Client
from tests.harness.netns import CurrentNamespace
from tests.harness.postern import Agent, Server, binary
from tests.harness.process import Argument
from tests.harness.wait import DEFAULT_TIMEOUT
from tests.soak.swarm import Swarm

_NODE = "swarm-0"
_PING_SECONDS = 15  # So that the pings count alike with the page and without.

# The page's own clock starts with its navigation.
_UNTIL_SHOWN = """
    return new Promise((resolve) => {
      const look = () => document.querySelector("#rows tr")
          && document.querySelector("#connected").innerText.replace(/\\D/g, "") === arguments[0]
        ? resolve(performance.now()) : setTimeout(look, 5);
      look();
    });
"""


class Figure(Enum):
    FLEET_LIST = "node list, ms"
    FLEET_JSON = "node list -o json, ms"
    FLEET_SHOW = "node show, ms"
    FLEET_ROUTE = "route, ms"
    FLEET_DOCTOR = "doctor NODE, ms"
    FLEET_DOCTOR_ALL = "doctor --all, ms"
    FLEET_PEERS = "peer list, ms"
    FLEET_CERTIFICATES = "certificate check, ms"
    FLEET_SCRAPE = "A scrape of /postern/metrics/nodes, ms"
    FLEET_PAGE_VIEW = "The status page's first view, ms"
    FLEET_PAGE_CPU = "An open page: the server's CPU above idle, % of a core"
    FLEET_TOKEN_CREATE = "token create, ms"
    FLEET_TOKEN_LIST = "token list, ms"
    FLEET_TOKEN_DELETE = "token delete, ms"
    FLEET_REJECT = "node reject, ms"
    FLEET_REVOKE = "node revoke, ms"
    FLEET_APPROVE = "node approve, ms"
    FLEET_REPLACE = "node replace, ms"
    FLEET_TOKEN_ROTATE = "token rotate --agent, ms"


class Fleet:
    """A server with no Kubernetes, and postern-swarm's nodes on real sockets."""

    def __init__(self, options: Namespace, cleanup: ExitStack, count: int) -> None:
        self._options, self._cleanup, self._count = options, cleanup, count
        keep = cleanup.enter_context
        self._folder = Path(keep(tempfile.TemporaryDirectory(prefix="postern-bench-")))
        self._server = keep(Server(self._folder / "server", *options.server_flags))
        swarm = Swarm([self._server], range(count), CurrentNamespace(), self._folder / "swarm.log")
        keep(swarm).connect(DEFAULT_TIMEOUT + count / 10)
        self._port = keep(_port_that_accepts())
        self._serial = itertools.count()

    def command(self, *arguments: Argument) -> float:
        return stopwatch.of_command([binary(), *arguments, "--data-dir", self._server.data_dir])

    def doctor(self, subject: str) -> float:
        return self.command("doctor", subject, "--port", self._port)

    def scrape(self) -> float:
        tls, pair = self._server.tls_dir, self._folder / "admin.pem"
        pair.write_text("".join((tls / f"client-admin.{it}").read_text() for it in ("crt", "key")))
        client = Client(("127.0.0.1", self._server.port), tls / "server-ca.crt", pair)

        def scrape() -> None:
            answer = client.request("GET", "/postern/metrics/nodes")
            assert f'node="swarm-{self._count - 1}"' in answer.text, answer.text[-500:]

        return stopwatch.of_function(scrape)

    def first_view(self) -> float:
        with self._page() as milliseconds:
            return milliseconds

    def open_page(self) -> float:
        idle = self._share_of_a_core(_PING_SECONDS)
        with self._page():
            return self._share_of_a_core(2 * _PING_SECONDS) - idle

    def delete_token(self) -> float:
        token = self._new_token().rpartition("::")[2]
        return self.command("token", "delete", token.partition(".")[0])

    def revoke(self) -> float:
        with self._spare_node() as name:
            return self.command("node", "revoke", name)

    def replace(self) -> float:
        with self._spare_node() as name:
            return self.command("node", "replace", name, "--any")

    def decide(self, verdict: str) -> float:
        """On a machine that waits, as it does for a name that was freed."""
        with self._spare_node() as name:
            self._server.admin("node", "replace", name)
        with self._machine(name) as successor:
            successor.wait_for_log(WAITS)
            key = fingerprint_of(successor.credentials_dir / "serving-kubelet.key")
            return self.command("node", verdict, name, "--fingerprint", key)

    @contextmanager
    def _spare_node(self) -> Iterator[str]:
        name = f"spare-{next(self._serial)}"
        with self._machine(name) as agent:
            agent.wait_until_connected()
            yield name

    def _machine(self, name: str) -> Agent:
        """With a token of its own, since all who show a revoked node's have to wait."""
        identity = "--token", self._new_token(), "--node-name", name
        return Agent(self._folder / f"machine-{next(self._serial)}", self._server.url, *identity)

    def _new_token(self) -> str:
        return self._server.admin("token", "create").stdout.strip()

    @contextmanager
    def _page(self) -> Iterator[float]:
        """Gives the milliseconds until it showed rows, and the true count of nodes."""
        browser = self._browser
        with Ui(self._server) as ui:
            try:
                browser.open(ui.url)
                yield float(browser.run(_UNTIL_SHOWN, str(self._count)))
            finally:
                browser.open("about:blank")

    @cached_property
    def _browser(self) -> Browser:
        return self._cleanup.enter_context(Chromium(self._folder))

    def _share_of_a_core(self, seconds: float) -> float:
        seconds *= self._options.seconds
        before = cpu_seconds([self._server.pid])
        time.sleep(seconds)
        return float(100 * (cpu_seconds([self._server.pid]) - before) / seconds)


@contextmanager
def _port_that_accepts() -> Iterator[int]:
    with TCPServer(("127.0.0.1", 0), BaseRequestHandler) as server:
        server.socket.listen(1024)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


Fleets = dict[str, Fleet]


def _set_up(options: Namespace, cleanup: ExitStack) -> Fleets:
    allow_many_files()
    counts = {POSTERN: options.nodes, TEN_NODES: 10}
    return {it: Fleet(options, cleanup, counts[it]) for it in counts if it in options.peers}


def _call(
    figure: Figure, take: Callable[[Fleet], float], rounds: int = 3, is_compared: bool = True
) -> Call[Fleets]:
    return Call(figure, lambda fleets, peer: take(fleets[peer]), rounds, is_compared)


def _command(figure: Figure, *arguments: str) -> Call[Fleets]:
    return _call(figure, lambda fleet: fleet.command(*arguments))


SUITE = Suite(
    _set_up,
    TEN_NODES,
    (
        _command(Figure.FLEET_LIST, "node", "list"),
        _command(Figure.FLEET_JSON, "node", "list", "-o", "json"),
        _command(Figure.FLEET_SHOW, "node", "show", _NODE),
        _command(Figure.FLEET_ROUTE, "route", f"{_NODE}:10250"),
        _call(Figure.FLEET_DOCTOR, lambda fleet: fleet.doctor(_NODE)),
        _call(Figure.FLEET_DOCTOR_ALL, lambda fleet: fleet.doctor("--all"), 1),
        _command(Figure.FLEET_PEERS, "peer", "list"),
        _command(Figure.FLEET_CERTIFICATES, "certificate", "check"),
        _call(Figure.FLEET_SCRAPE, Fleet.scrape),
        _call(Figure.FLEET_PAGE_VIEW, Fleet.first_view),
        _call(Figure.FLEET_PAGE_CPU, Fleet.open_page, 1, is_compared=False),
        # These change the fleet, and so come last.
        _command(Figure.FLEET_TOKEN_CREATE, "token", "create"),
        _command(Figure.FLEET_TOKEN_LIST, "token", "list"),
        _call(Figure.FLEET_TOKEN_DELETE, Fleet.delete_token),
        _call(Figure.FLEET_REJECT, lambda fleet: fleet.decide("reject")),
        _call(Figure.FLEET_REVOKE, Fleet.revoke),
        _call(Figure.FLEET_APPROVE, lambda fleet: fleet.decide("approve")),
        _call(Figure.FLEET_REPLACE, Fleet.replace),
        _command(Figure.FLEET_TOKEN_ROTATE, "token", "rotate", "--agent"),
    ),
    (
        Target(Figure.FLEET_LIST, Side.AT_MOST, 2000),
        Target(Figure.FLEET_SCRAPE, Side.AT_MOST, 2000),
        Target(Figure.FLEET_PAGE_VIEW, Side.AT_MOST, 2000),
        Target(Figure.FLEET_PAGE_CPU, Side.AT_MOST, 2),
    ),
)
