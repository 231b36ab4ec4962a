"""Everything that needs the API server to reach into a node, as tests to mix in for each node."""

import json
import secrets
from collections.abc import Mapping

from tests.cluster.support import PODS, SERVICES, ClusterTest, web
from tests.harness.process import Daemon
from tests.lab import tools
from tests.lab.https import fetch_through
from tests.lab.workloads import WEB_PORT, greeting

_SPDY = {"KUBECTL_REMOTE_COMMAND_WEBSOCKETS": "false", "KUBECTL_PORT_FORWARD_WEBSOCKETS": "false"}
_WEBSOCKET = {name: "true" for name in _SPDY}

# kubectl falls back from WebSocket to SPDY in silence. At this level it logs each request,
# and only a WebSocket upgrade is a GET.
_LOG_REQUESTS = "-v=6"
_UPGRADED = r'verb="{0}" url="[^"]+" status="101 |\] {0} https://\S+ 101 '


class ReachesNode(ClusterTest):
    """A subclass names a `node` that runs its `web` pod and Service.

    Import this module and not the class, or unittest would run the class itself.
    """

    node: str

    @property
    def pod(self) -> str:
        return web(self.node)

    def test_logs_come_from_the_right_node(self) -> None:
        self.assertIn(greeting(self.node), self.kubectl.output("logs", self.pod))

    def test_followed_logs_deliver_a_line_written_later(self) -> None:
        logs = self.background(Daemon(self.kubectl.command("logs", "-f", self.pod), self.log_path))
        logs.wait_for_log(greeting(self.node))
        line = secrets.token_hex(8)
        self.kubectl.run("exec", self.pod, "--", "sh", "-c", f"echo {line} >/proc/1/fd/1")
        logs.wait_for_log(f"^{line}$")

    def test_exec_over_websocket_carries_input_output_and_exit_code(self) -> None:
        self._check_exec(_WEBSOCKET, "GET")

    def test_exec_over_spdy_carries_input_output_and_exit_code(self) -> None:
        self._check_exec(_SPDY, "POST")

    def test_attach_talks_to_the_running_process(self) -> None:
        command = self.kubectl.command("attach", "-i", self.pod)
        attach = self.background(Daemon(command, self.log_path, interactive=True))
        for line in secrets.token_hex(8), secrets.token_hex(8):
            attach.write(f"{line}\n")
            attach.wait_for_log(f"^{self.node} heard {line}$")

    def test_port_forward_over_websocket_fetches_a_page(self) -> None:
        # An older API server refuses it, and kubectl falls back.
        self._check_port_forward(_WEBSOCKET, "GET" if tools.kubernetes_since(31) else "POST")

    def test_port_forward_over_spdy_fetches_a_page(self) -> None:
        self._check_port_forward(_SPDY, "POST")

    def test_node_proxy_reaches_this_nodes_kubelet(self) -> None:
        pods = json.loads(self.kubectl.raw(f"/api/v1/nodes/{self.node}/proxy/pods"))["items"]
        self.assertEqual({pod["spec"]["nodeName"] for pod in pods}, {self.node})

    def test_node_proxy_decodes_its_path_and_keeps_redirects_within_itself(self) -> None:
        proxy = f"/api/v1/nodes/{self.node}/proxy"
        self.assertIn("scrape_error", self.kubectl.raw(f"{proxy}/metrics%2Fresource"))
        self.assertIn("<pre>", self.kubectl.raw(f"{proxy}/logs"))

    def test_pod_proxy_fetches_a_page(self) -> None:
        page = self.kubectl.raw(f"{PODS}/{self.pod}:{WEB_PORT}/proxy/")
        self.assertEqual(page, greeting(self.node))

    def test_service_proxy_fetches_a_page(self) -> None:
        page = self.kubectl.raw(f"{SERVICES}/{self.pod}:{WEB_PORT}/proxy/")
        self.assertEqual(page, greeting(self.node))

    def _check_exec(self, protocol: Mapping[str, str], verb: str) -> None:
        # tr ends only at the end of its input, so that must cross too.
        script = "tr a-z A-Z; echo complaint >&2; exit 7"
        script += " #" + "long " * 20_000  # All of it goes in the request's head.
        result = self.kubectl.run(
            *("exec", _LOG_REQUESTS, "-i", self.pod, "--", "sh", "-c", script),
            stdin="quiet words\n",
            env=protocol,
            check=False,
        )
        self.assertEqual((result.returncode, result.stdout), (7, "QUIET WORDS\n"), result.stderr)
        self.assertIn("complaint", result.stderr.splitlines())
        self.assertRegex(result.stderr, _UPGRADED.format(verb))

    def _check_port_forward(self, protocol: Mapping[str, str], verb: str) -> None:
        command = self.kubectl.command("port-forward", _LOG_REQUESTS, self.pod, f":{WEB_PORT}")
        forward = self.background(Daemon(command, self.log_path, env=protocol))
        self.assertEqual(fetch_through(forward, self.cluster.control), greeting(self.node))
        self.assertRegex(forward.log(), _UPGRADED.format(verb))
