"""Joining when the Secret cannot be written: the claim waits in a Lease, or on disk."""

import json
from http.client import IncompleteRead

from tests.cluster.joining_support import (
    COMPLETE,
    FAILED,
    K3S_HASH,
    K3S_PASSWORD,
    LEASES,
    NODES,
    SECRETS,
    ClusterJoiningTest,
)
from tests.e2e.applicant import CONTROLLER, KUBE_PROXY, KUBELET, SERVING, ask_together
from tests.e2e.calls import Call
from tests.e2e.joining import new_name
from tests.harness.process import run
from tests.harness.wait import wait_until

PASSWORD = "0123456789abcdef" * 2


class DeferralTest(ClusterJoiningTest):
    def wait_until_moved(self, name=""):
        self.wait_for_event(COMPLETE, name)
        self.assertTrue(self.secret(name))
        wait_until("the Lease to go", lambda: self.lease(name) is None)


class InALease(DeferralTest):
    def setUp(self):
        super().setUp()
        self.serve()

    def copy_of(self, lease, name):
        """What another writer of Leases can make of one that it has read."""
        copy = json.loads(json.dumps(lease).replace(self.name, name))
        for key in "uid", "resourceVersion", "managedFields":
            copy["metadata"].pop(key, None)
        return copy

    def test_a_node_joins_and_keeps_its_name_until_the_secret_can_be_written(self):
        target = self.new_target()
        with self.broken_webhook("secrets"):
            agent = self.join(self.server, "--allow", target.port, name=self.name)
            self.assertTrue(self.lease())
            self.assertIsNone(self.secret())
            self.assert_taken()
            self.assertEqual(self.wait_for_event(FAILED)["type"], "Warning")

            self.crash_and_restart()
            self.assert_taken()
            agent.wait_until_connected(2)
            near, far = self.open_stream(self.server, target, self.name)
            self.assertEqual(self.events(COMPLETE), [])

        self.wait_until_moved()
        self.create_node()
        described = self.lab.kubectl().output("describe", "node", self.name)
        self.assertRegex(described, f"Normal +{COMPLETE} ")
        self.assert_carries(near, far)
        self.assert_taken()
        password = (agent.credentials_dir / "node-password").read_text().strip()
        self.assert_granted(self.applicant(password=password).ask())

    def test_the_lease_has_no_password_and_a_second_server_honours_it(self):
        second = self.lab.start_postern()
        self.addCleanup(second.stop)
        with self.broken_webhook("secrets"):
            node = self.applicant()
            kubelet = node.obtain()
            self.assertNotIn(node.password, json.dumps(self.lease()))
            self.server.stop()
            self.server = second
            self.assert_taken()
            wait_until("its key to count there", lambda: self.is_accepted(kubelet))

    def test_one_of_many_simultaneous_machines_gets_the_lease(self):
        rivals = [self.applicant() for _ in range(8)]
        with self.broken_webhook("secrets"):
            statuses = ask_together(rivals)
        self.assertEqual(sorted(statuses), [200] + [403] * 7)
        self.wait_until_moved()
        self.assertEqual(ask_together(rivals), statuses)

    def test_deleting_the_node_meanwhile_frees_the_name(self):
        with self.broken_webhook("secrets"):
            node = self.applicant()
            kubelet = node.obtain()
            self.create_node()
            node.obtain(SERVING, certificate=kubelet)
            self.delete_node()
            self.wait_until_ended(kubelet)
            self.assert_becomes_free()

    def test_a_claim_in_a_lease_expires_too(self):
        with self.broken_webhook("secrets"):
            kubelet = self.applicant().obtain()
            self.server.command += ["--claim-lifetime", "1s"]
            self.crash_and_restart()
            self.wait_until_ended(kubelet)
            self.assertEqual((self.lease(), self.secret()), (None, None))

    def test_a_webhook_that_never_answers_is_not_waited_for(self):
        with self.broken_webhook("secrets", silent=True):
            node = self.applicant()
            for purpose in SERVING, KUBELET, KUBE_PROXY, CONTROLLER:
                self.assert_granted(node.ask(purpose))
            self.assertTrue(self.lease())
            self.assert_taken()

    def test_a_known_password_is_never_overridden(self):
        ours = new_name()
        self.applicant(ours).obtain()
        self.create_k3s_secret()
        with self.broken_webhook("secrets"):
            for name in self.name, ours:
                self.assert_taken(name)
                self.assertIsNone(self.lease(name))
            kubelet = self.applicant(password=K3S_PASSWORD).obtain()
            self.assertTrue(self.is_accepted(kubelet))
            self.assert_taken()
        self.wait_until_moved()
        self.assertEqual(self.stored_hash(), K3S_HASH)
        self.assertTrue(self.is_accepted(kubelet))

    def test_a_failed_later_check_ends_the_keys_the_tunnel_and_the_watches(self):
        target = self.new_target()
        with self.broken_webhook("secrets"):
            folder = self.join(self.server, "--allow", target.port, name=self.name).credentials_dir
            pair = ((folder / f"{KUBELET}.{kind}").read_bytes() for kind in ("crt", "key"))
            kubelet = self.write("kubelet.pem", b"".join(pair))
            client = self.lab.https(self.server, kubelet)
            watch = self.enterContext(Call(client, "GET", "/api/v1/services?watch=1"))
            self.assertEqual(watch.status, 200)
            near, far = self.open_stream(self.server, target, self.name)

            self.create_k3s_secret()
            self.assertRaises(ConnectionError, far.read, 1)
            self.assertRaises(ConnectionResetError, near.read_to_end)
            with self.assertRaises((IncompleteRead, ConnectionError)):
                watch.response.read()
            self.assertFalse(self.is_accepted(kubelet))
            self.wait_for_event(FAILED)
            self.crash_and_restart()
            self.assertFalse(self.is_accepted(kubelet))
        self.assert_granted(self.applicant(password=K3S_PASSWORD).ask())
        self.assertEqual(self.stored_hash(), K3S_HASH)

    def test_a_node_can_be_revoked_meanwhile(self):
        with self.broken_webhook("secrets"):
            node = self.applicant()
            kubelet = node.obtain()
            self.server.admin("node", "revoke", self.name)
            self.assertFalse(self.is_accepted(kubelet))
        wait_until("the Lease to go", lambda: self.lease() is None)
        self.assert_status(node.ask(), 403, "is revoked")

    def test_a_node_that_has_its_secret_can_be_revoked_too(self):
        node = self.applicant()
        kubelet = node.obtain()
        with self.broken_webhook("secrets"):
            self.server.admin("node", "revoke", self.name)
            self.crash_and_restart()
            self.assertFalse(self.is_accepted(kubelet))
        wait_until("the Lease to go", lambda: self.lease() is None)
        self.assert_status(node.ask(), 403, "is revoked")

    def test_a_single_use_token_cannot_wait_and_any_other_can(self):
        single, labelling = self.new_token("--single-use"), self.new_token("--label", "site=north")
        with self.broken_webhook("secrets"):
            self.assert_status(self.applicant(token=single).ask(), 503, "webhook")
            self.assert_granted(self.applicant(token=labelling).ask())
            node = self.find(f"{NODES}/{self.name}")
            self.assertEqual(node["metadata"]["labels"]["site"], "north")
        self.assert_granted(self.applicant(new_name(), token=single).ask())

    def test_a_lease_copied_to_another_name_or_made_up_is_ignored(self):
        copied, made_up = new_name(), new_name()
        with self.broken_webhook("secrets"):
            self.applicant().obtain()
            self.lab.api("POST", LEASES, self.copy_of(self.lease(), copied))
            self.lab.api("POST", LEASES, {"metadata": {"name": self.claim_name(made_up)}})
            self.crash_and_restart()
            self.assertEqual(self.server.nodes().keys() & {self.name, copied, made_up}, {self.name})
            for name in copied, made_up:
                self.assert_granted(self.applicant(name).ask())
                self.assert_taken(name)

    def test_an_old_lease_put_back_does_not_undo_a_replacement(self):
        with self.broken_webhook("secrets"):
            old = self.applicant()
            stolen, lease = old.obtain(), self.lease()
        self.wait_until_moved()
        self.server.admin("node", "replace", self.name, "--any")
        self.lab.api("POST", LEASES, self.copy_of(lease, self.name))
        self.crash_and_restart()
        self.assertFalse(self.is_accepted(stolen))
        self.assertEqual(old.ask().status, 403)
        self.assert_granted(self.applicant().ask())

    def test_with_no_lease_either_nothing_is_given_out_or_claimed(self):
        with self.broken_webhook("secrets", "leases"):
            for purpose in SERVING, KUBELET:
                self.assert_status(self.applicant().ask(purpose), 503, "webhook")
            self.assertNotIn(self.name, self.server.nodes())
        self.assert_granted(self.applicant().ask())


class OnDisk(DeferralTest):
    def own_node(self):
        path = self.write("password", f"{PASSWORD}\n".encode())
        return "--node-name", self.name, "--node-password-file", path

    def serve_with_no_answer(self):
        """As if the API server were down. `reach_cluster` ends that."""
        url = f"https://127.0.0.1:{self.new_target(listening=False).port}"
        self.serve_alone(*self.own_node(), *self.cluster_options(), "--apiserver-url", url)

    def reach_cluster(self):
        self.server.command[-1] = self.apiserver.url
        self.crash_and_restart()

    def test_the_own_node_alone_joins_while_the_api_server_is_down(self):
        self.serve(*self.own_node())
        self.apiserver.kill()
        try:
            self.assert_status(self.applicant(new_name()).ask(), 503, "apiserver|API server")
            self.assert_status(self.applicant().ask(), 403, "password")
            kubelet = self.applicant(password=PASSWORD).obtain()
        finally:
            self.apiserver.start().wait_until_ready(self.lab.admin)
        self.wait_until_moved()
        self.assertTrue(self.is_accepted(kubelet))

    def test_the_own_node_joins_before_the_api_server_was_ever_up(self):
        self.create_node()  # Its own, from before.
        self.serve_with_no_answer()
        self.assert_status(self.applicant(new_name()).ask(), 503, "apiserver not ready")
        node = self.applicant(password=PASSWORD)
        node.obtain(SERVING)
        clients = [node.obtain(purpose) for purpose in (KUBELET, KUBE_PROXY, CONTROLLER)]
        self.reach_cluster()
        self.wait_until_moved()
        self.assertEqual([each for each in clients if not self.is_accepted(each)], [])

    def test_the_own_node_is_cut_off_if_its_secret_has_another_password(self):
        self.create_k3s_secret()
        self.serve_with_no_answer()
        kubelet = self.applicant(password=PASSWORD).obtain()
        self.reach_cluster()
        self.wait_for_event(FAILED)
        self.assertFalse(self.is_accepted(kubelet))
        self.assertEqual(self.stored_hash(), K3S_HASH)

    def test_a_revoked_own_node_does_not_come_back_by_way_of_the_disk(self):
        self.serve(*self.own_node(), "--apiserver-url", self.apiserver.url)
        node = self.applicant(password=PASSWORD)
        node.obtain()
        self.server.admin("node", "revoke", self.name)
        self.server.command[-1] = f"https://127.0.0.1:{self.new_target(listening=False).port}"
        self.server.restart()
        kubelet = node.obtain()
        self.reach_cluster()
        self.assertFalse(self.is_accepted(kubelet))
        self.wait_for_event(FAILED)
        self.assert_status(node.ask(), 403, "is revoked")

    def test_records_made_with_no_kubernetes_are_carried_over_and_tokens_are_not(self):
        self.serve_alone()
        token, target = self.new_token("--label", "site=north"), self.new_target()
        agent = self.agent_with(token, "--allow", target.port).wait_until_connected()
        stolen, squatted = new_name(), new_name()
        ended = [self.applicant(name).obtain() for name in (stolen, squatted)]
        self.server.admin("node", "revoke", stolen)
        self.create_node(squatted)

        self.server.command += self.cluster_options()
        self.crash_and_restart()
        self.wait_until_moved()
        self.wait_for_event(FAILED, squatted)
        self.assertIsNone(self.secret(squatted))
        self.assertEqual([each for each in ended if self.is_accepted(each)], [])
        self.assert_status(self.applicant(stolen).ask(), 403, "is revoked")
        self.assertEqual(self.fetch("config", token).status, 401)
        agent.restart().wait_until_connected()
        self.assert_reachable(self.server, target, self.name)
        node = wait_until("its Node", lambda: self.find(f"{NODES}/{self.name}"))
        self.assertEqual(node["metadata"]["labels"]["site"], "north")

    def test_a_server_that_has_been_in_a_cluster_does_not_start_without_it(self):
        self.serve().stop()
        alone = [word for word in self.server.command if "kubeconfig" not in word]
        self.assert_refused(run(*alone, check=False), "in a cluster, so give --kubeconfig")

    def test_an_old_database_does_not_override_the_clusters_records(self):
        self.serve_alone()
        self.applicant().obtain()
        self.server.admin("node", "revoke", self.name)
        self.server.stop()
        database = self.server.data_dir / "server/db/nodes.db"
        old = database.read_bytes()
        self.server.command += self.cluster_options()
        self.crash_and_restart()
        successor = self.applicant()
        self.lab.api("DELETE", f"{SECRETS}/{self.claim_name()}")
        kubelet = successor.obtain()

        self.server.stop()
        database.write_bytes(old)
        self.crash_and_restart()
        self.assertTrue(self.is_accepted(kubelet))

    def test_a_record_is_carried_over_only_once(self):
        self.serve_alone()
        kubelet = self.applicant().obtain()
        self.server.command += self.cluster_options()
        self.crash_and_restart()
        self.wait_until_moved()
        self.create_node()
        self.delete_node()
        self.wait_until_ended(kubelet)
        self.crash_and_restart()
        self.assertFalse(self.is_accepted(kubelet))
        self.assert_granted(self.applicant().ask())
