"""Certificates near their end, and past it. Time passes by signing a key again, dated earlier."""

import json
import shutil
from datetime import datetime, timedelta, timezone

from tests.e2e.applicant import KUBELET, SERVING, Applicant
from tests.e2e.observe import Metrics
from tests.e2e.streams import TlsEnd
from tests.e2e.support import NODE, LoopbackTest, client_ca, client_of
from tests.harness.certificates import Authority, Certificate, new_key
from tests.harness.postern import postern
from tests.harness.process import run
from tests.harness.wait import wait_until

EXPIRY = "postern_certificate_expiry_timestamp_seconds"


def now():
    return datetime.now(timezone.utc)


def age(authority, certificate, subject, time_left):
    authority.issue(
        certificate.path,
        subject,
        key=certificate.path.with_suffix(".key"),
        start=now() + time_left - timedelta(hours=1),
        expiry=now() + time_left,
    )


class AgentTest(LoopbackTest):
    def setUp(self):
        super().setUp()
        self.server, self.target = self.start_server("--cert-lifetime", "1h"), self.new_target()
        self.agent = self.join(self.server, "--allow", self.target.port)
        self.kubelet = Certificate(self.agent.credentials_dir / f"{KUBELET}.crt")
        self.agent.stop()

    def take_the_token_away(self):
        at = self.agent.command.index("--token-file")
        del self.agent.command[at:at + 2]

    def leave(self, time_left):
        subject = f"/O=system:nodes/CN=system:node:{NODE}"
        age(client_ca(self.server), self.kubelet, subject, time_left)

    def assert_renewed(self):
        wait_until("a renewal", lambda: self.kubelet.expiry() > now() + timedelta(minutes=50))
        self.assertLess(self.kubelet.expiry(), now() + timedelta(minutes=61))
        self.assertTrue(self.kubelet.belongs_to(self.kubelet.path.with_suffix(".key")))

    def check(self):
        result = postern(
            *("certificate", "check", "--data-dir", self.agent.credentials_dir.parent),
            *("-o", "json"),
            check=False,
        )
        return result, {item["file"]: item["state"] for item in json.loads(result.stdout)["items"]}

    def test_a_stream_outlasts_the_certificate_that_opened_its_tunnel(self):
        self.take_the_token_away()
        self.leave(timedelta(seconds=10))
        end = self.kubelet.expiry()
        self.agent.start().wait_until_connected()
        near, far = self.open_stream(self.server, self.target)
        self.assert_renewed()
        wait_until("the old one's end", lambda: now() > end + timedelta(seconds=2))
        self.assert_carries(near, far)

    def test_a_node_whose_certificate_has_ended_or_not_begun_needs_no_token(self):
        self.take_the_token_away()
        for time_left in timedelta(minutes=-10), timedelta(days=400):
            self.leave(time_left)
            self.agent.start().wait_until_connected()
            self.assert_renewed()
            self.agent.stop()

    def test_a_kubelet_whose_certificate_has_ended_is_made_to_connect_again(self):
        self.leave(timedelta(minutes=-10))
        key = self.kubelet.path.with_suffix(".key")
        pair = self.write("kubelet.pem", self.kubelet.path.read_bytes() + key.read_bytes())
        with TlsEnd(client_of(self.server, pair)) as kubelet:
            kubelet.send(b"GET /version HTTP/1.1\r\nHost: postern\r\n\r\n")
            self.assertRegex(kubelet.read_head(), "(?is)^HTTP/1.1 401 .*connection: close")

    def test_an_address_that_it_may_not_have_does_not_keep_it_out(self):
        self.take_the_token_away()
        self.leave(timedelta(minutes=-10))
        self.agent.command += ["--node-ip", "10.43.0.9"]
        self.agent.start().wait_until_connected()
        self.assert_renewed()

    def test_one_that_the_server_has_forgotten_the_keys_of_falls_back_on_its_token(self):
        self.leave(timedelta(minutes=-10))
        self.server.stop()
        shutil.rmtree(self.server.data_dir / "server/db")
        (self.server.data_dir / "server/datastore.json").unlink(missing_ok=True)
        self.server.start()
        self.agent.start().wait_until_connected()
        self.assert_renewed()

    def test_a_lost_password_is_named_at_once_and_can_be_put_back(self):
        self.take_the_token_away()
        self.leave(timedelta(minutes=10))
        password = self.agent.credentials_dir / "node-password"
        kept = password.rename(self.directory / "kept")
        checked = run(*self.agent.command, "--check", check=False)
        self.assertEqual(checked.returncode, 1)
        self.assertIn(f"{password} is gone", checked.stdout)

        self.agent.start().wait_for_log(f"(?s){password} is gone.*replace {NODE}.*tunnel connected")
        self.assert_reachable(self.server, self.target)
        kept.rename(password)
        self.assert_renewed()

    def test_check_names_what_has_ended_and_the_time(self):
        result, states = self.check()
        self.assertEqual((result.returncode, set(states.values())), (0, {"ok"}))
        self.assertEqual(len(states), 5)

        for minutes, state, status in (10, "due", 0), (-1, "expired", 1), (99, "not yet valid", 1):
            self.leave(timedelta(minutes=minutes))
            result, states = self.check()
            self.assertEqual((states[f"agent/{KUBELET}.crt"], result.returncode), (state, status))
        self.assertRegex(result.stderr, rf"{KUBELET}.crt is not yet valid; .* clock says 2\d+-")

        self.kubelet.path.write_text("rubbish")
        self.assertEqual(self.check()[1][f"agent/{KUBELET}.crt"], "unreadable")


class RecoveryTest(LoopbackTest):
    def setUp(self):
        super().setUp()
        self.server = self.start_server()
        self.node = Applicant(self.server, self.directory)
        for purpose in KUBELET, SERVING:
            self.node.obtain(purpose)

    def recover(self, request=None, **changes):
        body = self.node.request(KUBELET) if request is None else request
        path = f"/postern/v1/recovery/{KUBELET}"
        return client_of(self.server).request("POST", path, self.node.headers(**changes), body)

    def assert_unknown(self, answer):
        self.assert_status(answer, 403, "^no node has that name, key and password")

    def test_it_takes_the_name_the_password_and_that_certificates_own_key(self):
        self.assertEqual(self.recover().status, 200)
        self.assert_unknown(self.recover(password="0" * 32))
        self.assert_unknown(self.recover(name="stranger"))
        self.assert_unknown(self.recover(Applicant(self.server, self.directory).request(KUBELET)))
        self.assert_unknown(self.recover(self.node.request(SERVING)))
        self.assert_unknown(self.recover(b""))
        self.assert_status(self.recover(password=""), 400, "node password not set")
        self.assert_status(self.recover(name="", password=""), 400, "node name not set")
        self.assertEqual(set(self.server.nodes()), {NODE})
        self.server.wait_for_log(f"node {NODE} got {KUBELET} by its password")
        self.server.wait_for_log(f"someone has a key of node {NODE}, but not its password")

    def test_a_revoked_or_replaced_node_gets_nothing(self):
        for action in "revoke", "replace":
            self.server.admin("node", action, NODE)
            self.assert_unknown(self.recover())


class ServerTest(LoopbackTest):
    def test_a_file_that_is_due_is_renewed_and_a_broken_or_foreign_one_is_left(self):
        server = self.start_server("--cert-lifetime", "2m")
        broken = server.tls_dir / "client-supervisor.crt"
        broken.write_text("rubbish")
        foreign = Certificate(server.tls_dir / "client-scheduler.crt")
        new_key(foreign.path.with_suffix(".key"))
        strangers = Authority.create(self.directory, "strangers")
        age(strangers, foreign, "/O=system:masters/CN=mallory", timedelta(minutes=1))
        admin = Certificate(server.tls_dir / "client-admin.crt")
        kubeconfig = server.admin_kubeconfig.read_text()
        age(client_ca(server), admin, "/O=system:masters/CN=system:admin", timedelta(minutes=-1))

        wait_until("a renewal", lambda: admin.expiry() > now())
        self.assertNotEqual(server.admin_kubeconfig.read_text(), kubeconfig)
        self.assertEqual(server.nodes(), {})
        server.wait_for_log("cannot renew .*client-supervisor.crt")
        self.assertEqual(broken.read_text(), "rubbish")
        metrics = Metrics(self.administrator(server))
        metrics.wait_for(foreign.expiry().timestamp(), EXPIRY, certificate="client-scheduler")
        self.assertLess(foreign.expiry(), now() + timedelta(minutes=2))

    def test_the_metric_has_each_end(self):
        server = self.start_server()
        kubelet = Certificate(Applicant(server, self.directory).obtain())
        metrics = Metrics(self.administrator(server))
        metrics.wait_for(kubelet.expiry().timestamp(), EXPIRY, certificate="nodes")
        for name in "server-ca", "client-ca", "request-header-ca", "client-admin":
            end = Certificate(server.tls_dir / f"{name}.crt").expiry()
            metrics.wait_for(end.timestamp(), EXPIRY, certificate=name)
