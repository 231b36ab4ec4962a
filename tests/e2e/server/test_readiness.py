"""What the server and the agent tell systemd. test_package runs them under the real one."""

import secrets
import socket

from tests.e2e.support import LoopbackTest
from tests.harness.ports import free_port
from tests.harness.postern import Agent
from tests.harness.wait import DEFAULT_TIMEOUT


class Readiness(LoopbackTest):
    def setUp(self):
        super().setUp()
        name = secrets.token_hex(8)
        self.manager = self.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self.manager.bind(f"\0{name}")
        self.manager.settimeout(DEFAULT_TIMEOUT)
        self.env = {"NOTIFY_SOCKET": f"@{name}"}

    def assert_told(self, status):
        self.assertRegex(self.manager.recv(4096).decode(), rf"\AREADY=1\nSTATUS={status}.*\Z")

    def test_agent_that_waits_for_approval_does_not_hold_up_a_boot(self):
        server = self.start_server("--admission", "manual", env=self.env)
        self.assert_told("listening")
        self.start_agent(server, env=self.env)
        self.assert_told(".*approv")

    def test_nor_does_one_whose_server_is_away(self):
        token = ("--token-file", self.start_server().token_file)
        url = f"https://127.0.0.1:{free_port()}"
        self.start(Agent(self.directory / "shop", url, *token, env=self.env))
        self.assert_told("cannot join: .*refused")

    def test_unusable_socket_is_only_a_warning(self):
        for index, path in enumerate((self.directory / "missing", "relative", "/" + "x" * 200)):
            server = self.start_server(name=f"door{index}", env={"NOTIFY_SOCKET": str(path)})
            server.wait_for_log("cannot notify systemd")
