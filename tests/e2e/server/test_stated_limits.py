"""Limits in the manual that no feature's own tests reach. Past each, the refusal says why."""

import json
import socket
import sqlite3
import struct
from contextlib import closing

from tests.e2e import http2
from tests.e2e.applicant import KUBELET
from tests.e2e.calls import open_http2
from tests.e2e.host_checks import assert_results, directly, firewall, identity
from tests.e2e.joining import JoiningTest, id_of
from tests.e2e.observe import RequestLog
from tests.e2e.stream_support import MIB, allow_many_files
from tests.e2e.streams import Refused, connect, connect_head, egress_socket
from tests.e2e.support import NODE, LoopbackTest, client_ca, client_of
from tests.harness.postern import postern
from tests.harness.scenarios import long_scenario
from tests.harness.wait import wait_until

INITIAL_WINDOW_SIZE = 4


class Records(JoiningTest):
    def add_records(self, count, **fields):
        """With no keys, which would take long to read."""
        self.server.stop()
        record = json.dumps({"format": 1, "state": "admitted", **fields})
        path = self.server.data_dir / "server/db/nodes.db"
        with closing(sqlite3.connect(path)) as database, database:
            rows = ((f"added-{number}", record) for number in range(count))
            database.executemany("INSERT INTO nodes VALUES (?, 1, '', ?)", rows)
        self.server.start(timeout=300).wait_for_log("ready, with", timeout=300)

    @long_scenario
    def test_there_may_be_200000_nodes_however_they_come(self):
        self.serve()
        first = self.applicant("first")
        first.obtain()
        self.add_records(199_998, addresses=["192.168.1.10"])  # Each behind its own NAT.
        self.assert_granted(self.applicant("last").ask())

        cause = "at its limit of 200000 nodes"
        self.assert_status(self.applicant().ask(), 403, cause)
        subject = f"/O=system:nodes/CN=system:node:{self.name}"
        kubelet = client_ca(self.server).issue(self.directory / "kubelet.pem", subject)
        self.assert_status(self.applicant().ask(KUBELET, certificate=kubelet), 403, cause)
        client = client_of(self.server, kubelet)
        for route in "register", "rehearsal":
            self.assert_status(client.request("POST", f"/postern/v1/{route}", body={}), 403, cause)

        self.assert_granted(first.ask())

    def test_a_list_that_is_longer_than_any_reply_may_be_is_shown(self):
        self.serve()
        self.add_records(40, approvalLabels=["x" * MIB])
        self.assertEqual(len(self.server.admin("node", "list").stdout.splitlines()), 1 + 40)

    def test_the_file_of_tokens_stays_within_4_mib(self):
        self.serve()
        kept = self.new_token()
        self.server.stop()
        path = self.server.data_dir / "server/db/tokens.json"
        stored = json.loads(path.read_text())
        spare = stored["tokens"][0] | {"id": "spare0"}
        stored["tokens"].append(spare)
        spare["description"] += "x" * (4 * MIB - len(json.dumps(stored)))
        path.write_text(json.dumps(stored))
        self.server.start()

        self.assert_refused(self.server.admin("token", "create", check=False), "larger than 4 MiB")
        self.server.admin("token", "delete", "spare0")
        added = self.new_token()
        self.assertCountEqual(self.tokens(), map(id_of, (kept, added)))


class Tunnels(LoopbackTest):
    def test_posterns_own_carries_4096_streams_and_no_more(self):
        allow_many_files()
        server, target = self.start_server(), self.new_target()
        self.join(server, "--allow", target.port)
        streams = [self.open_stream(server, target) for _ in range(4096)]
        with self.assertRaisesRegex(Refused, "^429 .*limit of 4096 streams"):
            connect(egress_socket(server), f"{NODE}:{target.port}")
        self.assert_carries(*streams[-1])

        near, far = streams[0]
        near.close()
        far.close()
        self.assert_carries(*wait_until("a place", lambda: self.open_stream(server, target)))


class TenSeconds(LoopbackTest):
    def silent_port(self):
        """With its queue full, a listener drops each SYN."""
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0), backlog=0))
        self.enterContext(socket.create_connection(listener.getsockname()))
        return listener.getsockname()[1]

    def test_a_dial_gets_504_and_a_refusal_that_is_not_taken_is_aborted(self):
        """In one test, so that they share the wait."""
        server = self.start_server("--direct-cidr", "127.0.0.1/32")
        target, silent = self.new_target(), self.silent_port()
        self.join(server, "--allow", f"{target.port},127.0.0.1:{silent}")
        dials = {host: self.enterContext(egress_socket(server)) for host in (NODE, "127.0.0.1")}
        for host, end in dials.items():
            end.send(connect_head(f"{host}:{silent}"))
        deaf = self.enterContext(open_http2(client_of(server)))
        no_window = struct.pack("!HI", INITIAL_WINDOW_SIZE, 0)
        deaf.send(http2.Frame(http2.SETTINGS, 0, no_window).encode())
        deaf.send(http2.get(1, "/postern/metrics"))
        self.assert_reachable(server, target)

        for end in dials.values():
            self.assertRegex(end.read_head(), f"^HTTP/1.1 504 .*:{silent}.* timed out after 10s")
        ending = http2.next_frame(deaf, http2.RST_STREAM, http2.DATA)
        self.assertEqual((ending.kind, ending.stream), (http2.RST_STREAM, 1))
        self.assert_reachable(server, target)


class Texts(LoopbackTest):
    def test_a_long_path_is_cut_in_the_refusal_and_in_the_access_log(self):
        log = RequestLog(self.directory / "access")
        admin = self.administrator(self.start_server("--access-log", log.path))
        answer = admin.request("GET", "/postern/v1/nodes/" + "x" * 30_000)
        self.assert_status(answer, 404, "x")
        self.assertLessEqual(answer.json()["message"].count("x"), 8192)
        self.assertLessEqual(log.wait_for(status=404)["path"].count("x"), 1024)


class Files(LoopbackTest):
    def padded(self, size):
        return self.write("padded.yaml", b"threads: 1\n#".ljust(size, b"x"))

    def test_each_kind_may_have_4_mib(self):
        postern("config", "show", "server", "--config", self.padded(4 * MIB))
        large = self.padded(4 * MIB + 1)
        server = ("server", "--data-dir", self.directory / "control", "--listen", "127.0.0.1:0")
        for command in (
            (*server, "--config"),
            (*server, "--kubeconfig"),
            (*server, "--audit-log-path", "-", "--audit-policy-file"),
            ("node", "list", "--kubeconfig"),
            ("node", "approve", NODE, "--data-dir", self.directory, "--profile"),
        ):
            with self.subTest(command[0] + command[-1]):
                result = postern(*command, large, check=False)
                self.assert_refused(result, "padded.yaml is larger than 4 MiB")

    def test_a_profiles_list_or_map_may_have_64_entries(self):
        server = self.start_server()

        def approve(profile):
            path = self.write("profile.json", json.dumps(profile).encode())
            return server.admin("node", "approve", NODE, "--profile", path, check=False)

        def files(count):
            return {"host": {"absentFiles": [f"/{number}" for number in range(count)]}}

        def labels(count):
            return {"workload": {"labels": {f"a{number}": "b" for number in range(count)}}}

        for profile, key in (files, "host.absentFiles"), (labels, "workload.labels"):
            self.assert_refused(approve(profile(65)), f"{key}: it may list at most 64")
            self.assertNotIn(key, approve(profile(64)).stderr)

    def test_a_firewalls_list_may_have_20000_entries(self):
        def require(count):
            return directly(identity(), firewall("require", peers=["192.0.2.1"] * count))

        assert_results(self, require(20_001), "passed", "failed: peers: .* more than 20000 entries")
        self.assertNotIn("entries", require(20_000)[1][1])
