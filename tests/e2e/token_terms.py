"""What a bootstrap token allows. It holds wherever tokens are kept, so two suites run it."""

from datetime import datetime, timedelta, timezone

from tests.e2e.applicant import CONTROLLER, KUBE_PROXY, KUBELET, SERVING, ask_together
from tests.e2e.joining import JoiningTest, id_of, new_name
from tests.e2e.support import secret_of
from tests.harness.wait import wait_until


class TokenTerms(JoiningTest):
    def setUp(self) -> None:
        super().setUp()
        self.serve("--threads", 2)

    def assert_joins_nothing(self, token: str, code: int, name: str = "") -> None:
        stranger = self.applicant(name or new_name(), token=token)
        self.assert_status(stranger.ask(), code, "token")
        self.assertNotIn(stranger.name, self.server.nodes())

    def test_a_token_pins_the_ca_and_joins_many_nodes_for_a_day(self) -> None:
        token = self.new_token()
        pin = self.server.token.partition("::")[0]
        self.assertRegex(token, rf"\A{pin}::[a-z0-9]{{6}}\.[a-z0-9]{{16}}\Z")
        for _ in range(2):
            self.assertTrue(self.is_accepted(self.applicant(new_name(), token=token).obtain()))
        left = datetime.fromisoformat(self.tokens()[id_of(token)]["expires"])
        self.assertEqual(round((left - datetime.now(timezone.utc)) / timedelta(hours=1)), 24)

    def test_the_list_has_what_it_was_made_with_even_after_a_crash(self) -> None:
        made = self.server.admin_json(
            *("token", "create", "--ttl", "1h", "--single-use", "--node", self.name),
            *("--description", "the café's till", "--label", "site=north", "--label", "till="),
            *("--taint", "site=north:NoSchedule", "--taint", "new:NoExecute"),
        )
        token = made.pop("token")
        self.assertRegex(made.pop("joinCommand"), r"^postern (join|agent --server) https://")
        expected = {
            "id": id_of(token),
            "description": "the café's till",
            "singleUse": True,
            "node": self.name,
            "labels": ["site=north", "till="],
            "taints": ["site=north:NoSchedule", "new:NoExecute"],
        }
        self.assertEqual({key: made[key] for key in expected}, expected)
        self.crash_and_restart()
        self.assertEqual(self.tokens()[id_of(token)], made)
        self.assert_granted(self.applicant(token=token).ask())

    def test_a_wrong_secret_or_an_unknown_id_gets_401(self) -> None:
        token_id, _, secret = secret_of(self.new_token()).partition(".")
        for wrong in f"{token_id}.{'0' * 16}", f"000000.{secret}":
            self.assert_joins_nothing(wrong, 401)

    def test_it_expires_unless_its_ttl_is_zero(self) -> None:
        endless, brief = self.new_token("--ttl", "0"), self.new_token("--ttl", "1s")
        wait_until("it to expire", lambda: self.fetch("config", brief).status == 401)
        self.assert_joins_nothing(brief, 401)
        self.assert_granted(self.applicant(token=endless).ask())
        self.assertFalse(self.tokens()[id_of(endless)].get("expires"))

    def test_it_is_deleted_at_once_by_its_id_or_as_a_whole(self) -> None:
        kept = self.new_token()
        first, second, third = (self.new_token() for _ in range(3))
        for token, argument in (first, id_of(first)), (second, secret_of(second)), (third, third):
            self.assert_granted(self.fetch("config", token))
            self.server.admin("token", "delete", argument)
            self.assert_joins_nothing(token, 401)
            self.assertNotIn(id_of(token), self.tokens())
        self.crash_and_restart()
        self.assert_joins_nothing(token, 401)
        self.assert_granted(self.fetch("config", kept))

    def test_an_agent_joins_with_it_and_outlives_it(self) -> None:
        token, target = self.new_token("--single-use"), self.new_target()
        agent = self.agent_with(token, "--allow", target.port).wait_until_connected()
        self.server.admin("token", "delete", id_of(token))
        self.assert_reachable(self.server, target, self.name)
        agent.restart().wait_until_connected()
        self.assert_reachable(self.server, target, self.name)

    def test_single_use_serves_one_machine_for_all_its_requests(self) -> None:
        token = self.new_token("--single-use")
        node = self.applicant(token=token)
        self.assertFalse(self.tokens()[id_of(token)].get("usedBy"))
        node.obtain(SERVING)
        self.crash_and_restart()
        self.assertEqual(self.tokens()[id_of(token)]["usedBy"], self.name)
        self.assert_joins_nothing(token, 403)
        self.assertEqual(self.applicant(token=token).ask().status, 403)
        for purpose in KUBELET, KUBE_PROXY, CONTROLLER:
            self.assert_granted(node.ask(purpose))

    def test_single_use_does_not_come_back_when_the_name_is_freed(self) -> None:
        token = self.new_token("--single-use")
        self.applicant(token=token).obtain()
        self.server.admin("node", "replace", self.name)
        self.assert_status(self.applicant(token=token).ask(), 403, "token")

    def test_single_use_is_not_spent_on_a_refused_claim(self) -> None:
        self.applicant().obtain()
        token = self.new_token("--single-use")
        self.assert_status(self.applicant(token=token).ask(), 403, "is taken")
        node = self.applicant(new_name(), token=token)
        self.assert_status(node.ask(SERVING, ip="10.43.0.9"), 403, "Service range")
        self.assert_status(node.ask(body=b"not DER"), 400, "not a DER")
        self.assert_granted(self.applicant(new_name(), token=token).ask())

    def test_single_use_has_one_winner_among_simultaneous_machines(self) -> None:
        token = self.new_token("--single-use")
        rivals = [self.applicant(new_name(), token=token) for _ in range(8)]
        statuses = ask_together(rivals)
        self.assertEqual(sorted(statuses), [200] + [403] * 7)
        winner = rivals[statuses.index(200)].name
        self.assertEqual(self.tokens()[id_of(token)]["usedBy"], winner)
        self.assertEqual(self.server.nodes().keys() & {each.name for each in rivals}, {winner})

    def test_a_token_for_one_name_joins_no_other(self) -> None:
        token = self.new_token("--node", self.name)
        self.assert_joins_nothing(token, 403)
        self.assert_granted(self.applicant(self.name.upper(), token=token).ask())
        self.assert_status(self.applicant(token=token).ask(), 403, "is taken")

    def test_the_node_has_the_labels_and_taints_of_its_token_and_its_agent(self) -> None:
        token = self.new_token("--label", "site=north", "--taint", "site=north:NoSchedule")
        marks = ("--node-label", "till=3", "--node-taint", "slow:PreferNoSchedule")
        self.agent_with(token, *marks).wait_until_connected().stop()
        self.crash_and_restart()
        node = self.server.nodes()[self.name]
        self.assertCountEqual(node["labels"], ["site=north", "till=3"])
        self.assertCountEqual(node["taints"], ["site=north:NoSchedule", "slow:PreferNoSchedule"])

    def test_a_node_sets_only_a_kubelets_labels_and_none_of_its_tokens(self) -> None:
        trusted = "node-restriction.kubernetes.io/site=north"
        token = self.new_token("--label", trusted, "--label", "tier=low")
        kubelet = self.applicant(token=token).obtain()
        for label in (
            "tier=high",
            "node-restriction.kubernetes.io/site=south",
            "node-role.kubernetes.io/control-plane=",
            "kubernetes.io/role=master",
            "a.k8s.io/b=c",
        ):
            with self.subTest(label):
                answer = self.mark(kubelet, labels=["stray=1", label])
                self.assert_status(answer, 403, label.partition("=")[0])
        allowed = [
            "tier=low",
            "topology.kubernetes.io/zone=north",
            "node.kubernetes.io/pool=a",
            "a.kubelet.kubernetes.io/b=c",
            "notkubernetes.io/a=b",
        ]
        self.assert_granted(self.mark(kubelet, labels=allowed))
        self.assertCountEqual(self.server.nodes()[self.name]["labels"], [trusted, *allowed])
