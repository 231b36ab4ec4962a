"""kubectl and a webhook on real nodes: one behind Postern, and one with no Postern on its path.

    client ──▶ Postern ──▶ API server ──▶ Postern ◀── agent ── shop
    client ──────────────▶ another API server ───────────────▶ rack
"""

import os
from argparse import Namespace
from contextlib import ExitStack, closing
from dataclasses import replace
from enum import Enum
from functools import partial

from bench.calls import stopwatch
from bench.calls.suite import Call, Suite
from bench.names import DIRECT, POSTERN
from tests.cluster import admission
from tests.harness.process import Daemon, words
from tests.harness.session import Session
from tests.harness.wait import wait_until
from tests.lab import tools
from tests.lab.kubeadm_cluster import RACK, SHOP, KubeadmCluster
from tests.lab.kubectl import Manifest
from tests.lab.network import APISERVER_PORT, CONTROL_ADDRESS
from tests.lab.workloads import pod

_NODES = {POSTERN: SHOP, DIRECT: RACK}
_DIRECT_PORT = APISERVER_PORT + 1
_LARGE = 32 * 2**20
_LINES, _LINE_BYTES = 50_000, 100  # The kubelet would rotate a log of twice that.
_DRY_RUN = "/api/v1/namespaces/default/configmaps?dryRun=All"


class Figure(Enum):
    EXEC_SMALL = "kubectl exec: one byte of output, ms"
    EXEC_LARGE = "kubectl exec: 32 MiB of output, ms"
    LOGS_SMALL = "kubectl logs: 10 lines, ms"
    LOGS_LARGE = "kubectl logs: 50,000 lines, ms"
    CP_SMALL = "kubectl cp: 1 KB to a pod, ms"
    CP_LARGE = "kubectl cp: 32 MiB to a pod, ms"
    WEBHOOK_SMALL = "A write that a webhook reviews: 1 KB, ms"
    WEBHOOK_LARGE = "A write that a webhook reviews: 500 KB, ms"


class Pods(KubeadmCluster):
    def __init__(self, options: Namespace, cleanup: ExitStack) -> None:
        super().__init__()
        cleanup.enter_context(self)
        self.start_without_postern()
        self._start_direct_apiserver()
        self.add_postern(*options.server_flags)

        direct_url = f"https://{CONTROL_ADDRESS}:{_DIRECT_PORT}"
        self._kubectls = {POSTERN: self.kubectl, DIRECT: replace(self.kubectl, server=direct_url)}
        client = self.https(self.certificate_for("bench", "system:masters"))
        direct = replace(client, address=(CONTROL_ADDRESS, _DIRECT_PORT))
        self._clients = {POSTERN: client, DIRECT: direct}
        self.run_pods(*self._workloads(POSTERN), *self._workloads(DIRECT))
        for peer in _NODES:
            wait_until(f"the webhook of {peer}", lambda: self._is_reviewed(peer))
            wait_until(f"the whole log of {peer}", lambda: self.logs(peer, _LINES))

    def exec(self, peer: str, size: int) -> float:
        block = min(size, 2**16)
        program = "dd", "if=/dev/zero", f"bs={block}", f"count={size // block}"
        command = self._kubectls[peer].command("exec", peer, "--", *program)
        return stopwatch.of_command(command, output=size)

    def logs(self, peer: str, lines: int) -> float:
        command = self._kubectls[peer].command("logs", peer, f"--tail={lines}")
        return stopwatch.of_command(command, output=lines * _LINE_BYTES)

    def cp(self, peer: str, size: int) -> float:
        kubectl, file = self._kubectls[peer], self.directory / "copied"
        file.write_bytes(os.urandom(size))
        spent = stopwatch.of_command(kubectl.command("cp", file, f"{peer}:/tmp/copy"))
        script = "stat -c%s /tmp/copy; rm /tmp/copy"
        arrived = kubectl.output("exec", peer, "--", "sh", "-c", script)
        assert int(arrived) == size, f"{arrived} bytes of {size} arrived"
        return spent

    def webhook(self, peer: str, size: int, times: int) -> float:
        body = _config_map("welcome", peer, size)
        with closing(Session(self._clients[peer])) as session:
            return stopwatch.of_function(lambda: session.call("POST", _DRY_RUN, body), times)

    def _start_direct_apiserver(self) -> None:
        command = words(
            tools.kubernetes("kube-apiserver"),
            *self._control_plane.stock_flags(),
            *self._kubeadm_flags(),
            f"--secure-port={_DIRECT_PORT}",
            "--endpoint-reconciler-type=none",
            "--enable-aggregator-routing",  # The control plane has no kube-proxy.
        )
        log = self._machine.directory / "direct-apiserver.log"
        daemon = Daemon(command, log, prefix=self.control.prefix)
        self._cleanup.callback(daemon.kill)
        daemon.start()

    def _workloads(self, peer: str) -> list[Manifest]:
        node = _NODES[peer]
        script = f"head -c {_LINES * 75} /dev/urandom | base64 -w {_LINE_BYTES - 1}"
        *reviewer, configuration = admission.manifests(self, node, f"webhook-{peer}")
        configuration["webhooks"][0]["objectSelector"] = {"matchLabels": {"peer": peer}}
        talker = pod(peer, node, "sh", "-c", f"{script} | head -n {_LINES}; exec sleep inf")
        return [talker, *reviewer, configuration]

    def _is_reviewed(self, peer: str) -> bool:
        answer = self._clients[peer].request("POST", _DRY_RUN, body=_config_map("forbidden", peer))
        assert f"reviewed by webhook-{peer}" in answer.text, answer
        return True


def _config_map(name: str, peer: str, size: int = 0) -> Manifest:
    metadata = {"name": name, "labels": {"peer": peer}}
    return {"metadata": metadata, "data": {"content": os.urandom(size // 2).hex()}}


SUITE = Suite(
    Pods,
    DIRECT,
    (
        Call(Figure.EXEC_SMALL, partial(Pods.exec, size=1)),
        Call(Figure.EXEC_LARGE, partial(Pods.exec, size=_LARGE), 3),
        Call(Figure.LOGS_SMALL, partial(Pods.logs, lines=10)),
        Call(Figure.LOGS_LARGE, partial(Pods.logs, lines=_LINES), 3),
        Call(Figure.CP_SMALL, partial(Pods.cp, size=1000), 3),
        Call(Figure.CP_LARGE, partial(Pods.cp, size=_LARGE), 3),
        Call(Figure.WEBHOOK_SMALL, partial(Pods.webhook, size=1000, times=30)),
        Call(Figure.WEBHOOK_LARGE, partial(Pods.webhook, size=500_000, times=5), 3),
    ),
    obstacle=tools.obstacle,
)
