"""A gateway option that cannot work stops the server, with one line that says why."""

from tests.e2e.observe import write_policy
from tests.e2e.support import LoopbackTest
from tests.harness.certificates import Authority
from tests.harness.postern import postern


class GatewayOptionsTest(LoopbackTest):
    def assert_server_refuses(self, cause, *options):
        place = ("--data-dir", self.directory / "control", "--listen", "127.0.0.1:0")
        with self.subTest(options=options, cause=cause):
            self.assert_refused(postern("server", *place, *options, check=False), cause)

    def test_a_bad_value_is_refused_under_its_flags_name(self):
        for flag, *values in (
            ("--anonymous-auth", "maybe"),
            ("--apiserver-url", "127.0.0.1", "http://127.0.0.1:1"),
            ("--audit-log-maxbackup", "-1"),
            ("--audit-log-maxsize", "0", "big"),
            ("--audit-log-mode", "loose"),
            ("--cors-allowed-origins", "("),
            ("--forward-identity", "telepathy"),
            ("--goaway-chance", "-0.1", "2", "nan"),
            ("--http2-max-streams-per-connection", "0", "4294967296"),
            ("--idle-timeout", "0s"),
            ("--max-connections", "0"),
            ("--max-long-running-per-user", "-1"),
            ("--max-mutating-requests-inflight", "-1"),
            ("--max-request-body-bytes", "-1", "3 apples"),
            ("--max-requests-inflight", "many"),
            ("--request-timeout", "0s", "-1s", "soon"),
            ("--review-cache-ttl", "-1s"),
            ("--shutdown-delay-duration", "soon"),
            ("--shutdown-timeout", "-1s"),
            ("--stall-timeout", "0s"),
            ("--strict-transport-security-directives", "max-age=1\r\nSplit: yes"),
        ):
            for value in values:
                self.assert_server_refuses(flag, f"{flag}={value}")

    def test_an_option_without_its_partner_is_refused(self):
        ca = Authority.create(self.directory, "ca")
        policy = write_policy(self.directory / "policy", {"level": "Metadata"})
        self.assert_server_refuses("--tls-private-key-file", "--tls-cert-file", ca.certificate)
        self.assert_server_refuses("--tls-cert-file", "--tls-private-key-file", ca.key)
        self.assert_server_refuses("--audit-log-path", "--audit-policy-file", policy)
        self.assert_server_refuses("--requestheader-client-ca", "--requestheader-allowed-names=*")

    def test_a_file_that_cannot_be_used_is_named(self):
        junk = self.write("junk", b"not PEM")
        one, other = (Authority.create(self.directory, name) for name in ("one", "other"))
        for options in (
            ("--client-ca-file", junk),
            ("--client-ca-file", self.directory / "absent"),
            ("--requestheader-allowed-names", "*", "--requestheader-client-ca-file", junk),
            ("--tls-private-key-file", one.key, "--tls-cert-file", junk),
            ("--tls-cert-file", one.certificate, "--tls-private-key-file", other.key),
            ("--audit-log-path", junk / "audit"),
            ("--access-log", junk / "access"),
            ("--audit-log-path", "-", "--audit-policy-file", junk),
        ):
            self.assert_server_refuses(options[-1].name, *options)

    def test_a_mistake_in_the_audit_policy_is_named(self):
        good = {"level": "Metadata"}
        for cause, rule, fields in (
            ("Everything", {"level": "Everything"}, {}),
            ("level", {"users": ["ada"]}, {}),
            ("usres", {**good, "usres": ["ada"]}, {}),
            ("users", {**good, "users": "ada"}, {}),
            ("names", {**good, "resources": [{"names": ["key"]}]}, {}),
            ("nonResourceURLs", {**good, "nonResourceURLs": ["/a"], "namespaces": ["b"]}, {}),
            ("Begun", good, {"omitStages": ["Begun"]}),
            ("omitstages", good, {"omitstages": []}),
            ("audit.k8s.io/v1", good, {"apiVersion": "audit.k8s.io/v2"}),
            ("rule", good, {"rules": []}),
        ):
            policy = write_policy(self.directory / "policy", rule, **fields)
            options = ("--audit-log-path", "-", "--audit-policy-file", policy)
            self.assert_server_refuses(f"policy.*{cause}", *options)
