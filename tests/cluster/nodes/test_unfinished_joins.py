"""What a join that stopped half way leaves behind gives nobody more than a new join would."""

from tests.cluster.joining_support import NODES, ClusterJoiningTest
from tests.e2e.applicant import KUBELET, authorization
from tests.e2e.calls import Call
from tests.e2e.joining import new_name
from tests.e2e.support import client_of
from tests.harness.wait import wait_until

LABEL = "node-restriction.kubernetes.io/site"
SERVICES = "/api/v1/namespaces/default/services"


class UnfinishedJoins(ClusterJoiningTest):
    def test_a_caller_that_hangs_up_has_no_key_listed_before_its_node_has_its_taints(self):
        self.serve()
        # It keeps a certificate from an earlier life, which counts again once its key is listed.
        node = self.applicant()
        kubelet = node.obtain()
        self.create_node()
        self.delete_node()
        self.wait_until_ended(kubelet)

        token = self.new_token("--taint", "quarantine:NoSchedule")
        headers = authorization(token) | node.headers()
        route = f"/v1-k3s/{KUBELET}.crt"
        with self.broken_webhook("nodes", silent=True):
            with Call(client_of(self.server), "POST", route, headers, node.request(KUBELET)):
                wait_until("the claim", self.secret)
            self.crash_and_restart()
            self.assertFalse(self.is_accepted(kubelet))
            self.assert_taken()

        # Another token does not get it out of the first one's taint.
        self.assertTrue(self.is_accepted(node.obtain()))
        taints = self.find(f"{NODES}/{self.name}")["spec"]["taints"]
        self.assertIn("quarantine", [taint["key"] for taint in taints])

    def test_the_next_machine_does_not_inherit_the_labels_of_an_abandoned_claims_token(self):
        self.serve()
        token = self.new_token("--label", f"{LABEL}=north")
        with self.broken_webhook("nodes"):
            self.assert_status(self.applicant(token=token).ask(), 503, "webhook")
        # After a start the claim is abandoned sooner than it is swept away.
        self.server.command += ["--claim-lifetime", "3s"]
        self.crash_and_restart()
        self.assert_becomes_free()
        node = self.find(f"{NODES}/{self.name}")
        self.assertNotIn(LABEL, node["metadata"].get("labels", {}) if node else {})

    def test_an_abandoned_secret_of_k3s_does_not_free_an_ssh_nodes_or_a_services_name(self):
        rack, service, plain = new_name(), new_name(), new_name()
        headless = {"metadata": {"name": service}, "spec": {"clusterIP": "None"}}
        self.lab.api("POST", SERVICES, headless)
        self.addCleanup(self.lab.api, "DELETE", f"{SERVICES}/{service}")
        for self.name in rack, f"{service}.default", plain:
            self.create_k3s_secret()
        ssh = ("--ssh-node", f"{rack}=127.0.0.1:{self.new_target(listening=False).port}")
        self.serve("--claim-lifetime", "1s", "--ssh-user", "tunnel", *ssh)

        # Its Secret is the newest, so by then the others are abandoned too.
        wait_until("the plain name to be free", self.applicant(plain).obtain)
        self.assert_status(self.applicant(rack).ask(), 403, "reached by SSH")
        self.assert_status(self.applicant(f"{service}.default").ask(), 403, "name of a Service")
