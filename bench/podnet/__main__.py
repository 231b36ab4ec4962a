"""Measures the pod network beside wireguard-go, on one path: pod, node, hub, node, pod."""

import argparse
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from bench import cli, machine
from bench.names import POSTERN, WIREGUARD
from bench.podnet.measures import MEASURES, TARGETS, Client, Measure, Sample, Trial
from bench.podnet.overlays import Overlay, start_postern, start_wireguard
from bench.podnet.sites import Sites
from bench.results import Results
from bench.rounds import take_turns
from bench.trial import Settings
from tests.harness.netns import Namespace, namespaces_available
from tests.harness.process import Daemon
from tests.lab.packet_lab import PacketLab

_VARIABLE = "BENCH_WIREGUARD_GO"
_NAMES = (POSTERN, WIREGUARD)


class Runner:
    """The server and the sites last for the run. All else is new for each sample."""

    def __init__(self, lab: PacketLab, settings: Settings, cleanup: ExitStack) -> None:
        self._server, self._settings = lab.server, settings
        self._sites = Sites(lab, settings.load_binary, cleanup)

    def take_sample(self, measure: Measure, overlay: Overlay) -> Sample:
        route, port = self._sites.route_over(measure.uplink), self._sites.stream_port
        near, far = route.near, route.far
        to_pod = "--address", f"{far.pod.address}:{port}"
        to_pod_v6 = "--address", f"[{far.pod.address_v6}]:{port}"
        to_node = "--address", self._server.egress_socket, "--connect", f"{far.name}:{port}"
        with (
            tempfile.TemporaryDirectory(prefix="postern-bench-") as folder,
            overlay.start(route, Path(folder)) as daemons,
            self._target(far.pod.namespace, far.pod.address, Path(folder, "pod-target.log")),
            self._target(far.pod.namespace, f"[{far.pod.address_v6}]", Path(folder, "v6.log")),
            self._target(far.host.namespace, "127.0.0.1", Path(folder, "node-target.log")),
        ):
            near.pod.wait_until_reaches(far.pod)
            pods = Client(self._settings, near.pod.namespace.prefix, to_pod)
            pods_v6 = Client(self._settings, near.pod.namespace.prefix, to_pod_v6)
            streams = Client(self._settings, route.hub.prefix, to_node)
            return measure.take(Trial(route, daemons, pods, pods_v6, streams))

    @contextmanager
    def _target(self, host: Namespace, address: str, log: Path) -> Iterator[None]:
        listen = "--listen", f"{address}:{self._sites.stream_port}"
        with Daemon([self._settings.load_binary, "target", *listen], log, prefix=host.prefix) as it:
            it.wait_for_log("listening")
            yield


def _run_all(options: argparse.Namespace, names: Sequence[str]) -> Results:
    settings = Settings(options.build.resolve(), options.seconds)
    with PacketLab() as lab, ExitStack() as cleanup:
        lab.start(*options.server_flags)
        overlays = (
            Overlay(POSTERN, partial(start_postern, lab.server)),
            Overlay(WIREGUARD, partial(start_wireguard, options.wireguard_go)),
        )
        chosen = [overlay for overlay in overlays if overlay.name in names]
        runner = Runner(lab, settings, cleanup)
        results = take_turns(options.measures, chosen, options.rounds, runner.take_sample)
    return results


def main() -> int:
    parser = cli.parser("bench.podnet", __doc__, MEASURES, _NAMES, _NAMES)
    parser.add_argument(
        "--wireguard-go",
        type=cli.program,
        default=os.environ.get(_VARIABLE) or None,
        metavar="FILE",
        help=f"the program (default: ${_VARIABLE}; with neither, Postern is measured alone)",
    )
    options = parser.parse_args()
    names = [name for name in options.peers if name == POSTERN or options.wireguard_go]
    if not names:
        parser.error("there is no peer to measure")
    cli.require_programs(parser, options)
    versions = {}
    if WIREGUARD in names:
        versions[WIREGUARD] = machine.version_of(options.wireguard_go, "--version")
    description = machine.describe(versions)

    if namespaces_available():
        results = _run_all(options, names)
    else:
        results = Results(skipped=["the pod network: its lab needs root"])
    if WIREGUARD in options.peers and not options.wireguard_go:
        results.skipped.append(f"{WIREGUARD}: name the program with --wireguard-go or {_VARIABLE}")
    return cli.publish(options, results, TARGETS, names, description)


if __name__ == "__main__":
    cli.exit_with(main)
