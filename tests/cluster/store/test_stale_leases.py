"""Whoever may write Leases cannot use one that is out of date to bring a record back."""

import json

from tests.cluster.joining_support import COMPLETE, LEASES, ClusterJoiningTest
from tests.e2e.joining import new_name
from tests.harness.wait import wait_until

# What a copy's metadata may have been given, so that the server does not see or cannot delete it.
DISGUISES = ({}, {"labels": None}, {"finalizers": ["example.com/held"]})


class StaleLeases(ClusterJoiningTest):
    def setUp(self):
        super().setUp()
        self.serve()

    def change_lease(self, name, **metadata):
        headers = {"Content-Type": "application/merge-patch+json"}
        path, patch = f"{LEASES}/{self.claim_name(name)}", json.dumps({"metadata": metadata})
        admin = self.lab.https(self.apiserver, self.lab.admin)
        return admin.request("PATCH", path, headers, patch.encode())

    def wait_until_moved(self, names):
        for name in names:
            self.wait_for_event(COMPLETE, name)
            wait_until("the Lease to go", lambda: self.lease(name) is None)

    def put_back(self, leases):
        """A copy of each, in the next disguise. The restart has the server look at them all."""
        for lease, disguise in zip(leases, DISGUISES, strict=True):
            kept = {key: lease["metadata"][key] for key in ("name", "labels", "annotations")}
            self.lab.api("POST", LEASES, {"metadata": kept | disguise})
        self.crash_and_restart()

    def join_by_way_of_leases(self):
        nodes = [self.applicant(new_name()) for _ in DISGUISES]
        with self.broken_webhook("secrets"):
            kubelets = [node.obtain() for node in nodes]
            leases = [self.lease(node.name) for node in nodes]
        self.wait_until_moved(node.name for node in nodes)
        return nodes, kubelets, leases

    def test_a_copy_does_not_undo_a_revocation(self):
        nodes, kubelets, leases = self.join_by_way_of_leases()
        for node in nodes:
            self.server.admin("node", "revoke", node.name)
        self.put_back(leases)
        for node, kubelet, disguise in zip(nodes, kubelets, DISGUISES):
            with self.subTest(disguise):
                self.assert_status(node.ask(), 403, "is revoked")
                self.assertFalse(self.is_accepted(kubelet))

    def test_a_copy_does_not_bring_back_a_deleted_node(self):
        nodes, kubelets, leases = self.join_by_way_of_leases()
        for node, kubelet in zip(nodes, kubelets):
            self.create_node(node.name)
            self.lab.kubectl().run("delete", "node", node.name)
            self.wait_until_ended(kubelet)
        self.put_back(leases)
        for node, kubelet, disguise in zip(nodes, kubelets, DISGUISES):
            with self.subTest(disguise):
                self.assertFalse(self.is_accepted(kubelet))
                self.assert_granted(self.applicant(node.name).ask())

    def test_a_copy_of_a_replacement_does_not_open_the_name_again(self):
        names = [new_name() for _ in DISGUISES]
        for name in names:
            self.applicant(name).obtain()
        with self.broken_webhook("secrets"):
            for name in names:
                self.server.admin("node", "replace", name, "--any")
            leases = [self.lease(name) for name in names]
        self.wait_until_moved(names)
        successors = [self.applicant(name).obtain() for name in names]
        self.put_back(leases)
        for name, successor, disguise in zip(names, successors, DISGUISES):
            with self.subTest(disguise):
                self.assert_taken(name)
                self.assertTrue(self.is_accepted(successor))

    def hide_lease(self):
        """Returns its labels. Without them the server neither counts it nor settles it."""
        labels = self.lease()["metadata"]["labels"]
        self.assert_granted(self.change_lease(self.name, labels=None))
        return labels

    def test_a_replacement_that_was_hidden_meanwhile_does_not_open_the_name_again(self):
        self.applicant().obtain()
        with self.broken_webhook("secrets"):
            self.server.admin("node", "replace", self.name, "--any")
            labels = self.hide_lease()
        self.server.admin("node", "replace", self.name, "--any")
        successor = self.applicant().obtain()
        self.change_lease(self.name, labels=labels)
        wait_until("the Lease to go", lambda: self.lease() is None)
        self.assert_taken()
        wait_until("the successor's key to count", lambda: self.is_accepted(successor))

    def test_a_claim_that_was_hidden_meanwhile_does_not_bring_back_a_deleted_node(self):
        node = self.applicant()
        with self.broken_webhook("secrets"):
            kubelet = node.obtain()
            labels = self.hide_lease()
        node.obtain()
        self.create_node()
        self.delete_node()
        wait_until("the Secret to go", lambda: self.secret() is None)
        self.change_lease(self.name, labels=labels)
        wait_until("the Lease to go", lambda: self.lease() is None)
        self.assertIsNone(self.secret())
        self.wait_until_ended(kubelet)
