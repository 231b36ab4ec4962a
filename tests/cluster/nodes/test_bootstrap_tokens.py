"""Bootstrap tokens as Secrets, and the Nodes that they and agents label and taint."""

import base64
import json
import re
import secrets

from tests.cluster.gateway_support import WHOAMI
from tests.cluster.joining_support import NODES, SECRETS, ClusterJoiningTest
from tests.e2e import token_terms
from tests.e2e.applicant import KUBELET, authorization
from tests.e2e.joining import hours_from_now, id_of, new_name
from tests.e2e.waiting import WAITS
from tests.harness.certificates import new_key
from tests.harness.postern import Agent
from tests.harness.process import run
from tests.harness.wait import wait_until
from tests.lab import tools


def path_of(token):
    return f"{SECRETS}/bootstrap-token-{id_of(token)}"


class TermsInACluster(ClusterJoiningTest, token_terms.TokenTerms):
    pass


class TokenSecrets(ClusterJoiningTest):
    def setUp(self):
        super().setUp()
        self.serve()

    def others_token(self, kind="bootstrap.kubernetes.io/token", **changes):
        """As `k3s token create` makes one. A change to None leaves the key out."""
        token_id, secret = secrets.token_hex(3), secrets.token_hex(8)
        data = {
            "token-id": token_id,
            "token-secret": secret,
            "expiration": hours_from_now(1),
            "usage-bootstrap-authentication": "true",
            "usage-bootstrap-signing": "true",
            "auth-extra-groups": "system:bootstrappers:k3s:default-node-token",
        } | {key.replace("_", "-"): value for key, value in changes.items()}
        present = {key: value for key, value in data.items() if value is not None}
        metadata = {"name": f"bootstrap-token-{token_id}"}
        self.lab.api("POST", SECRETS, {"metadata": metadata, "type": kind, "stringData": present})
        return f"{token_id}.{secret}"

    def whoami(self, door, token):
        return self.lab.https(door).request("POST", WHOAMI, authorization(token), {})

    def test_k3ss_and_kubeadms_tokens_join_are_listed_and_can_be_deleted(self):
        kubeconfig = self.lab.kubeconfig(self.apiserver, self.lab.admin)
        made = run(tools.kubernetes("kubeadm"), "token", "create", "--kubeconfig", kubeconfig)
        for token in self.others_token(), made.stdout.strip():
            wait_until("the token to be listed", lambda: id_of(token) in self.tokens())
            self.assert_granted(self.applicant(new_name(), token=token).ask())
            self.server.admin("token", "delete", token)
            self.assertIsNone(self.find(path_of(token)))

    def test_a_secret_that_kubernetes_would_not_accept_joins_nothing(self):
        unsound = {
            "expired": self.others_token(expiration=hours_from_now(-1)),
            "with an unreadable expiry": self.others_token(expiration="tomorrow"),
            "for signing alone": self.others_token(usage_bootstrap_authentication=None),
            "switched off": self.others_token(usage_bootstrap_authentication="false"),
            "of another type": self.others_token("Opaque"),
            "with another id": self.others_token(token_id="000000"),
            "with no secret": self.others_token(token_secret=None),
        }
        sound = self.others_token(expiration=None)
        wait_until("the last one to count", lambda: self.fetch("config", sound).status == 200)
        for what, token in unsound.items():
            with self.subTest(what):
                self.assert_status(self.applicant(token=token).ask(), 401, "token")

    def test_deleting_the_secret_ends_the_token(self):
        token = self.new_token()
        self.assert_granted(self.fetch("config", token))
        self.lab.api("DELETE", path_of(token))
        wait_until("the token to end", lambda: self.fetch("config", token).status == 401)

    def test_the_api_server_accepts_a_plain_token_and_no_narrowed_one(self):
        narrowed = [
            self.new_token(*option.split())
            for option in ("--single-use", "--node a", "--label a=b", "--taint a:NoSchedule")
        ]
        plain = self.new_token()
        wait_until("the plain one", lambda: self.whoami(self.apiserver, plain).status == 201)
        user = self.whoami(self.apiserver, plain).json()["status"]["userInfo"]
        self.assertEqual(user["username"], f"system:bootstrap:{id_of(plain)}")
        for token in narrowed:
            self.assertEqual(self.whoami(self.apiserver, token).status, 401)
            self.assertIn(self.whoami(self.server, token).status, (401, 403))
            self.assertIn("postern/token", self.find(path_of(token))["metadata"]["annotations"])

    def test_a_token_whose_terms_are_damaged_joins_nothing(self):
        token = self.new_token("--node", "other")
        secret = self.find(path_of(token))
        secret["metadata"]["annotations"]["postern/token"] = '{"node":'
        self.lab.api("PUT", path_of(token), secret)
        self.crash_and_restart()
        self.assertIn(self.applicant(token=token).ask().status, (401, 403))

    def test_only_posterns_own_are_deleted_an_hour_after_they_expire(self):
        theirs = self.others_token(expiration=hours_from_now(-2))
        recent, old = self.new_token(), self.new_token()
        for token, hours in (recent, -0.5), (old, -2):
            secret = self.find(path_of(token))
            secret["data"]["expiration"] = base64.b64encode(hours_from_now(hours).encode()).decode()
            self.lab.api("PUT", path_of(token), secret)
        self.crash_and_restart()
        wait_until("the old one to go", lambda: self.find(path_of(old)) is None)
        self.assertTrue(self.find(path_of(recent)) and self.find(path_of(theirs)))

    def test_single_use_holds_across_two_servers(self):
        token, second = self.new_token("--single-use"), self.lab.start_postern()
        self.addCleanup(second.stop)
        self.applicant(token=token).obtain()
        rival = self.applicant(new_name())
        answer = self.lab.https(second).request(
            "GET", f"/v1-k3s/{KUBELET}.crt", authorization(token) | rival.headers()
        )
        self.assert_status(answer, 403, "token")


class TlsBootstrap(ClusterJoiningTest):
    REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"

    def serve(self, *options):
        super().serve(*options)
        self.token = self.new_token()
        binding = {
            "metadata": {"name": self.name},
            "roleRef": {"kind": "ClusterRole", "name": "system:node-bootstrapper"},
            "subjects": [{"kind": "User", "name": f"system:bootstrap:{id_of(self.token)}"}],
        }
        self.lab.api("POST", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding)
        wait_until("the token to count", lambda: self.ask(query="?dryRun=All").status == 201)

    def ask(self, name="", query=""):
        """With a new key each time, as a kubelet does."""
        key = new_key(self.directory / f"{secrets.token_hex(4)}.key")
        subject = f"/O=system:nodes/CN=system:node:{name or self.name}"
        pem = run("openssl", "req", "-new", "-key", key, "-subj", subject).stdout
        spec = {
            "request": base64.b64encode(pem.encode()).decode(),
            "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
            "usages": ["digital signature", "client auth"],
        }
        body = {"metadata": {"generateName": f"{self.name}-"}, "spec": spec}
        client = self.lab.https(self.server)
        return client.request("POST", self.REQUESTS + query, authorization(self.token), body)

    def test_it_waits_in_the_room_and_an_approval_serves_once(self):
        self.serve("--admission", "manual")
        answer = self.ask()
        self.assert_status(answer, 503, WAITS)
        self.assertNotIn(self.name, str(self.find(self.REQUESTS)))
        fingerprint = re.search(r"--fingerprint (\w+)", answer.text)[1]
        self.server.admin("node", "approve", self.name, "--fingerprint", fingerprint)
        self.assertEqual(self.ask().status, 201)
        self.assert_status(self.ask(), 503, WAITS)
        self.create_node()
        kubelet = self.lab.https(self.server, self.clusters_kubelet())
        self.assert_granted(kubelet.request("POST", "/postern/v1/register", body={}))

    def test_it_takes_no_name_that_is_held_and_no_new_one_after_a_revoke(self):
        self.serve()
        self.assertEqual(self.ask().status, 201)
        hostname = new_name()
        status = {"addresses": [{"type": "Hostname", "address": hostname}]}
        self.lab.api("POST", NODES, {"metadata": {"name": self.name}, "status": status})
        self.assert_status(self.ask(), 403, "already has a node")
        wait_until("the Node to be seen", lambda: self.name in self.server.nodes())
        self.assert_status(self.ask(hostname), 403, f"the host name of node {self.name}")
        self.assertIn(id_of(self.token), self.server.admin("node", "revoke", self.name).stdout)
        self.assert_status(self.ask(), 403, "is revoked")
        self.assert_status(self.ask(new_name()), 503, f"the revoked node {self.name} may have")
        self.assert_granted(self.applicant(new_name()).ask())

    def test_a_replacement_is_in_quarantine_before_it_can_have_a_certificate(self):
        self.serve("--admission", "checks")
        self.create_node()
        self.server.admin("node", "replace", self.name, "--any")
        self.assertEqual(self.ask().status, 201)
        self.assertIn("postern/quarantine", str(self.find(f"{NODES}/{self.name}")["spec"]))


class LabelsAndTaints(ClusterJoiningTest):
    def setUp(self):
        super().setUp()
        self.serve()
        self.path = f"{NODES}/{self.name}"

    def labels(self):
        labels = self.find(self.path)["metadata"].get("labels", {})
        return {f"{key}={value}" for key, value in labels.items() if not key.startswith("egress.")}

    def taints(self):
        """Less the one that the API server gives every new Node."""
        return {
            f"{taint['key']}={taint.get('value', '')}:{taint['effect']}"
            for taint in self.find(self.path)["spec"].get("taints", [])
            if taint["key"] != "node.kubernetes.io/not-ready"
        }

    def test_the_node_is_made_with_its_tokens_before_the_kubelet_has_a_certificate(self):
        # A kubelet could set neither of these labels itself.
        labels = {"node-restriction.kubernetes.io/site=north", "node-role.kubernetes.io/till="}
        token = self.new_token("--label", ",".join(labels), "--taint", "site=north:NoSchedule")
        node = self.applicant(token=token)
        kubelet = node.obtain()
        self.assertEqual((self.labels(), self.taints()), (labels, {"site=north:NoSchedule"}))
        self.assert_granted(self.lab.https(self.server, kubelet).request("GET", self.path))
        self.assert_granted(node.ask(certificate=kubelet))

    def test_what_a_kubelet_registers_is_added_until_it_has_reported(self):
        token = self.new_token("--label", "site=north", "--taint", "new:NoSchedule")
        kubelet = self.lab.https(self.server, self.applicant(token=token).obtain())

        def register(labels, taint):
            spec = {"providerID": "farm://1", "taints": [{"key": taint, "effect": "NoSchedule"}]}
            node = {"metadata": {"name": self.name, "labels": labels}, "spec": spec}
            return kubelet.request("POST", NODES, body=node).status

        self.assertEqual(register({"node-role.kubernetes.io/master": ""}, "refused"), 403)
        self.assertEqual(register({"site": "south", "rack": "1"}, "cloud"), 409)
        report = {"status": {"nodeInfo": {"kubeletVersion": "v1.34.0"}}}
        merge = {"Content-Type": "application/merge-patch+json"}
        path = f"{self.path}/status"
        self.assert_granted(kubelet.request("PATCH", path, merge, json.dumps(report).encode()))
        self.assertEqual(register({"late": "1"}, "late"), 409)
        self.assertEqual(self.find(self.path)["spec"]["providerID"], "farm://1")
        self.assertEqual(self.labels(), {"site=north", "rack=1"})
        self.assertEqual(self.taints(), {"new=:NoSchedule", "cloud=:NoSchedule"})

    def test_a_refused_claim_makes_no_node(self):
        self.applicant().obtain()
        answer = self.applicant(token=self.new_token("--label", "site=north")).ask()
        self.assert_status(answer, 403, "is taken")
        self.assertIsNone(self.find(self.path))

    def test_no_kubelet_gets_a_certificate_while_its_node_cannot_be_made(self):
        node = self.applicant(token=self.new_token("--taint", "new:NoSchedule"))
        with self.broken_webhook("nodes"):
            self.assert_status(node.ask(), 503, "webhook")
        node.obtain()
        self.assertEqual(self.taints(), {"new=:NoSchedule"})

    def test_a_replacement_gets_its_tokens_on_the_node_that_is_there(self):
        self.create_node()
        self.server.admin("node", "replace", self.name, "--any")
        token = self.new_token("--label", "site=north", "--taint", "new:NoSchedule")
        self.applicant(token=token).obtain()
        self.assertEqual((self.labels(), self.taints()), ({"site=north"}, {"new=:NoSchedule"}))

    def test_an_agents_are_on_the_node_before_a_kubelet_could_start(self):
        token = self.new_token("--label", "site=north")
        agent = self.agent_with(token, "--node-label", "till=3", "--node-taint", "slow:NoSchedule")
        wait_until("the kubeconfig", (agent.credentials_dir / "kubelet.kubeconfig").exists)
        self.assertEqual(self.labels(), {"site=north", "till=3"})
        self.assertEqual(self.taints(), {"slow=:NoSchedule"})

    def test_a_later_start_adds_and_takes_nothing_off(self):
        first = ("--node-label", "till=3,old=yes", "--node-taint", "slow=very:NoSchedule")
        self.agent_with(self.server.token, *first).wait_until_connected().stop()
        self.lab.kubectl().run("taint", "node", self.name, "held=admin:NoExecute")
        taints = "slow=not:NoSchedule,held=node:NoExecute,late:NoSchedule"
        self.agent_with(self.server.token, "--node-label", "till=4", "--node-taint", taints)
        wait_until("the late taint", lambda: "late=:NoSchedule" in self.taints())
        kept = {"slow=very:NoSchedule", "held=admin:NoExecute"}
        self.assertEqual(self.taints(), {*kept, "late=:NoSchedule"})
        self.assertEqual(self.labels(), {"till=4", "old=yes"})

    def test_what_kubectl_took_off_does_not_come_back_when_the_node_renews(self):
        node = self.applicant(token=self.new_token("--taint", "new:NoSchedule"))
        kubelet = node.obtain()
        self.lab.kubectl().run("taint", "node", self.name, "new-")
        self.crash_and_restart()
        node.obtain(certificate=kubelet)
        node.obtain()
        self.assert_granted(self.mark(kubelet, labels=["till=3"]))
        self.assertEqual(self.taints(), set())

    def test_an_agent_with_its_kubelets_credentials_marks_its_node_too(self):
        self.create_node()
        kubeconfig = self.lab.kubeconfig(self.apiserver, self.clusters_kubelet())
        options = ("--kubeconfig", kubeconfig, "--node-taint", "late:NoSchedule")
        self.start(Agent(self.directory / "agent", self.server.url, *options))
        self.assertEqual(wait_until("the taint", self.taints), {"late=:NoSchedule"})
