"""`postern connect` and `forward`, beside `ssh -W` and `-L` through a bastion."""

import json
import tempfile
from argparse import Namespace
from contextlib import ExitStack
from enum import Enum
from functools import partial
from pathlib import Path

from bench import links, openssh, peers
from bench.calls import stopwatch
from bench.calls.suite import Call, Suite
from bench.load_client import run_client
from bench.names import OPENSSH, POSTERN
from bench.trial import Settings, set_up
from bench.verdicts import Side, Target
from tests.harness.postern import Forward, binary
from tests.harness.process import words

_LARGE = 128 * 2**20


class Figure(Enum):
    CONNECT_FIRST = "connect: 64 bytes echoed, with no connection kept open, ms"
    CONNECT_SMALL = "connect: the same, where ssh keeps one open, ms"
    CONNECT_LARGE = "connect: 128 MiB echoed, ms"
    FORWARD_DIAL = "forward: dial, echo and close, ms"
    FORWARD_DOWNLOAD = "forward: a GiB from the node, ms"
    FORWARD_UPLOAD = "forward: a GiB to the node, ms"


class Streams:
    def __init__(self, options: Namespace, cleanup: ExitStack) -> None:
        keep = cleanup.enter_context
        self._folder = folder = Path(keep(tempfile.TemporaryDirectory(prefix="postern-bench-")))
        flags = tuple(options.server_flags)
        self._settings = Settings(options.build, options.seconds, server_flags=flags)
        link = keep(links.loopback(self._settings.load_binary, folder))
        trial = keep(set_up(self._settings, link, peers.BUILT_IN[POSTERN], folder))
        server, target = trial.tunnel.postern, trial.tunnel.authority
        assert server
        self._connect = words(binary(), "connect", target, "--data-dir", server.data_dir)
        self._bastion = keep(openssh.start_bastion(trial.site))
        forward = keep(Forward(server, target, folder / "forward.log"))
        self._ports = {POSTERN: forward.port, OPENSSH: self._bastion.forwarded_port}

    def connect(self, peer: str, size: int, is_shared: bool = True) -> float:
        zeros = self._folder / f"zeros-{size}"  # To the target, they are a request for an echo.
        if not zeros.exists():
            zeros.write_bytes(bytes(size))
        command = self._connect if peer == POSTERN else self._bastion.connect(is_shared)
        return stopwatch.of_command(command, stdin=zeros, output=size)

    def dial(self, peer: str) -> float:
        return 1000 / self._load(peer, "dial")["dials_per_second"]

    def bulk(self, peer: str, direction: str) -> float:
        return 1000 * 2**30 / self._load(peer, direction)["bytes_per_second"]

    def _load(self, peer: str, command: str) -> dict[str, float]:
        client = self._settings.load_binary, command, "--address", f"127.0.0.1:{self._ports[peer]}"
        return dict(json.loads(run_client(client, 0.1, 0.4 * self._settings.seconds)))


SUITE = Suite(
    Streams,
    OPENSSH,
    (
        Call(Figure.CONNECT_FIRST, partial(Streams.connect, size=64, is_shared=False)),
        Call(Figure.CONNECT_SMALL, partial(Streams.connect, size=64), 15),
        Call(Figure.CONNECT_LARGE, partial(Streams.connect, size=_LARGE), 3),
        Call(Figure.FORWARD_DIAL, Streams.dial, 3),
        Call(Figure.FORWARD_DOWNLOAD, partial(Streams.bulk, direction="download"), 3),
        Call(Figure.FORWARD_UPLOAD, partial(Streams.bulk, direction="upload"), 3),
    ),
    [Target(figure, Side.AT_MOST, 1, (OPENSSH,)) for figure in Figure],
)
