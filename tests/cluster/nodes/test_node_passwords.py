"""Node passwords in a cluster: k3s's Secrets, kubelets' certificates, and freeing a name."""

import json

from tests.cluster.joining_support import (
    K3S_HASH,
    K3S_PASSWORD,
    NODES,
    SECRETS,
    ClusterJoiningTest,
)
from tests.e2e.applicant import CONTROLLER, KUBE_PROXY, KUBELET, SERVING
from tests.e2e.joining import new_name
from tests.harness.postern import REPOSITORY
from tests.harness.wait import wait_until

NO_HEADERS = {"name": "", "password": ""}
STALE_TOKEN = "0" * 32


class FromK3s(ClusterJoiningTest):
    def setUp(self):
        super().setUp()
        self.create_node()
        self.create_k3s_secret()
        self.serve()
        self.node = self.applicant(password=K3S_PASSWORD)

    def test_its_secret_verifies_and_stays_as_k3s_can_read_it(self):
        self.assert_taken()
        kubelet = self.node.obtain()
        self.assert_taken()
        self.crash_and_restart()
        self.assertTrue(self.is_accepted(kubelet))
        self.assertEqual((self.stored_hash(), self.secret()["immutable"]), (K3S_HASH, True))

    def assert_gets_all_four(self, *, token, legacy):
        """In an agent's order. It shows its old certificate until it has the new one."""
        how = {"certificate": self.clusters_kubelet(), "token": token, "legacy": legacy}
        self.node.obtain(SERVING, ip="192.168.7.10", **how)
        how["certificate"] = kubelet = self.node.obtain(KUBELET, **how)
        helpers = [self.node.obtain(each, **how, **NO_HEADERS) for each in (KUBE_PROXY, CONTROLLER)]
        self.assertEqual([each for each in (kubelet, *helpers) if not self.is_accepted(each)], [])

    def test_its_agent_gets_all_four_certificates_with_its_old_token(self):
        self.assert_gets_all_four(token=STALE_TOKEN, legacy=False)

    def test_its_old_agent_gets_all_four_with_an_expired_bootstrap_token(self):
        self.assert_gets_all_four(token=f"abcdef.{'0' * 16}", legacy=True)

    def test_its_certificate_does_not_stand_in_for_the_password(self):
        answer = self.applicant().ask(certificate=self.clusters_kubelet())
        self.assert_status(answer, 403, "is taken")

    def test_its_password_does_not_stand_in_for_a_token(self):
        self.assert_status(self.node.ask(token=STALE_TOKEN), 401, "the token is wrong")

    def test_deleting_its_node_frees_the_name_though_it_never_came_to_postern(self):
        self.delete_node()
        self.assert_becomes_free()

    def test_deleting_its_node_while_the_server_is_down_frees_the_name(self):
        kubelet = self.node.obtain()
        self.server.stop()
        self.delete_node()
        self.server.start()
        self.assert_becomes_free()
        self.assertFalse(self.is_accepted(kubelet))


class FromK8e(ClusterJoiningTest):
    program = "k8e"

    def test_its_secret_verifies(self):
        self.create_k3s_secret()
        self.serve()
        self.assert_taken()
        self.assert_granted(self.applicant(password=K3S_PASSWORD).ask(legacy=True))


class Passwords(ClusterJoiningTest):
    def setUp(self):
        super().setUp()
        self.serve()

    def renew(self, node, kubelet):
        return self.lab.https(self.server, kubelet).request(
            "POST", f"/postern/v1/certificates/{KUBELET}", node.headers(), node.request(KUBELET)
        )

    def test_a_damaged_or_ruinous_hash_matches_nothing_and_is_not_replaced(self):
        for stored in "", "rubbish", K3S_HASH[:-9], K3S_HASH.replace(":15:", ":40:"):
            with self.subTest(stored):
                self.name = new_name()
                self.create_k3s_secret(stored)
                self.assertGreaterEqual(self.applicant(password=K3S_PASSWORD).ask().status, 400)
                self.assertEqual(self.stored_hash(), stored)

    def test_a_password_that_has_matched_stops_matching_with_its_secret(self):
        node = self.applicant(password="chosen")
        for _ in range(2):
            node.obtain()
        self.lab.api("DELETE", f"{SECRETS}/{self.claim_name()}")
        self.create_k3s_secret()
        wait_until("the old password to be refused", lambda: node.ask().status == 403)
        self.assert_granted(node.ask(password=K3S_PASSWORD))

    def test_a_kubelet_asks_only_under_its_own_name(self):
        other = new_name()
        for name in self.name, other:
            self.create_node(name)
        answer = self.applicant(other).ask(certificate=self.clusters_kubelet())
        self.assert_status(answer, 400, "header node name does not match auth node name")
        self.assertIsNone(self.secret(other))

    def test_a_kubelet_with_no_token_needs_its_node_on_k3ss_routes_alone(self):
        node = self.applicant()
        kubelet = node.obtain()
        for purpose in SERVING, KUBELET:
            self.assert_status(node.ask(purpose, certificate=kubelet), 401, self.name)
        self.assert_granted(node.ask(certificate=kubelet, token=self.server.token))
        self.assert_granted(self.renew(node, kubelet))
        self.create_node()
        self.assert_granted(node.ask(certificate=kubelet))

    def test_the_certificate_of_a_node_that_is_gone_claims_nothing(self):
        node, kubelet = self.applicant(), self.clusters_kubelet()
        for purpose in SERVING, KUBELET, KUBE_PROXY, CONTROLLER:
            self.assert_status(node.ask(purpose, certificate=kubelet), 401, "has no Node")
        self.assert_status(self.renew(node, kubelet), 401, "has no Node")
        self.assertIsNone(self.secret())


class FreeingAName(ClusterJoiningTest):
    def register(self):
        """Joins, makes the Node as a kubelet would, and asks again as a restarted agent does."""
        node = self.applicant()
        kubelet = node.obtain()
        uid = self.create_node()["metadata"]["uid"]
        node.obtain(SERVING, certificate=kubelet)
        wait_until("the server to note the Node", lambda: uid in json.dumps(self.secret()))
        return kubelet

    def test_deleting_the_node_frees_it_and_ends_its_keys(self):
        self.serve()
        kubelet = self.register()
        self.assert_taken()
        self.delete_node()
        self.wait_until_ended(kubelet)
        self.assert_becomes_free()

    def test_deleting_the_node_while_the_server_is_down_does_too(self):
        self.serve()
        kubelet = self.register()
        bystander = self.applicant(new_name()).obtain()
        self.server.stop()
        self.delete_node()
        self.server.start()
        self.assert_becomes_free()
        self.assertFalse(self.is_accepted(kubelet))
        self.assertTrue(self.is_accepted(bystander), "its Node has yet to come")

    def test_a_node_that_is_made_again_while_the_server_is_down_does_not_save_its_keys(self):
        self.serve()
        kubelet = self.register()
        self.server.stop()
        self.delete_node()
        self.create_node()
        self.server.start()
        self.wait_until_ended(kubelet)

    def test_a_revoked_name_stays_barred(self):
        self.serve()
        self.register()
        self.server.admin("node", "revoke", self.name)
        self.delete_node()
        self.crash_and_restart()
        self.assert_status(self.applicant().ask(), 403, "is revoked")

    def test_a_claim_expires_unless_its_node_has_come(self):
        self.serve()
        kubelet, unfinished = self.register(), new_name()
        self.applicant(unfinished).obtain()
        self.server.command += ["--claim-lifetime", "1s"]
        self.crash_and_restart()
        wait_until("the claim's Secret to go", lambda: self.secret(unfinished) is None)
        self.assertTrue(self.is_accepted(kubelet))
        self.assert_taken()

    def test_an_old_secret_of_k3s_holds_its_name_only_if_it_has_a_node(self):
        held = self.name
        self.create_node()
        self.create_k3s_secret()
        self.name = new_name()
        self.create_k3s_secret()
        self.serve("--claim-lifetime", "1s")
        successor = self.applicant()
        wait_until("the name to be free", successor.obtain)
        self.assert_taken(held)


class WhatAnAgentIsTold(ClusterJoiningTest):
    def test_api_requests_go_to_the_api_servers_port_and_tunnels_to_posterns(self):
        self.serve()
        config = self.fetch("config").json()
        told = [config[key] for key in ("HTTPSPort", "SupervisorPort", "DisableAPIServer")]
        self.assertEqual(told, [self.apiserver.port, self.server.port, False])
        self.assertEqual(self.fetch("readyz").text, "ok")

    def test_apiservers_follows_the_endpoints_of_the_kubernetes_service(self):
        self.serve()
        # The lab's API server publishes none of its own. Nothing dials these.
        endpoints = "/api/v1/namespaces/default/endpoints"
        addresses = [{"ip": f"192.0.2.{host}"} for host in (1, 2)]
        subset = {"addresses": addresses, "ports": [{"name": "https", "port": 6443}]}
        published = {"metadata": {"name": "kubernetes"}, "subsets": [subset]}
        self.lab.api("POST", endpoints, published)
        self.addCleanup(self.lab.api, "DELETE", f"{endpoints}/kubernetes")
        self.assertEqual(self.fetch("apiservers").json(), ["192.0.2.1:6443", "192.0.2.2:6443"])
        addresses.pop()
        self.lab.api("PUT", f"{endpoints}/kubernetes", published)
        self.assertEqual(self.fetch("apiservers").json(), ["192.0.2.1:6443"])

    def test_the_shipped_role_lets_its_controller_watch_and_not_read_secrets(self):
        self.serve()
        self.lab.kubectl().run("apply", "-f", REPOSITORY / "deploy/k3s/rbac.yaml")
        controller = self.lab.https(self.server, self.applicant().obtain(CONTROLLER))
        wait_until("the role to count", lambda: controller.request("GET", NODES).status == 200)
        for path in (
            "/api/v1/namespaces/default/endpoints",
            "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices",
            "/api/v1/pods",
        ):
            self.assert_granted(controller.request("GET", path))
        self.assertEqual(controller.request("GET", SECRETS).status, 403)

        def publish_address():
            kind = {"Content-Type": "application/merge-patch+json"}
            return controller.request("PATCH", f"{NODES}/absent/status", kind, b"{}").status

        self.assertEqual(publish_address(), 403)
        self.lab.kubectl().run("apply", "-f", REPOSITORY / "deploy/k3s/flannel.yaml")
        wait_until("flannel's role to count", lambda: publish_address() == 404)
