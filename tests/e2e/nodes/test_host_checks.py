"""`postern node inspect`, run directly and by a node's agent.

Nothing here changes the host. tests/cluster has the checks that do, and the real systemd.
"""

import os
import re
import unittest
from pathlib import Path

from tests.e2e.host_checks import (
    absent,
    assert_results,
    directly,
    firewall,
    identity,
    link,
    open_inspection,
    pull,
    request,
    restriction,
    results_in,
    service,
    through_agent,
)
from tests.e2e.streams import Refused, TlsEnd, connect, egress_socket
from tests.e2e.support import NODE, LoopbackTest, client_ca, client_of
from tests.harness.json_lines import read_json_lines
from tests.harness.postern import postern
from tests.harness.process import with_descendants
from tests.harness.wait import wait_until

IS_ROOT = os.geteuid() == 0
NEEDS_OPT_IN = "failed: .* needs root; use --ssh, or .* --privileged-checks$"

# It is in the state that its name says.
SYSTEMCTL = """#!/bin/sh
case $4 in
  silent) ;;
  broken) echo "Failed to connect to bus" >&2; exit 1 ;;
  slow) exec sleep 600 ;;
  *) printf 'LoadState=loaded\\nActiveState=%s\\n' "$4" ;;
esac
"""


class HostChecksTest(LoopbackTest):
    def setUp(self):
        super().setUp()
        self.directory.chmod(0o755)
        self.write("systemctl", SYSTEMCTL.encode()).chmod(0o755)
        self.env = {"PATH": f"{self.directory}:{os.environ['PATH']}"}
        self.no_socket = self.directory / "no-containerd.sock"
        self.private = self.directory / "private"
        self.private.mkdir(mode=0o700 if IS_ROOT else 0)
        self.addCleanup(self.private.chmod, 0o700)


class DirectTest(HostChecksTest):
    def test_nothing_runs_on_another_machine(self):
        for field, value, cause in (
            ("machineID", "0" * 32, "this is not the Node's machine: its machine ID"),
            ("bootID", "rebooted", "this is not the Node's machine: its boot ID"),
            ("machineID", "", "the Node reports no machine ID"),
            ("bootID", "", "the Node reports no boot ID"),
        ):
            with self.subTest(field=field, value=value):
                results = directly({**identity(), field: value}, absent("/none"), identity())
                skipped = "skipped: the identity check failed"
                assert_results(self, results, f"failed: {cause}", skipped, skipped)

    def test_a_change_takes_an_identity_and_no_failure(self):
        change = pull("image", self.no_socket)
        assert_results(
            self,
            directly(change, identity(), absent("/"), change, absent(self.no_socket)),
            "skipped: .* no identity check has passed",
            "passed",
            "failed: / exists",
            "skipped: .* an earlier check failed",
            "passed",
        )

    def test_a_service_that_cannot_be_asked_about_or_is_changing_is_neither(self):
        for state, as_active, as_inactive in (
            ("active", "passed", "failed: active is active, and must be inactive"),
            ("reloading", "passed", "failed"),
            ("inactive", "failed: inactive is inactive, and must be active", "passed"),
            ("failed", "failed", "passed"),
            ("activating", "failed", "failed"),
            ("deactivating", "failed", "failed"),
            ("silent", "failed: systemctl gives no state", "failed: systemctl gives no state"),
            ("broken", "failed: .*connect to bus", "failed: .*connect to bus"),
        ):
            with self.subTest(state):
                results = directly(service(state, True), service(state, False), env=self.env)
                assert_results(self, results, as_active, as_inactive)
        assert_results(
            self,
            directly(service("a", False), service("a", "false"), env={"PATH": str(self.private)}),
            "failed: the state of a is not known: cannot run systemctl",
            'failed: "active" must be true or false',
        )

    def test_only_what_is_known_to_be_missing_is_absent(self):
        (self.directory / "dangling").symlink_to("nowhere")
        (self.directory / "loop").symlink_to("loop")
        names = ("nowhere", "systemctl/below", "dangling", "loop/below", "systemctl\0more")
        assert_results(
            self,
            directly(*(absent(self.directory / name) for name in names), absent("relative")),
            "passed",
            "passed",
            "failed: .*dangling exists",
            "failed: cannot look for .*too many levels",
            "failed: .* is not an absolute path",
            "failed: .* is not an absolute path",
        )

    def test_an_ordinary_user_is_told_what_needs_root(self):
        user = self.ordinary_user()
        for check in (
            absent(self.private / "admin.conf"),
            pull("image", self.no_socket),
            firewall("require"),
            restriction(NODE, self.private / "kubelet.conf"),
        ):
            with self.subTest(check["kind"]):
                results = directly(identity(), check, prefix=user)
                assert_results(self, results, "passed", "failed: .* needs root; run it as root$")

    def test_a_request_is_bounded_and_well_formed(self):
        for text, cause in (
            ("", "JSON"),
            ('{"checks":{}}\n', "it must be"),
            (request(*[absent("/none")] * 257), "more than 256 checks"),
            (" " * (3 << 20), "longer than"),
        ):
            with self.subTest(cause):
                ran = postern("node", "inspect", stdin=text, check=False)
                self.assertEqual(ran.returncode, 1)
                assert_results(self, results_in(ran.stdout), f"failed: reading .*{cause}")
        assert_results(
            self,
            directly({"kind": "shell"}, 7, link("lo", "wireguard"), link("lo", "")),
            'failed: .* has no check of kind "shell"',
            'failed: .* has no check of kind ""',
            "failed: lo is of no type",
            "failed: lo is of no type",
        )


class AgentTest(HostChecksTest):
    def setUp(self):
        super().setUp()
        self.audit_log = self.directory / "audit.log"
        policy = b"apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]\n"
        self.server = self.start_server(
            *("--audit-policy-file", self.write("policy.yaml", policy)),
            *("--audit-log-path", self.audit_log, "--threads", 2),
        )
        self.admin = self.administrator(self.server)

    def inspect(self, *checks):
        return through_agent(self.admin, NODE, *checks)

    def test_without_the_opt_in_it_has_no_privilege(self):
        # The agent's own settings say nothing to its child.
        config = self.write("config.yaml", b"kubelet-kubeconfig: /none\nunprivileged: maybe\n")
        self.join(self.server, env={**self.env, "POSTERN_CONFIG": str(config)})
        config.unlink()
        assert_results(
            self,
            self.inspect(identity(), service("active", True), absent(self.no_socket)),
            *["passed"] * 3,
        )
        peers = [f"2001:db8:1111:2222:3333:4444:5555:{number:x}" for number in range(5000)]
        for check in (
            absent(self.private / "admin.conf"),
            pull("image", self.no_socket),
            firewall("require", peers=peers),
            restriction(NODE, self.private / "kubelet.conf"),
        ):
            with self.subTest(check["kind"]):
                assert_results(self, self.inspect(identity(), check), "passed", NEEDS_OPT_IN)
        # Its kubelet's credential was read first. This server has no API to show the Node.
        assert_results(
            self,
            self.inspect(restriction(NODE), restriction("other")),
            "failed: reading the Node as its kubelet: .*--kubeconfig",
            f"failed: the kubeconfig is that of system:node:{NODE}, and not of node other",
        )

    @unittest.skipUnless(IS_ROOT, "it takes root")
    def test_with_the_opt_in_values_are_still_only_text(self):
        self.join(self.server, "--privileged-checks", env=self.env)
        assert_results(self, self.inspect(absent(self.private / "admin.conf")), "passed")

        witness = self.directory / "ran"
        text = f"a'\"; touch {witness} `touch {witness}` $(touch {witness}) * #"
        quoted = re.escape(f"$(touch {witness})"[:8])
        for check, outcome in (
            (service(text, False), f"failed: .*{quoted}.* is not a unit's name"),
            (service("--help", False), "failed: --help is --help"),
            (absent(f"/{text}"), f"passed: .*{quoted}.* does not exist"),
            (link(text, text), f"failed: there is no link named .*{quoted}"),
            (link("lo", text), f"failed: lo is of no type, .*{quoted}"),
            (restriction(text), "failed: .* is not a node name"),
            (restriction(NODE, f"/{text}"), f"failed: cannot read .*{quoted}"),
            (pull(text, self.no_socket), "failed: cannot reach the container runtime"),
            (pull("image", text), f"failed: .*{quoted}.* is not the path of a socket"),
            (pull("image", "/run/other.sock"), "failed: .* is not a container runtime's socket"),
            (firewall("require", peers=[text]), "failed: peers: .* is not one IP address"),
            (firewall(text), "failed: the firewall's action"),
            ({**identity(), "bootID": text}, "failed: this is not the Node's machine"),
        ):
            with self.subTest(check):
                assert_results(self, self.inspect(identity(), check), "passed", outcome)
        self.assertFalse(witness.exists())

    def test_two_run_at_once_and_end_with_their_streams(self):
        target = self.new_target()
        agent = self.join(self.server, "--allow", target.port, env=self.env)
        ends = [self.enterContext(open_inspection(TlsEnd(self.admin), f"{NODE}:0")) for _ in "12"]
        for end in ends:
            end.send(request(absent(self.no_socket), service("slow", True)).encode())
            assert_results(self, results_in(end.receive(1000).decode()), "passed")
        wait_until("both to ask systemctl", lambda: len(list(with_descendants([agent.pid]))) == 5)
        children = list(with_descendants([agent.pid]))[1:]

        with self.assertRaisesRegex(Refused, "already running 2 sets of host checks"):
            self.inspect(identity())
        self.assert_reachable(self.server, target)

        for end in ends:
            end.reset()
        wait_until("them to be killed", lambda: not any(map(is_running, children)), timeout=15)
        assert_results(self, self.inspect(identity()), "passed")

    def test_only_an_administrators_inspection_leads_there(self):
        agent = self.join(self.server)
        user = client_ca(self.server).issue(self.directory / "user.pem", "/O=staff/CN=ann")
        for attempt, end, target, cause in (
            (connect, TlsEnd(self.admin), f"{NODE}:0", "400 port 0 cannot be dialled"),
            (connect, egress_socket(self.server), f"{NODE}:0", "400 port 0 cannot be dialled"),
            (open_inspection, egress_socket(self.server), f"{NODE}:0", "400 port 0 cannot"),
            (open_inspection, TlsEnd(client_of(self.server)), f"{NODE}:0", "403"),
            (open_inspection, TlsEnd(client_of(self.server, user)), f"{NODE}:0", "403"),
            (open_inspection, TlsEnd(self.admin), f"{NODE}:10250", "400 host checks take NODE:0"),
            (open_inspection, TlsEnd(self.admin), "absent:0", "502 node absent: .* --ssh"),
        ):
            with self.subTest(cause), self.assertRaisesRegex(Refused, cause):
                attempt(end, target)
        self.assertNotIn("host checks", agent.log())
        self.assert_refused(self.run_agent(self.server, "--allow", "localhost:0"), "above 0")

        self.inspect()
        wait_until("the audit", lambda: ("/postern/inspect", f"{NODE}:0") in self.audited(200))
        self.server.admin("node", "revoke", NODE)
        with self.assertRaisesRegex(Refused, f"403 node {NODE} is revoked"):
            self.inspect()

    def test_an_agent_on_another_tunnel_runs_none(self):
        self.join(self.server, "--tunnel", "remotedialer")
        with self.assertRaisesRegex(Refused, "or else --ssh; this agent speaks remotedialer"):
            self.inspect()

    def audited(self, code):
        return [
            (event["requestURI"], event.get("annotations", {}).get("postern/target"))
            for event in read_json_lines(self.audit_log)
            if event.get("responseStatus", {}).get("code") == code
        ]


def is_running(pid):
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False
