"""A rotation on one server reaches the others, also those that were stopped."""

import dataclasses
import itertools
import json
from concurrent.futures import ThreadPoolExecutor

from tests.cluster.joining_support import LEASES, SECRETS
from tests.cluster.module_lab import group_for_module
from tests.cluster.unwritable import unwritable_secrets
from tests.e2e.applicant import Applicant
from tests.e2e.rotating import (
    BOOTSTRAP,
    ca_status,
    leaks,
    rotate_ca,
    secrets_in,
    server_token,
    shared_files,
    wait_for_stragglers,
    with_token,
)
from tests.e2e.support import LoopbackTest, client_ca
from tests.harness.wait import wait_until
from tests.lab.raw_etcd import RawEtcd

COUNTER = f"{LEASES}/postern-secrets"
NAMESPACE = "/api/v1/namespaces/default"


def setUpModule():
    global group, first, second, third
    group = group_for_module("RotationSpread", "--secrets-encryption")
    first, second, third = group.start(3)


def rotate_token(server, *options):
    return server.admin("token", "rotate", *options).stdout.strip()


def generation(server):
    return server.peers()[server.address]["generation"]


class Spread(LoopbackTest):
    def setUp(self):
        super().setUp()
        self.secrets = secrets_in(first.data_dir)

    def tearDown(self):
        for server in group.servers:
            if not server.running:
                group.restart(server)
        self.wait_until_alike()
        self.assertEqual(leaks(self.secrets, group.directory.glob("*.log")), [])
        stored = b"".join(RawEtcd(group.etcd_url).values("/registry/").values())
        self.assertEqual([secret for secret in self.secrets if secret.encode() in stored], [])

    def wait_until_alike(self):
        def are_alike():
            files = [shared_files(server.data_dir) for server in group.running()]
            return all(each == files[0] for each in files) and generations_agree()

        def generations_agree():
            return len(set(map(generation, group.running()))) == 1

        wait_until("the servers to have the same secrets", are_alike)
        self.secrets |= secrets_in(group.running()[0].data_dir)

    def assert_replaced(self, old, new, route=BOOTSTRAP):
        self.wait_until_alike()
        for server in group.running():
            statuses = [with_token(server, "GET", route, token=each).status for each in (old, new)]
            self.assertEqual(statuses, [401, 200], server.name)


class Tokens(Spread):
    def test_both_reach_every_server_and_one_that_was_stopped_catches_up(self):
        old, old_agent = server_token(first), first.token
        third.kill()
        new = rotate_token(second)
        self.assert_replaced(old, new)
        new_agent = rotate_token(first, "--agent")
        self.assert_replaced(old_agent, new_agent, "/v1-k3s/config")

        # It still names the token that it joined with.
        stale = group.path("stale-token")
        stale.write_text(old)
        at = third.command.index("--token-file") + 1
        live, third.command[at] = third.command[at], str(stale)
        third.start().wait_until_ready()
        third.command[at] = live
        self.assertEqual((server_token(third), third.token), (new, new_agent))
        group.wait_until_linked()
        self.assert_replaced(old, new)
        self.assert_replaced(old_agent, new_agent, "/v1-k3s/config")

    def test_an_edit_by_hand_is_kept_when_another_servers_change_undoes_it(self):
        root = first.data_dir / "server"
        earlier = set(group.directory.rglob("*.edited-*"))
        edited = (root / "tls/service.key").read_text() + "# By hand.\n"
        (root / "tls/service.key").write_text(edited)
        rotate_token(second)
        first.wait_for_log("service.key may have been edited by hand")
        self.wait_until_alike()
        (copy,) = set(group.directory.rglob("*.edited-*")) - earlier
        self.assertEqual((copy.parent, copy.read_text()), (root / "tls", edited))
        copy.unlink()

    def test_a_change_is_refused_while_only_a_stopped_server_has_the_last(self):
        old = server_token(first)
        for server in first, third:
            server.stop()
        new = rotate_token(second)
        second.kill()
        group.restart(first)
        self.assertEqual(with_token(first, "GET", BOOTSTRAP, token=old).status, 401)
        for change in ("token", "rotate", "--agent"), ("certificate", "rotate-ca", "--generate"):
            self.assert_refused(first.admin(*change, check=False), second.address)

        group.restart(second)
        self.assert_replaced(old, new)
        rotate_token(first, "--agent")
        self.assert_replaced(old, new)

    def test_removing_that_server_frees_the_others_and_its_change_is_lost(self):
        for server in first, third:
            server.stop()
        lost = rotate_token(second)
        second.kill()
        group.restart(first)
        first.admin("peer", "remove", second.address)
        kept = rotate_token(first)
        group.restart(second)
        self.assert_replaced(lost, kept)

    def test_changes_at_one_moment_on_two_servers_do_not_undo_each_other(self):
        with ThreadPoolExecutor(2) as pool:
            changes = [
                pool.submit(rotate_token, first, "--agent", "--new-token", "a" * 32),
                pool.submit(rotate_ca, second, "--generate"),
            ]
        for change in changes:
            change.result()
        self.wait_until_alike()
        self.assertRegex(third.token, ":a{32}$")
        self.assertEqual(ca_status(third)["state"], "rotating")
        rotate_ca(third, "--finish", "--force")

    def test_the_token_is_printed_though_a_server_is_slow_to_take_it(self):
        old = server_token(first)
        with third.paused():
            result = first.admin("token", "rotate", check=False)
        self.assertEqual(result.stdout.strip(), server_token(first))
        # It succeeds if the link was given up first.
        self.assertRegex(result.stderr, "keep both tokens" if result.returncode else "^$")
        group.wait_until_linked()
        self.assert_replaced(old, server_token(first))

    def test_a_restored_backup_does_not_bring_a_rotated_token_back(self):
        leaked, backup = first.token, shared_files(first.data_dir)
        rotate_token(first, "--agent")
        for server in first, second, third:
            server.kill()
        for name, content in backup.items():
            (first.data_dir / "server" / name).write_bytes(content)
        group.restart(first)
        first.wait_for_log("cannot get generation")
        self.assertEqual(server_token(first), server_token(second))
        for token, status in (leaked, 401), (first.token, 200):
            self.assertEqual(with_token(first, "GET", "/v1-k3s/config", token=token).status, status)

    def test_a_server_gives_no_secrets_before_it_has_heard_from_the_cluster(self):
        at = first.command.index("--apiserver-url") + 1
        nowhere = f"https://127.0.0.1:{self.new_target(listening=False).port}"
        live, first.command[at] = first.command[at], nowhere
        first.restart()
        first.command[at] = live
        answer = with_token(first, "GET", BOOTSTRAP)
        first.stop()
        self.assert_status(answer, 503, "has not caught up")

    def test_a_lost_counter_is_made_again_and_does_not_go_back(self):
        old = rotate_token(first)
        self.wait_until_alike()
        before = generation(first)
        group.api("DELETE", COUNTER)
        self.assert_replaced(old, rotate_token(third))
        annotations = group.api("GET", COUNTER)["metadata"]["annotations"]
        counter = json.loads(annotations["postern/secrets"])
        self.assertEqual((counter["format"], counter["generation"]), (1, before + 1))


class Authorities(Spread):
    def wait_until_api_is_served(self):
        """It is the API server that must first read its new files."""
        for server in group.running():
            client = server.administrator()
            wait_until("an answer", lambda: client.request("GET", NAMESPACE).status == 200)

    def assert_all_reach(self, target, *nodes):
        """Links that began under the old CA are cut soon after the end, and made again."""

        def reaches(server, node):
            self.assert_reachable(server, target, node)
            return True

        for node, server in itertools.product(nodes, group.running()):
            wait_until(f"{server.name} to reach {node}", lambda: reaches(server, node))

    def join(self, name, server, target):
        agent = group.join(name, server, "--allow", target.port, "--lb-server-port", 0)
        self.addCleanup(first.admin, "node", "replace", name)
        self.addCleanup(agent.stop)
        at = agent.command.index("--token-file")
        del agent.command[at:at + 2]
        agent.restart().wait_until_connected()
        group.wait_until_reached(name)
        return agent

    def test_servers_nodes_and_the_api_server_move_and_the_end_waits_for_a_stopped_server(self):
        target = self.new_target()
        self.join("north", first, target)
        self.join("south", second, target)
        ways = (first, "south"), (second, "north")
        relayed = [self.open_stream(server, target, node) for server, node in ways]
        unrelayed = self.open_stream(first, target, "north")
        old_admin = client_ca(first).issue(self.directory / "old.pem", "/O=system:masters/CN=old")
        third.stop()

        rotate_ca(second, "--generate")
        wait_for_stragglers(first, ("server", third.address))
        self.assert_refused(rotate_ca(first, "--finish", check=False), third.address)
        group.restart(third)
        wait_for_stragglers(third)
        self.wait_until_api_is_served()
        self.assertEqual(third.https(old_admin).request("GET", NAMESPACE).status, 200)
        for stream in relayed:
            self.assert_carries(*stream)

        rotate_ca(third, "--finish")
        self.wait_until_alike()
        direct = dataclasses.replace(group.direct(), certificate=old_admin)
        for client in *(server.https(old_admin) for server in group.servers), direct:
            wait_until("a refusal", lambda: client.request("GET", NAMESPACE).status == 401)
        self.wait_until_api_is_served()
        self.assert_carries(*unrelayed)
        self.assert_all_reach(target, "north", "south")

    def test_a_server_and_a_node_that_were_off_past_a_forced_end_come_back(self):
        target = self.new_target()
        agent = self.join("late", third, target)
        agent.stop()
        third.stop()
        rotate_token(first)
        rotate_ca(first, "--generate")
        rotate_ca(first, "--finish", "--force")
        self.wait_until_alike()
        self.wait_until_api_is_served()

        self.assertIn("--server", third.command)
        group.restart(third)
        self.wait_until_alike()
        self.wait_until_api_is_served()
        agent.start().wait_until_connected()
        self.assert_all_reach(target, "late")

    def test_a_claim_and_a_revocation_that_wait_in_leases_outlast_every_rotation(self):
        waiting, stolen = (Applicant(first, self.directory, name) for name in ("waiting", "stolen"))
        self.addCleanup(first.admin, "node", "replace", "waiting")
        stolen.obtain()
        claims = [f"{node.name}.node-password.k3s" for node in (waiting, stolen)]

        def signatures():
            leases = [group.api("GET", f"{LEASES}/{claim}") for claim in claims]
            return {lease["metadata"]["annotations"]["postern/signature"] for lease in leases}

        with unwritable_secrets(group, "kube-system", *claims):
            waiting.obtain()
            first.admin("node", "revoke", "stolen")
            old = signatures()
            rotate_token(first)
            rotate_token(first, "--agent")
            rotate_ca(first, "--generate")
            wait_until("the Leases to be signed anew", lambda: not signatures() & old)
            rotate_ca(first, "--finish", "--force")
            self.wait_until_alike()
            self.wait_until_api_is_served()
            group.restart(second)
            self.assertEqual(second.nodes()["stolen"]["state"], "revoked")
            self.assert_status(Applicant(second, self.directory, "waiting").ask(), 403, "is taken")
        for claim in claims:
            lease = f"{LEASES}/{claim}"
            wait_until("its Secret", lambda: group.direct().request("GET", lease).status == 404)
            group.api("GET", f"{SECRETS}/{claim}")
        for server in group.running():
            self.assertEqual(server.nodes()["stolen"]["state"], "revoked")
        waiting.obtain()


class NewCluster(Spread):
    def test_its_secrets_are_encrypted_from_the_first(self):
        group.api("POST", f"{NAMESPACE}/secrets", {"metadata": {"name": "early"}})
        now = third.admin_json("secrets-encrypt", "status")
        self.assertEqual((now["stage"], now["enable"], now["hashmatch"]), ("start", True, True))
        head = f"k8s:enc:aescbc:v1:{now['activekey'].removeprefix('AES-CBC ')}:".encode()
        for name, value in RawEtcd(group.etcd_url).values("/registry/secrets/").items():
            self.assertTrue(value.startswith(head), name)
