"""`--admission manual`, with no Kubernetes."""

import json
from concurrent.futures import ThreadPoolExecutor

from tests.e2e.applicant import CONTROLLER, KUBE_PROXY, KUBELET, SERVING
from tests.e2e.joining import JoiningTest, id_of
from tests.e2e.observe import Metrics
from tests.e2e.support import client_ca, files_under
from tests.e2e.waiting import WAITS, fingerprint_of, key_of
from tests.harness.certificates import new_key
from tests.harness.postern import postern
from tests.harness.wait import wait_until


class RoomTest(JoiningTest):
    options = ("--admission", "manual")

    def setUp(self):
        super().setUp()
        self.serve(*self.options)

    def node(self, verb, *options, check=True):
        return self.server.admin("node", verb, self.name, *options, check=check)

    def shown(self):
        return self.server.admin_json("node", "show", self.name)

    def waiting_keys(self):
        return {machine["sha256"] for machine in self.shown()["waiting"]}

    def waiter(self, cause="it is new", **how):
        machine = self.applicant(**how)
        self.assert_status(machine.ask(), 503, f"{WAITS}, as {cause}")
        return machine

    def holder(self, **how):
        machine = self.waiter(**how)
        self.node("approve")
        return machine, machine.obtain()


class WaitingTest(RoomTest):
    def test_a_token_gets_nothing_and_writes_nothing_until_the_key_is_approved(self):
        machine = self.applicant()
        key = key_of(machine)
        with self.assert_unchanged(self.server.data_dir):
            for _ in range(3):
                command = f"`postern node approve {self.name} --fingerprint {key}`"
                self.assert_status(machine.ask(), 503, command)
        self.assertEqual(self.server.wait_for_log("waits to be node .* key (.*)")[1], key)
        node = self.server.nodes()[self.name]
        self.assertEqual((node["state"], node["keys"], node["hasNode"]), ("waiting", [], False))
        (entry,) = node["waiting"]
        self.assertEqual((entry["sha256"], entry["from"]), (key, "127.0.0.1"))
        self.assertRegex(self.node("show").stdout, f"Waiting: +{key} from 127.0.0.1 since 20")
        listing = self.server.admin("node", "list").stdout
        self.assertRegex(listing, f"\n{self.name} +waiting:{key[:16]} .*127.0.0.1")

        self.assertIn(key, self.node("approve").stdout)
        self.assertEqual((self.shown()["state"], self.shown()["reservedKey"]), ("approved", key))
        self.crash_and_restart()
        self.assertTrue(self.is_accepted(machine.obtain()))
        for purpose in SERVING, KUBE_PROXY:  # Other keys, by its password.
            self.assert_granted(machine.ask(purpose))
        self.assertEqual((self.shown()["state"], self.waiting_keys()), ("admitted", set()))
        self.assertIn("admitted already", self.node("approve").stdout)
        self.assertEqual(self.server.log_path.read_text().count("no certificate for"), 0)

    def test_an_approval_is_for_one_key(self):
        machine = self.waiter()
        self.node("approve")
        rival = self.waiter("another key has been approved", password=machine.password)
        # To say it twice must not let in whoever has come since.
        self.assert_refused(self.node("approve", check=False), "approved already; .* from 127")
        machine.obtain()
        self.assertEqual(self.waiting_keys(), {key_of(rival)})

    def test_of_several_machines_one_must_be_named(self):
        first, second = self.waiter(), self.waiter()
        for verb in "approve", "replace":
            refusal = self.node(verb, check=False)
            self.assert_refused(refusal, "several machines ask .*--fingerprint")
            for machine in first, second:
                self.assertIn(f"{key_of(machine)[:16]} from 127.0.0.1", refusal.stderr)
        for given, cause in (
            ("", "at least the first 16"),
            (key_of(first)[:15], "at least the first 16"),
            (key_of(first) + "0", "64 hex digits"),
            ("$(reboot); echo yes", "64 hex digits"),
            ("0" * 16, "no waiting machine has that fingerprint"),
        ):
            self.assert_refused(self.node("approve", "--fingerprint", given, check=False), cause)
        self.node("approve", "--fingerprint", key_of(second)[:16].upper())
        self.assert_status(first.ask(), 503, WAITS)
        self.assert_granted(second.ask())

    def test_a_whole_fingerprint_may_be_approved_before_its_machine_comes(self):
        machine = self.applicant()
        self.assert_refused(self.node("approve", check=False), "no node named")
        part = self.node("approve", "--fingerprint", key_of(machine)[:20], check=False)
        self.assert_refused(part, "no machine is waiting; .* all 64 digits")
        self.node("approve", "--fingerprint", key_of(machine))
        self.assert_granted(machine.ask())
        barred = ("node", "approve", "localhost", "--fingerprint", key_of(machine))
        self.assert_refused(self.server.admin(*barred, check=False), "a name of the server")

    def test_a_dry_run_changes_nothing(self):
        machine = self.waiter()
        with self.assert_unchanged(self.server.data_dir):
            plan = json.loads(self.node("approve", "--dry-run", "-o", "json").stdout)
        self.assertEqual([check["status"] for check in plan.pop("checks")], ["planned"])
        expected = {"node": self.name, "approved": False, "dryRun": True}
        self.assertEqual(plan, {**expected, "fingerprint": key_of(machine)})
        self.assert_status(machine.ask(), 503, WAITS)

    def test_checks_that_cannot_run_are_not_taken_for_passed(self):
        machine = self.waiter()
        self.assert_refused(self.node("approve", "--image=probe", check=False), "nothing can be")
        self.assert_status(machine.ask(), 503, WAITS)
        self.node("approve")
        machine.obtain()
        self.assert_refused(self.node("approve", "--ssh=host", check=False), "no Node to check")
        self.administrator(self.server).request("POST", f"/postern/v1/nodes/{self.name}/quarantine")
        self.assert_refused(self.node("approve", check=False), "no Node to check")

    def test_a_misspelt_request_approves_nobody(self):
        machine = self.waiter()
        admin, path = self.administrator(self.server), f"/postern/v1/nodes/{self.name}"
        for verb in "approve", "replace":
            for body in {"fingerPrint": "0" * 64}, {"fingerprint": 7}, []:
                answer = admin.request("POST", f"{path}/{verb}", body=body)
                self.assert_status(answer, 400, "is not a field|a JSON object")
        self.assert_status(machine.ask(), 503, WAITS)

    def test_what_could_never_be_approved_is_refused_at_the_door(self):
        machine = self.applicant()
        self.assert_status(machine.ask(legacy=True), 403, "no certificate request, .* no key")
        self.assert_status(machine.ask(body=b"junk"), 400, "not a DER certificate request")
        self.assert_status(machine.ask(name="localhost"), 403, "a name of the server")
        self.assert_status(machine.ask(SERVING, ip="10.43.0.1"), 403, "may not claim")
        self.assert_status(machine.ask(token=self.new_token("--node", "other")), 403, "is for")
        for purpose in KUBE_PROXY, CONTROLLER:
            self.assert_status(machine.ask(purpose, name="", password=""), 403, "token alone")
        self.assertEqual(self.server.nodes(), {})

    def test_a_single_use_token_is_spent_by_the_join_and_not_by_the_wait(self):
        token = self.new_token("--single-use")
        machine = self.waiter(token=token)
        self.node("approve")
        self.assertFalse(self.tokens()[id_of(token)].get("usedBy"))
        machine.obtain()
        self.assertEqual(self.tokens()[id_of(token)]["usedBy"], self.name)
        self.assert_status(self.applicant(token=token).ask(), 403, "another machine has used it")
        self.assertEqual(self.waiting_keys(), set())

    def test_the_room_is_bounded_and_a_machine_outside_it_can_still_be_approved(self):
        inside = {key_of(self.waiter()) for _ in range(4)}
        outside = self.waiter("it is new; the waiting room is too full")
        self.assertEqual(self.waiting_keys(), inside)
        with ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(lambda n: outside.ask(name=f"crowd-{n}"), range(1000)))
        self.assertEqual(sum("too full" in answer.text for answer in answers), 4)
        self.assertEqual(sum(len(node["waiting"]) for node in self.server.nodes().values()), 1000)
        alone = next(name for name in self.server.nodes() if name.startswith("crowd-"))
        for verb in "approve", "replace":
            self.assert_refused(self.server.admin("node", verb, alone, check=False), "too full")
        self.node("approve", "--fingerprint", key_of(outside))
        self.assert_granted(outside.ask())

    def test_a_kubelet_that_the_cluster_certified_does_not_wait(self):
        subject = f"/O=system:nodes/CN=system:node:{self.name}"
        kubelet = client_ca(self.server).issue(self.directory / "kubelet.pem", subject)
        self.assert_granted(self.applicant().ask(KUBELET, certificate=kubelet))

    def test_a_revoked_name_takes_no_applicants_until_it_is_replaced(self):
        machine = self.waiter()
        self.node("revoke")
        self.assert_status(machine.ask(), 403, "is revoked")
        self.assertEqual(self.waiting_keys(), set())
        for options in (), ("--fingerprint", key_of(machine)):
            self.assert_refused(self.node("approve", *options, check=False), "is revoked")
        self.assertIn("is open to the next machine", self.node("replace").stdout)
        self.assert_status(machine.ask(), 503, WAITS)
        self.assertEqual(self.shown()["state"], "waiting")


class ReplacementTest(RoomTest):
    def test_a_second_machine_waits_and_the_holder_is_undisturbed_until_replace(self):
        old, certificate = self.holder()
        new = self.applicant()
        with self.assert_unchanged(self.server.data_dir):
            cause = f"another machine holds the name.* `postern node replace {self.name} --fing"
            self.assert_status(new.ask(), 503, cause)
            for options in (), ("--fingerprint", key_of(new)):
                self.assert_refused(self.node("approve", *options, check=False), "node replace")
            named = "--fingerprint", key_of(new)[:16]
            self.assert_refused(self.node("replace", check=False), " ".join(named))
        self.assertRegex(self.node("show").stdout, f"Pending replacement: +{key_of(new)} from")
        listing = self.server.admin("node", "list").stdout
        self.assertRegex(listing, f" admitted .*\n{self.name} +replacement:{key_of(new)[:16]} ")
        self.assertTrue(self.is_accepted(certificate))
        self.assert_granted(old.ask())

        self.assertRegex(self.node("replace", *named).stdout, f"is open only to .* {key_of(new)}")
        self.assertFalse(self.is_accepted(certificate))
        self.assert_status(self.applicant().ask(), 503, "another key has been approved")
        self.assert_status(old.ask(), 403, "has ended this machine's password")
        self.assertTrue(self.is_accepted(new.obtain()))
        self.assert_status(old.ask(), 403, "has ended this machine's password")

    def test_with_nobody_waiting_the_next_machine_must_still_be_approved(self):
        self.holder()
        self.node("replace")
        self.assert_refused(self.node("approve", check=False), "no machine is waiting")
        machine = self.waiter()
        self.assert_refused(self.node("approve", check=False), "could be anyone")
        self.node("approve", "--fingerprint", key_of(machine))
        machine.obtain()


class AgentTest(RoomTest):
    def requests(self):
        return Metrics(self.administrator(self.server)).total("postern_requests_total", code="503")

    def test_it_waits_quietly_under_one_key_and_then_connects(self):
        agent = self.agent_with(self.server.token)
        key = agent.wait_for_log(rf"this machine's key is (\w+): node {self.name} {WAITS}")[1]
        self.assertEqual(key, fingerprint_of(agent.credentials_dir / "serving-kubelet.key"))
        wait_until("it to ask three times", lambda: self.requests() >= 3)
        self.assertEqual(len(agent.log().splitlines()), 1, agent.log())
        kept = [path.name for path in files_under(agent.data_dir)]
        self.assertEqual(kept, ["node-password", "serving-kubelet.key"])
        self.assert_private(agent.data_dir)

        agent.kill()
        agent.start().wait_for_log(f"this machine's key is {key}")
        self.assertEqual(self.waiting_keys(), {key})
        self.node("approve")
        agent.wait_until_connected()
        self.crash_and_restart()
        agent.restart().wait_until_connected()


class OtherModesTest(JoiningTest):
    def test_under_auto_a_name_can_be_reserved_for_a_key_that_an_agent_is_given(self):
        self.serve()
        self.applicant().obtain()
        self.assert_taken()
        self.assertEqual(self.server.nodes()[self.name]["waiting"], [])
        folder = self.directory / self.name / "agent"
        folder.mkdir(parents=True)
        key = fingerprint_of(new_key(folder / "serving-kubelet.key"))
        self.server.admin("node", "replace", self.name, "--fingerprint", key)
        for legacy in False, True:
            self.assert_status(self.applicant().ask(legacy=legacy), 403, f"reserved .* {key[:16]}")
        self.agent_with(self.server.token).wait_until_connected()

    def test_the_servers_own_node_does_not_wait(self):
        password = self.write("password", b"on this machine\n")
        self.serve("--admission=manual", "--node-name", self.name, "--node-password-file", password)
        self.assert_status(self.applicant().ask(), 403, "the server's own node")
        self.assert_granted(self.applicant(password="on this machine").ask())

    def test_checks_need_kubernetes(self):
        command = ("server", "--data-dir", self.directory / "control", "--admission")
        self.assert_refused(postern(*command, "checks", check=False), "needs --kubeconfig")
        self.assert_refused(postern(*command, "never", check=False), "auto, manual, checks")
