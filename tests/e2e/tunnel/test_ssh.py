"""SSH: which nodes and ports it reaches, and how its connections stay up."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

from tests.e2e.applicant import Applicant
from tests.e2e.gateway.test_loops import sleeps_of_loops
from tests.e2e.ssh_support import SshTest
from tests.e2e.stream_support import MIB, allow_many_files, by_grpc, checksum
from tests.e2e.streams import Refused, connect, connect_head, egress_socket
from tests.e2e.support import NODE
from tests.harness.process import run
from tests.harness.wait import wait_until

OPENS = "postern_ssh_opens_total"


class NodeTest(SshTest):
    def test_one_connection_carries_every_stream_and_runs_no_command(self):
        self.serve()
        self.assert_comes_up()
        streams = [self.open_stream(self.server, self.target) for _ in range(20)]
        for stream in streams:
            self.assert_carries(*stream)
        self.assertEqual(self.sshd.logins(), 1)
        self.assertEqual(set(self.sshd.targets()), {f"localhost:{self.target.port}"})
        self.assertNotIn("ctype session", self.sshd.log())
        node = self.server.nodes()[NODE]
        self.assertEqual((node["state"], node["via"]), ("unrecorded", "ssh"))

    def test_each_worker_carries_its_share_of_the_nodes_and_the_control_thread_none(self):
        self.options["--ssh-node"] += f",other={self.sshd.address}"
        self.serve("--threads", 2)
        self.metrics.wait_for(2, "postern_ssh_tunnels")
        busy, rounds = [], 60
        for node in NODE, "other":
            stream = self.open_stream(self.server, self.target, node)
            before = sleeps_of_loops(self.server.pid)
            for _ in range(rounds):
                self.assert_carries(*stream)
            after = sleeps_of_loops(self.server.pid)
            busy += [name for name in after if after[name] - before[name] >= rounds / 2]
        self.assertCountEqual(busy, ["worker-0", "worker-1"])

    def test_a_port_that_is_not_allowed_is_never_asked_for(self):
        self.serve()
        self.assert_comes_up()
        barred = self.new_target().port
        with self.assertRaisesRegex(Refused, f"^403 .*{barred}"):
            connect(egress_socket(self.server), f"{NODE}:{barred}")
        self.assertEqual(set(self.sshd.targets()), {f"localhost:{self.target.port}"})

    def test_an_sshd_that_forbids_forwarding_says_so_at_each_dial(self):
        self.sshd.command += ["-o", "AllowTcpForwarding=no"]
        self.sshd.restart()
        self.serve()
        self.metrics.wait_for(1, "postern_ssh_tunnels")
        for _ in range(2):
            with self.assertRaisesRegex(Refused, f"^(403|502) node {NODE}: "):
                connect(egress_socket(self.server), f"{NODE}:{self.target.port}")
        self.assertEqual(self.sshd.logins(), 1)

    def test_ssh_port_is_for_a_node_that_gives_none(self):
        self.options["--ssh-node"] = f"{NODE}={self.sshd.host}"
        self.serve("--ssh-port", self.sshd.port)
        self.assert_comes_up()

    def test_a_token_cannot_claim_its_name(self):
        self.serve()
        self.assert_status(Applicant(self.server, self.directory).ask(), 403, NODE)
        self.assert_comes_up()

    def test_a_node_that_has_an_agent_too_is_reached_by_that(self):
        self.server = self.start_server()
        agent = self.join(self.server, "--allow", self.target.port)
        self.server.stop()
        self.server.command += self.flags()
        self.server.start()
        self.sshd.wait_for_log("Accepted publickey")
        wait_until("its agent", lambda: self.server.nodes()[NODE].get("via") == "postern")
        self.assert_reachable(self.server, self.target)
        self.assertEqual(self.sshd.targets(), [])

        agent.stop()
        wait_until("SSH instead", lambda: self.server.nodes()[NODE].get("via") == "ssh")
        self.assert_comes_up()

    def test_revoking_a_node_closes_its_connection_and_opens_no_other(self):
        self.serve()
        self.assert_comes_up()
        near = self.enterContext(by_grpc(self.server, f"{NODE}:{self.target.port}"))
        self.server.admin("node", "revoke", NODE)
        self.assertRaises(ConnectionError, near.read_to_end)
        with self.assertRaisesRegex(Refused, f"^403 node {NODE} is revoked"):
            connect(egress_socket(self.server), f"{NODE}:{self.target.port}")
        wait_until("another attempt", lambda: self.metrics.total(OPENS, outcome="failed"))
        self.assertEqual(self.sshd.logins(), 1)

    def test_a_host_may_be_a_name(self):
        self.options["--ssh-node"] = f"{NODE}=localhost:{self.sshd.port}"
        self.known_hosts.write_text(self.sshd.known_hosts_line().replace("127.0.0.1", "localhost"))
        self.serve()
        self.assert_comes_up()

    def test_a_connection_carries_4096_streams_and_no_more(self):
        allow_many_files()
        self.sshd.restart()
        self.serve()
        self.assert_comes_up()
        wait_until("no stream", lambda: self.server.nodes()[NODE]["streams"] == 0)
        streams = []
        for _ in range(32):  # In batches, since each turn of sshd's loop visits every channel.
            batch = [self.enterContext(egress_socket(self.server)) for _ in range(128)]
            for near in batch:
                near.send(connect_head(f"{NODE}:{self.target.port}"))
            for near in batch:
                self.assertRegex(near.read_head(), "^HTTP/1.1 200 ")
                streams.append(self.enterContext(self.target.accept()))
        with self.assertRaisesRegex(Refused, "^429 "):
            self.open_stream(self.server, self.target)
        for far in streams[-len(batch):]:
            far.send(b"alive")
        self.assertEqual({near.read(5) for near in batch}, {b"alive"})
        self.sshd.kill()  # Or it would log all its channels as it frees each.

    def test_options_that_cannot_work_stop_the_server(self):
        usual = self.options
        for changed, cause in (
            ({"--ssh-node": "nameless"}, "--ssh-node"),
            ({"--ssh-node": f"Not_A_Name={self.sshd.address}"}, "Not_A_Name"),
            ({"--ssh-node": f"{NODE}={self.sshd.address},{NODE}=127.0.0.2:{self.sshd.port}"}, NODE),
            ({"--ssh-health-url": "healthz"}, "--ssh-health-url"),
            ({"--ssh-health-url": f"https://127.0.0.1:{self.target.port}/"}, "--ssh-health-url"),
            ({"--ssh-user": None}, "--ssh-user"),
        ):
            self.options = {name: value for name, value in (usual | changed).items() if value}
            with self.subTest(changed):
                self.assert_refused(run(*self.new_server().command, check=False), cause)


class StayingUpTest(SshTest):
    def test_the_connection_is_opened_again_after_a_restart_and_attempts_are_counted(self):
        self.serve()
        self.assert_comes_up()
        self.assertEqual(self.metrics.total(OPENS, outcome="failed"), 0)
        self.sshd.kill()
        self.assert_fails_at("dial.*[Cc]onnection refused")
        self.metrics.wait_for(0, "postern_ssh_tunnels")
        self.assertGreater(self.metrics.total(OPENS, outcome="failed"), 0)

        self.sshd.start()
        self.assert_comes_up()
        self.metrics.wait_for(1, "postern_ssh_tunnels")
        self.metrics.wait_for(2, OPENS, outcome="opened")

    def test_a_hung_handshake_is_given_up_and_holds_up_no_other_node(self):
        mute, slow = self.new_target(), self.new_target()
        self.options["--ssh-node"] += f",mute=127.0.0.1:{mute.port},slow=127.0.0.1:{slow.port}"
        self.serve("--ssh-timeout", "2s")
        silent, greeted = self.enterContext(mute.accept()), self.enterContext(slow.accept())
        greeted.send(b"SSH-2.0-OpenSSH_9.2\r\n")
        self.assert_comes_up()
        for name, listener, end in ("mute", mute, silent), ("slow", slow, greeted):
            self.assertRegex(end.read_to_end(), b"^SSH-2.0-")
            self.assert_fails_at("SSH handshake", name)
            self.enterContext(listener.accept())

    def test_the_pause_between_attempts_grows(self):
        rude = self.new_target()
        self.options["--ssh-node"] = f"{NODE}=127.0.0.1:{rude.port}"
        self.serve()
        for least in 0.25, 0.5, 1:  # A pause is drawn from the upper half of its limit.
            with rude.accept():
                closed = time.monotonic()
            wait_until("the next attempt", rude.was_dialled)
            self.assertGreaterEqual(time.monotonic() - closed, least)

    def test_a_peer_that_does_not_speak_ssh_fails_the_handshake(self):
        web = self.new_target()
        self.options["--ssh-node"] = f"{NODE}=127.0.0.1:{web.port}"
        self.serve()
        with web.accept() as end:
            end.send(b"SSH-2.0-Noise\r\n" + b"\xff" * 1000)
            self.assert_fails_at("SSH handshake")

    def test_keepalives_keep_an_idle_connection_and_end_a_silent_one(self):
        self.serve("--ssh-keepalive", "500ms")
        self.assert_comes_up()
        near = self.enterContext(by_grpc(self.server, f"{NODE}:{self.target.port}"))
        far = self.enterContext(self.target.accept())
        self.sshd.wait_for_log("server_input_global_request", count=4)
        self.assert_carries(near, far)
        with self.sshd.paused():
            self.assertRaises(ConnectionError, near.read_to_end)
            self.metrics.wait_for(0, "postern_ssh_tunnels")
        self.assert_comes_up()
        self.assertEqual(self.sshd.logins(), 2)

    def test_busy_streams_and_new_dials_outlast_each_change_of_session_keys(self):
        self.sshd.command += ["-o", "RekeyLimit=64K"]
        self.sshd.restart()
        self.serve()
        self.assert_comes_up()
        near, far = self.open_stream(self.server, self.target)
        data = random.randbytes(2 * MIB)
        with ThreadPoolExecutor(4) as pool:
            for end in near, far:
                pool.submit(end.send, data)
            reads = [pool.submit(end.read, len(data)) for end in (near, far)]
            while not all(read.done() for read in reads):
                self.assert_reachable(self.server, self.target)
        self.assertEqual({checksum(read.result()) for read in reads}, {checksum(data)})
        self.assertGreater(self.sshd.log().count("SSH2_MSG_NEWKEYS received"), 2)

    def test_with_no_selector_and_no_command_both_ages_stay_0(self):
        self.serve("--ssh-sync-interval", "100ms")
        self.assert_comes_up()
        series = self.metrics.series()
        for which in "node", "key":
            self.assertEqual(series[f"postern_ssh_{which}_sync_age_seconds"], 0)
        self.assertEqual(self.admin.request("GET", "/postern/readyz").text, "ok")


class HealthTest(SshTest):
    def setUp(self):
        super().setUp()
        self.health = self.new_target()

    def check(self, path="/healthz"):
        self.path, url = path, f"http://127.0.0.1:{self.health.port}{path}"
        self.serve("--ssh-health-url", url, "--ssh-keepalive", "500ms", "--ssh-timeout", "2s")

    def answer(self, status):
        with self.health.accept() as end:
            self.assertEqual(end.read_head().splitlines()[0], f"GET {self.path} HTTP/1.1")
            end.send(f"HTTP/1.1 {status} Status\r\nContent-Length: 0\r\n\r\n".encode())

    def test_the_url_may_have_a_query(self):
        self.check("/healthz?exclude=log")
        self.answer(200)

    def test_a_sick_node_keeps_its_connection_and_its_streams(self):
        self.check()
        self.answer(200)
        self.assertIn(f"127.0.0.1:{self.health.port}", self.sshd.targets())
        stream = self.open_stream(self.server, self.target)
        for status in 500, 503:
            self.answer(status)
        self.health.accept().reset()
        self.answer(500)
        self.assert_carries(*stream)
        self.assert_reachable(self.server, self.target)
        self.assertEqual(self.sshd.logins(), 1)

    def test_a_request_that_hangs_has_the_connection_opened_anew(self):
        self.check()
        self.answer(200)
        with self.health.accept():
            self.sshd.wait_for_log("Accepted publickey", count=2)
        self.answer(200)
        self.assert_comes_up()
