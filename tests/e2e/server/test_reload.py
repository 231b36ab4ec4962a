"""Serving certificates and CA bundles change without a restart."""

import re
import socket
import ssl

from tests.e2e import http2
from tests.e2e.calls import open_http2
from tests.e2e.observe import Metrics
from tests.e2e.support import LoopbackTest, client_of
from tests.harness.certificates import Authority
from tests.harness.wait import DEFAULT_TIMEOUT, wait_until

NAME = "door.example"
NODES = "/postern/v1/nodes"
MASTER = "/O=system:masters/CN=ada"


class ReloadTest(LoopbackTest):
    def setUp(self):
        super().setUp()
        self.old, self.new = (Authority.create(self.directory, name) for name in ("old", "new"))

    def replace(self, path, *sources):
        """By a rename, so that the server never sees half of it."""
        self.write("staged", b"".join(source.read_bytes() for source in sources)).replace(path)

    def assert_open(self, end):
        end.send(http2.get(1, "/ping"))
        self.assertEqual(http2.next_frame(end, http2.DATA).payload, b"pong")


class ServingCertificateTest(ReloadTest):
    def setUp(self):
        super().setUp()
        self.certificate, self.key = self.directory / "tls.crt", self.directory / "tls.key"
        self.install(self.old, self.certificate, self.key)
        self.server = self.start_server(
            "--tls-cert-file", self.certificate, "--tls-private-key-file", self.key
        )

    def install(self, authority, *paths):
        pair = authority.issue(self.directory / "pair.pem", "/CN=door", dns_name=NAME)
        for path in paths:
            self.replace(path, pair)
        return pair

    def is_served_by(self, ca, name=NAME):
        tls = ssl.create_default_context(cafile=ca)
        with socket.create_connection(("127.0.0.1", self.server.port), DEFAULT_TIMEOUT) as plain:
            try:
                tls.wrap_socket(plain, server_hostname=name).close()
            except ssl.SSLCertVerificationError:
                return False
        return True

    def test_it_is_served_for_its_own_name_alone(self):
        self.assertTrue(self.is_served_by(self.old.certificate))
        for name in "localhost", "127.0.0.1":
            self.assertTrue(self.is_served_by(self.server.tls_dir / "server-ca.crt", name))

    def test_a_new_one_applies_to_new_connections_and_closes_none(self):
        earlier = self.enterContext(open_http2(client_of(self.server)))
        self.install(self.new, self.certificate, self.key)
        wait_until("the new certificate", lambda: self.is_served_by(self.new.certificate))
        self.assert_open(earlier)

    def test_the_old_one_stays_until_the_new_ones_key_arrives(self):
        metrics = Metrics(self.administrator(self.server))
        pair = self.install(self.new, self.certificate)
        metrics.wait_for(1, "postern_reloads_total", outcome="failed")
        self.assertTrue(self.is_served_by(self.old.certificate))
        self.replace(self.key, pair)
        metrics.wait_for(1, "postern_reloads_total", outcome="applied")
        self.assertTrue(self.is_served_by(self.new.certificate))


class BundleTest(ReloadTest):
    def setUp(self):
        super().setUp()
        self.bundle = self.write("bundle.crt", self.old.certificate.read_bytes())

    def client(self, authority, subject=MASTER):
        pair = authority.issue(authority.key.with_suffix(".pem"), subject)
        return client_of(self.server, pair)

    def assert_follows_the_bundle(self, subject=MASTER, headers=None):
        leaver, newcomer = (self.client(ca, subject) for ca in (self.old, self.new))

        def statuses():
            return [client.request("GET", NODES, headers).status for client in (leaver, newcomer)]

        self.assertEqual(statuses(), [200, 401])
        doomed = self.enterContext(open_http2(leaver))
        self.assert_open(doomed)
        bystander = self.enterContext(open_http2(self.administrator(self.server)))

        self.replace(self.bundle, self.new.certificate)
        with self.assertRaises((EOFError, ConnectionError)):
            http2.next_frame(doomed)
        wait_until("the new bundle", lambda: statuses() == [401, 200])
        self.assert_open(bystander)

    def test_a_client_ca_is_replaced_and_its_connections_are_closed(self):
        self.server = self.start_server("--client-ca-file", self.bundle)
        self.assert_follows_the_bundle()

    def test_so_is_a_front_proxys_ca(self):
        self.server = self.start_server(
            "--requestheader-client-ca-file", self.bundle, "--requestheader-allowed-names", "proxy"
        )
        headers = {"X-Remote-User": "ada", "X-Remote-Group": "system:masters"}
        self.assert_follows_the_bundle("/CN=proxy", headers)

    def test_a_broken_file_is_reported_once_and_the_last_good_one_stays(self):
        self.server = self.start_server("--client-ca-file", self.bundle)
        self.replace(self.bundle, self.write("broken", b"-----BEGIN CERTIFICATE-----\n"))
        self.server.wait_for_log(re.escape(str(self.bundle)))

        # A change to another file shows that the server has looked again.
        own, newcomer = self.server.tls_dir / "client-ca.crt", self.client(self.new)
        self.replace(own, own, self.new.certificate)
        wait_until("the added CA", lambda: newcomer.request("GET", NODES).status == 200)
        self.assertEqual(self.client(self.old).request("GET", NODES).status, 200)
        self.assertEqual(self.server.log().count(str(self.bundle)), 1)
