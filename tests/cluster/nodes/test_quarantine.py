"""Quarantine, the waiting room and revocation, with several servers on a real API server."""

import json
from contextlib import suppress
from http.client import IncompleteRead

from tests.cluster.group_support import GroupTest, group_for_module
from tests.cluster.joining_support import LEASES, NODES, SECRETS
from tests.e2e.applicant import KUBE_PROXY, Applicant
from tests.e2e.joining import hours_from_now
from tests.e2e.support import client_ca
from tests.e2e.waiting import WAITS, key_of
from tests.harness.https import Client
from tests.harness.postern import REPOSITORY
from tests.harness.wait import wait_until

TAINT = {"key": "postern/quarantine", "effect": "NoSchedule"}
APPROVED = "postern.node-restriction.kubernetes.io/approved"
MERGE = {"Content-Type": "application/merge-patch+json"}
APPLY = {"Content-Type": "application/apply-patch+yaml"}
OWN_NODE = "control"
OWN_PASSWORD = "on this machine"


def setUpModule():
    """`checks` and `manual` are named for their --admission."""
    global group, checks, manual
    group = group_for_module("Quarantine")
    password = group.path("password")
    password.write_text(OWN_PASSWORD)
    own = ("--node-name", OWN_NODE, "--node-password-file", password)
    checks = group.add("--admission", "checks", "--threads", 2, *own)
    manual = group.add("--admission", "manual")
    group.wait_until_linked()


class NodeTest(GroupTest):
    def setUp(self):
        super().setUp()
        self.path = f"{NODES}/{self.node}"

    def applicant(self, server, **how):
        return Applicant(server, self.directory, self.node, **how)

    def clusters_kubelet(self):
        subject = f"/O=system:nodes/CN=system:node:{self.node}"
        return client_ca(checks).issue(self.directory / "kubelet.pem", subject)

    def manifest(self, **spec):
        return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": self.node}, "spec": spec}

    def object(self):
        return group.api("GET", self.path)

    def is_tainted(self):
        return TAINT in self.object()["spec"].get("taints", [])

    def patch(self, body, client=None):
        client = client or group.direct()
        return client.request("PATCH", self.path, MERGE, json.dumps(body).encode())

    def shown(self, server):
        return server.admin_json("node", "show", self.node)

    def act(self, server, verb, **body):
        path = f"/postern/v1/nodes/{self.node}/{verb}"
        return server.administrator().request("POST", path, body=body)

    def record_version(self):
        secret = group.api("GET", f"{SECRETS}/{self.node}.node-password.k3s")
        return secret["metadata"]["resourceVersion"]

    def clearance(self, machine):
        uid = self.object()["metadata"]["uid"]
        return {"uid": uid, "key": key_of(machine), "labels": [APPROVED]}

    def approve(self, machine):
        """The last step of `postern node approve`."""
        answer = self.act(checks, "release", **self.clearance(machine))
        self.assertEqual(answer.status, 200, answer)
        lift = {"metadata": {"labels": {APPROVED: "true", "kept": "yes"}}, "spec": {"taints": None}}
        self.assertEqual(self.patch(lift).status, 200)

    def wait_for_node_state(self, state):
        for server in group.running():
            wait_until(f"the state {state}", lambda: self.shown(server)["state"] == state)

    def history(self, since):
        """Yields the Node as each write after that version left it."""
        watch = f"{NODES}?watch=1&fieldSelector=metadata.name={self.node}&resourceVersion={since}"
        with group.direct().stream("GET", watch) as events:
            for line in events:
                yield json.loads(line)["object"]


class QuarantineTest(NodeTest):
    def test_the_write_that_makes_the_node_taints_it_with_its_tokens_marks(self):
        before = group.api("GET", NODES)["metadata"]["resourceVersion"]
        token = checks.admin("token", "create", "--label", "site=north").stdout.strip()
        self.applicant(checks, token=token).obtain()
        first = next(self.history(before))
        self.assertIn(TAINT, first["spec"]["taints"])
        self.assertEqual(first["metadata"]["labels"], {"site": "north"})
        self.wait_for_node_state("quarantined")
        wait_until("the Node to be seen", lambda: self.shown(manual)["hasNode"])
        self.assertTrue(self.shown(manual)["quarantined"])
        self.assertRegex(checks.admin("node", "list").stdout, f"\n{self.node} +quarantined ")

    def test_a_node_is_selected_by_its_nodes_labels_and_deleted_with_it(self):
        kubelet = self.applicant(checks).obtain()
        self.patch({"metadata": {"labels": {"till": self.node}}})
        wait_until("the Node to be seen", lambda: self.shown(checks)["hasNode"])
        selected = checks.admin_json("node", "list", "-l", f"till={self.node}")["items"]
        self.assertEqual([node["name"] for node in selected], [self.node])

        alone = checks.administrator().request("DELETE", f"/postern/v1/nodes/{self.node}")
        self.assert_status(alone, 409, "has a Node named .* must go first")
        said = checks.admin("node", "delete", self.node, "--yes").stderr
        self.assertRegex(said, "(?s)Its Node is deleted too.*Its quarantine is forgotten")
        self.assertEqual(group.direct().request("GET", self.path).status, 404)
        secret = f"{SECRETS}/{self.node}.node-password.k3s"
        wait_until("the record to go", lambda: group.direct().request("GET", secret).status == 404)
        for server in group.running():
            client = server.https(kubelet)
            wait_until("a refusal", lambda: client.request("GET", "/api").status == 401)

    def test_the_taint_comes_back_until_the_record_is_released(self):
        machine = self.applicant(checks)
        kubelet = machine.obtain()
        lift = {"spec": {"taints": None}}
        self.assertEqual(self.patch(lift, checks.https(kubelet)).status, 403)
        checks.stop()  # The record binds a server of any mode.
        self.assertEqual(self.patch(lift).status, 200)
        manual.wait_for_log(f"put the taint postern/quarantine back on node {self.node},")
        self.assertTrue(self.is_tainted())

        group.restart(checks)
        self.approve(machine)
        self.wait_for_node_state("admitted")
        machine.obtain()
        self.assertFalse(self.is_tainted())
        self.assertEqual(self.object()["metadata"]["labels"][APPROVED], "true")
        self.assertTrue(self.act(manual, "quarantine").json()["quarantined"])
        self.patch({"metadata": {"labels": {"touched": "yes"}}})
        wait_until("the taint", self.is_tainted)
        self.assertNotIn(APPROVED, self.object()["metadata"]["labels"])

    def test_only_the_node_that_was_checked_is_released(self):
        machine = self.applicant(checks, token=checks.admin("token", "create").stdout.strip())
        machine.obtain()
        sound = self.clearance(machine)
        secret = f"{SECRETS}/{self.node}.node-password.k3s"
        wait_until("the Node's UID", lambda: sound["uid"] in str(group.api("GET", secret)))
        for change, status, cause in (
            ({"uid": "another"}, 409, "another Node"),
            ({"key": "0" * 64}, 409, "keys that were not checked"),
            ({"key": ""}, 409, "keys that were not checked"),
            ({"labels": ["not a key"]}, 400, "keys of labels"),
        ):
            self.assert_status(self.act(checks, "release", **sound | change), status, cause)
        self.wait_for_node_state("quarantined")
        for verb, cause in ("revoke", "is revoked"), ("replace", "has been replaced"):
            checks.admin("node", verb, self.node)
            self.assert_status(self.act(manual, "release", **sound), 409, cause)

    def test_a_release_that_changes_nothing_writes_nothing(self):
        group.api("POST", NODES, self.manifest())
        for verb, body in ("quarantine", {}), ("release", {"uid": "any", "key": ""}):
            self.assertEqual(self.act(checks, verb, **body).json()["state"], "unrecorded")
        self.assert_status(self.act(checks, "release", key="0" * 64), 409, "has been deleted")

        kubelet = manual.https(self.clusters_kubelet())
        wait_until("the Node to be seen", lambda: self.shown(manual)["hasNode"])
        self.assertEqual(kubelet.request("POST", "/postern/v1/register", body={}).status, 200)
        terms = {"uid": self.object()["metadata"]["uid"], "labels": ["b", "a"]}
        terms["key"] = self.shown(manual)["keys"][0]["sha256"]
        self.assertEqual(self.act(checks, "release", **terms).status, 200)
        version = self.record_version()
        self.assertEqual(self.act(checks, "release", **terms | {"labels": ["a", "b"]}).status, 200)
        self.assertEqual(self.record_version(), version)

    def test_a_replacement_loses_the_approval_in_one_write_before_it_gets_a_key(self):
        old, new = self.applicant(checks), self.applicant(checks)
        old.obtain()
        self.approve(old)
        self.assert_status(new.ask(), 503, "another machine holds the name")
        approved = self.object()
        self.assertFalse(self.is_tainted())
        manual.admin("node", "replace", self.node, "--fingerprint", key_of(new))
        new.obtain()
        self.assertTrue(self.is_tainted())
        after = next(self.history(approved["metadata"]["resourceVersion"]))
        self.assertIn(TAINT, after["spec"]["taints"])
        self.assertEqual(after["metadata"]["labels"], {"kept": "yes"})
        self.assertEqual(after["metadata"]["uid"], approved["metadata"]["uid"])
        self.wait_for_node_state("quarantined")

    def test_a_replacement_inherits_no_approval_of_any_profile_in_any_mode(self):
        old, new = self.applicant(checks), self.applicant(manual)
        old.obtain()
        self.approve(old)
        second = self.clearance(old) | {"labels": ["node-restriction.kubernetes.io/other"]}
        self.assertEqual(self.act(checks, "release", **second).status, 200)
        manual.admin("node", "replace", self.node, "--fingerprint", key_of(new))
        new.obtain()
        self.assertTrue(self.is_tainted())
        self.assertEqual(self.object()["metadata"]["labels"], {"kept": "yes"})

    def test_a_node_cannot_crowd_the_taint_out_with_its_own(self):
        machine = self.applicant(checks)
        machine.obtain()
        self.approve(machine)
        taints = [{"key": f"own-{number}", "effect": "PreferNoSchedule"} for number in range(256)]
        self.assertEqual(self.patch({"spec": {"taints": taints}}).status, 200)
        self.act(checks, "quarantine")
        self.patch({"metadata": {"labels": {"touched": "yes"}}})
        wait_until("the taint", self.is_tainted)

    def test_a_certificate_of_the_clusters_is_no_way_to_a_node_without_the_taint(self):
        token = checks.admin("token", "create", "--label", "site=north").stdout.strip()
        machine = self.applicant(checks, token=token)
        with suppress(OSError):  # The claim may end that certificate, and its connection.
            machine.ask(certificate=self.clusters_kubelet())
        machine.obtain()
        self.assertTrue(self.is_tainted())

    def test_the_token_alone_gets_no_certificate_that_names_no_node(self):
        answer = self.applicant(checks).ask(KUBE_PROXY, name="", password="")
        self.assert_status(answer, 403, "token alone")

    def test_an_approved_node_that_is_deleted_joins_again_in_quarantine(self):
        machine = self.applicant(checks)
        kubelet = checks.https(machine.obtain())
        self.approve(machine)
        group.api("DELETE", self.path)
        # Until its key is ended, and its connection with it, it must be told that the Node exists.
        with suppress(OSError):
            while (answer := kubelet.request("POST", NODES, body=self.manifest())).status != 401:
                self.assertEqual(answer.status, 409, answer)
        wait_until("the record to go", lambda: self.node not in checks.nodes())
        machine.obtain()
        self.assertTrue(self.is_tainted())
        self.wait_for_node_state("quarantined")

    def test_the_servers_own_node_is_exempt(self):
        self.node, self.path = OWN_NODE, f"{NODES}/{OWN_NODE}"
        kubelet = checks.https(self.applicant(checks, password=OWN_PASSWORD).obtain())
        self.assertEqual(kubelet.request("POST", NODES, body=self.manifest()).status, 201)
        self.assertFalse(self.is_tainted())
        self.assertEqual(self.shown(checks)["state"], "admitted")


class KubeletsOwnNodeTest(NodeTest):
    def assert_exists_already(self, answer):
        self.assertEqual((answer.status, answer.json()["reason"]), (409, "AlreadyExists"), answer)

    def test_it_is_made_with_the_taint_however_the_kubelet_asks(self):
        kubelet = checks.https(self.clusters_kubelet())
        body = json.dumps(self.manifest()).encode()
        for method, path, headers in (
            ("POST", NODES, {"Content-Type": "application/json"}),
            ("POST", f"{NODES}/?fieldManager=kubelet", {"Content-Type": "application/json"}),
            ("PATCH", f"{self.path}?fieldManager=kubelet", APPLY),
        ):
            with self.subTest(method=method, path=path):
                self.assert_exists_already(kubelet.request(method, path, headers, body))
                self.assertTrue(self.is_tainted())
                group.api("DELETE", self.path)
        other = kubelet.request("PATCH", f"{NODES}/other?fieldManager=kubelet", APPLY, body)
        self.assert_status(other, 403, "only its own Node")

    def test_a_dry_run_makes_nothing_and_a_node_that_exists_is_left_alone(self):
        kubelet = checks.https(self.clusters_kubelet())
        dry = kubelet.request("POST", f"{NODES}?dryRun=All", body=self.manifest())
        self.assertEqual((dry.status, group.direct().request("GET", self.path).status), (201, 404))
        made = checks.administrator().request("POST", NODES, body=self.manifest())
        self.assertEqual(made.status, 201, made)
        self.assert_exists_already(kubelet.request("POST", NODES, body=self.manifest()))
        self.assertEqual(self.patch({"metadata": {"labels": {"a": "b"}}}, kubelet).status, 200)
        self.assertFalse(self.is_tainted())
        self.assertEqual(kubelet.request("POST", "/postern/v1/register", body={}).status, 200)
        self.assertEqual(self.shown(checks)["state"], "admitted")

    def test_it_has_what_the_kubelet_registers(self):
        manifest = self.manifest(providerID="farm://1", taints=[TAINT | {"key": "cloud"}])
        kubelet = checks.https(self.clusters_kubelet())
        self.assert_exists_already(kubelet.request("POST", NODES, body=manifest))
        spec = self.object()["spec"]
        self.assertEqual(spec["providerID"], "farm://1")
        self.assertLessEqual({TAINT["key"], "cloud"}, {taint["key"] for taint in spec["taints"]})

    def test_an_adopted_node_that_has_the_taint_is_in_quarantine(self):
        group.api("POST", NODES, self.manifest(taints=[TAINT]))
        kubelet = manual.https(self.clusters_kubelet())
        self.assertEqual(kubelet.request("POST", "/postern/v1/register", body={}).status, 200)
        self.wait_for_node_state("quarantined")

    def kubelet_with_no_node(self):
        machine = self.applicant(manual)
        manual.admin("node", "approve", self.node, "--fingerprint", key_of(machine))
        kubelet = checks.https(machine.obtain())
        wait_until("its key to count", lambda: kubelet.request("GET", self.path).status == 404)
        self.wait_for_node_state("admitted")
        return kubelet

    def test_a_node_that_joined_elsewhere_and_registers_here_is_in_quarantine(self):
        kubelet = self.kubelet_with_no_node()
        self.assert_exists_already(kubelet.request("POST", NODES, body=self.manifest()))
        self.assertTrue(self.is_tainted())
        self.wait_for_node_state("quarantined")

    def test_an_agents_labels_are_no_way_to_a_node_without_the_taint(self):
        marks = {"labels": ["a=b"]}
        answer = self.kubelet_with_no_node().request("POST", "/postern/v1/marks", body=marks)
        self.assertEqual(answer.status, 200, answer)
        self.assertTrue(self.is_tainted())
        self.assertEqual(self.object()["metadata"]["labels"], {"a": "b"})
        self.wait_for_node_state("quarantined")


class PolicyTest(NodeTest):
    def test_it_holds_a_kubelet_that_goes_straight_to_the_api_server(self):
        apiserver = group.apiservers[0]
        kubelet = Client(("127.0.0.1", apiserver.port), apiserver.ca, self.clusters_kubelet())

        def create(query="", **spec):
            return kubelet.request("POST", NODES + query, body=self.manifest(**spec))

        self.assertEqual(create("?dryRun=All").status, 201)
        kubectl, policy = group.kubectl(checks), REPOSITORY / "deploy/admission/policy.yaml"
        kubectl.run("create", "--validate=false", "-f", policy)
        self.addCleanup(wait_until, "the policy to go", lambda: create("?dryRun=All").status != 403)
        self.addCleanup(kubectl.run, "delete", "--wait=false", "-f", policy)
        wait_until("the policy to count", lambda: create("?dryRun=All").status == 403)

        body = json.dumps(self.manifest()).encode()
        for answer in (
            create(),
            create(taints=[TAINT | {"effect": "PreferNoSchedule"}]),
            kubelet.request("PATCH", f"{self.path}?fieldManager=kubelet", APPLY, body),
        ):
            self.assertEqual(answer.status, 403, answer)
            self.assertIn("--register-with-taints=postern/quarantine:NoSchedule", answer.text)
        self.assertEqual(create(taints=[TAINT]).status, 201)
        self.assertEqual(self.patch({"metadata": {"labels": {"a": "b"}}}, kubelet).status, 200)

        # NodeRestriction would answer first for the Node's own kubelet, but it knows only those.
        subject = "/O=system:nodes/O=system:masters/CN=member"
        member = client_ca(checks).issue(self.directory / "member.pem", subject)
        lift = {"spec": {"taints": None}}
        refusal = self.patch(lift, Client(kubelet.address, kubelet.ca, member))
        self.assertEqual(refusal.status, 403, refusal)
        self.assertIn("postern node approve", refusal.text)
        self.assertEqual(self.patch(lift).status, 200)
        self.assertEqual(self.patch({"metadata": {"labels": {"a": "c"}}}, kubelet).status, 200)


class SharedRoomTest(NodeTest):
    def leases(self):
        items = group.api("GET", f"{LEASES}?labelSelector=postern/waiting")["items"]
        return [each for each in items if f'"{self.node}"' in str(each["metadata"]["annotations"])]

    def test_a_machine_that_waits_at_one_server_is_approved_through_another(self):
        machine = self.applicant(manual)
        self.assert_status(machine.ask(), 503, WAITS)
        (lease,) = self.leases()
        self.assertNotIn(machine.password, str(lease))
        self.assert_status(machine.ask(), 503, WAITS)
        self.assertEqual(self.leases(), [lease])
        node = checks.nodes()[self.node]
        self.assertEqual(node["state"], "waiting")
        self.assertEqual([each["sha256"] for each in node["waiting"]], [key_of(machine)])
        self.assertIn(key_of(machine), checks.admin("node", "approve", self.node).stdout)
        machine.obtain()
        self.wait_for_node_state("admitted")
        self.assertEqual((self.leases(), self.shown(checks)["waiting"]), ([], []))

    def test_a_machine_that_has_stopped_asking_is_forgotten(self):
        self.assert_status(self.applicant(manual).ask(), 503, WAITS)
        (lease,) = self.leases()
        notes = lease["metadata"]["annotations"]
        notice = json.loads(notes["postern/waiting"]) | {"seen": hours_from_now(-1)}
        notes["postern/waiting"] = json.dumps(notice)
        group.api("PUT", f"{LEASES}/{lease['metadata']['name']}", lease)
        self.assertNotIn(self.node, checks.nodes())
        group.restart(manual)
        wait_until("its Lease to be swept", lambda: not self.leases())

    def test_a_node_with_no_record_can_be_neither_waited_for_nor_approved(self):
        group.api("POST", NODES, self.manifest())
        machine = self.applicant(manual)
        self.assert_status(machine.ask(), 403, "already has a Node")
        approval = ("node", "approve", self.node, "--fingerprint", key_of(machine))
        self.assert_refused(manual.admin(*approval, check=False), "already has a Node")
        self.assertEqual(self.leases(), [])


class RevocationTest(NodeTest):
    def test_every_server_cuts_the_node_off_and_keeps_it_out(self):
        agent = self.join_by(checks)
        folder = agent.credentials_dir
        pair = [(folder / f"client-kubelet.{kind}").read_bytes() for kind in ("crt", "key")]
        kubelet = self.write("kubelet.pem", b"".join(pair))
        password = (folder / "node-password").read_text().strip()
        watch = f"{NODES}?watch=1&fieldSelector=metadata.name={self.node}"
        watches = [self.enterContext(s.https(kubelet).stream("GET", watch)) for s in group.servers]
        self.assertEqual([each.status for each in watches], [200, 200])
        self.assert_status(self.applicant(checks).ask(), 503, WAITS)

        manual.admin("node", "revoke", self.node)
        for each in watches:
            with self.assertRaises((IncompleteRead, OSError)):
                each.read()
        agent.wait_for_log(f"no tunnel: .*node {self.node} is revoked")

        def assert_kept_out():
            for server in group.servers:
                self.assert_status(server.https(kubelet).request("GET", self.path), 401, "revoked")
                for machine in self.applicant(server, password=password), self.applicant(server):
                    self.assert_status(machine.ask(KUBE_PROXY), 403, "is revoked")
                wait_until("no tunnel", lambda: not self.shown(server)["connected"])
                self.assertEqual(self.shown(server)["waiting"], [])
            renamed = Applicant(checks, self.directory, f"{self.node}-again")
            self.assert_status(renamed.ask(), 503, f"the revoked node {self.node} may have")

        assert_kept_out()
        for server in group.servers:
            server.kill()
        for server in group.servers:
            server.start().wait_until_ready()
        group.wait_until_linked()
        assert_kept_out()

        checks.admin("token", "rotate", "--agent")
        Applicant(checks, self.directory, f"{self.node}-again").obtain()
        self.assertIn("next machine", manual.admin("node", "replace", self.node, "--any").stdout)
        old = self.applicant(checks, password=password)
        self.assert_status(old.ask(), 403, "has ended this machine's password")
        self.applicant(checks).obtain()
