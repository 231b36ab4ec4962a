"""`postern token rotate` and k3s's route for it, on one server with no Kubernetes."""

import base64
import re
from concurrent.futures import ThreadPoolExecutor

from tests.e2e.applicant import Applicant
from tests.e2e.observe import Metrics, RequestLog
from tests.e2e.rotating import BOOTSTRAP, GENERATION, RotationTest, server_token, with_token
from tests.e2e.support import client_of, secret_of
from tests.harness.postern import postern

TOKEN = "/v1-k3s/token"
CHOSEN = "Chosen-by.the_operator~with+every/sign=0"
UNFIT = ("x" * 31, "x" * 257, *("x" * 32 + sign + "x" for sign in ':, \n"é'))


class TokenRotationTest(RotationTest):
    def setUp(self):
        super().setUp()
        self.serve()
        self.old, self.old_agent = server_token(self.server), self.server.token

    def rotate(self, *options):
        printed = self.server.admin("token", "rotate", *options).stdout
        self.note_secrets()
        self.assertRegex(printed, r"\AK10[0-9a-f]{64}::(server|node):\S{32,}\n\Z")
        return printed.strip()

    def put(self, body, token=""):
        answer = with_token(self.server, "PUT", TOKEN, body, token)
        self.note_secrets()
        return answer

    def assert_replaced(self, old, new, route=BOOTSTRAP):
        self.assert_status(with_token(self.server, "GET", route, token=old), 401, "token is wrong")
        self.assertEqual(with_token(self.server, "GET", route, token=new).status, 200)


class CommandTest(TokenRotationTest):
    def test_the_server_token_changes_at_once_and_for_good_and_nothing_else_does(self):
        before, metrics = self.shared_files(), Metrics(self.administrator(self.server))
        generation = metrics.total(GENERATION)
        new = self.rotate()
        self.assertEqual(new, server_token(self.server))
        self.assertEqual(new.rpartition(":")[0], self.old.rpartition(":")[0])
        self.assert_replaced(self.old, new)
        self.assertEqual(metrics.total(GENERATION), generation + 1)
        changed = {name for name, _ in before.items() ^ self.shared_files().items()}
        self.assertEqual(changed, {"token", "cred/cluster.json"})
        self.assert_private(self.server.data_dir)

        self.crash_and_restart()
        self.assert_replaced(self.old, new)
        self.assertEqual(metrics.total(GENERATION), generation + 1)

    def test_a_node_outlasts_the_agent_token_and_a_newcomer_needs_the_new_one(self):
        target = self.new_target()
        old_file = self.write("old-token", self.old_agent.encode())
        agent = self.join(self.server, "--allow", target.port)
        agent.command[agent.command.index("--token-file") + 1] = str(old_file)
        stream = self.open_stream(self.server, target)

        new = self.rotate("--agent")
        self.assertEqual((new, self.old), (self.server.token, server_token(self.server)))
        self.assert_replaced(self.old_agent, new, "/v1-k3s/config")
        self.assert_carries(*stream)
        for end in stream:
            end.close()
        agent.restart().wait_until_connected()
        self.assert_reachable(self.server, target)

        self.assert_refused(self.run_agent(self.server, "--token-file", old_file), "token")
        self.join(self.server, name="newcomer")

    def test_a_bootstrap_token_outlasts_both(self):
        bootstrap = self.server.admin("token", "create").stdout.strip()
        self.rotate()
        self.rotate("--agent")
        Applicant(self.server, self.directory, token=bootstrap).obtain()

    def test_a_chosen_token_is_taken_and_choosing_it_again_does_no_harm(self):
        for chosen in "x" * 32, "y" * 256, CHOSEN, CHOSEN:
            self.assertEqual(secret_of(self.rotate("--new-token", chosen)), chosen)
            self.assert_replaced(self.old, chosen)
        self.crash_and_restart()
        self.assert_replaced(self.old, CHOSEN)

    def test_an_unfit_token_changes_nothing_and_is_not_quoted(self):
        before = self.shared_files()
        for unfit in UNFIT:
            with self.subTest(unfit):
                result = self.server.admin("token", "rotate", "--new-token", unfit, check=False)
                self.assert_refused(result, "32 to 256")
                self.assertNotIn("x" * 31, result.stderr)
        self.assertEqual(self.shared_files(), before)

    def test_neither_token_may_become_the_other(self):
        for options, other in ((), self.old_agent), (("--agent",), self.old):
            chosen = ("--new-token", secret_of(other), *options)
            self.assert_refused(self.server.admin("token", "rotate", *chosen, check=False), "token")
        self.crash_and_restart()
        self.assertEqual((server_token(self.server), self.server.token), (self.old, self.old_agent))

    def test_from_elsewhere_it_takes_the_server_token_besides_a_kubeconfig(self):
        kubeconfig = self.write("kubeconfig", self.server.admin_kubeconfig.read_bytes())
        command = ("token", "rotate", "--kubeconfig", kubeconfig)
        self.assert_refused(postern(*command, check=False), "--token-file")
        with_agents = postern(*command, "--token-file", self.server.token_file, check=False)
        self.assert_refused(with_agents, "server token")

        copy = self.write("token", self.old.encode())
        self.assert_replaced(self.old, postern(*command, "--token-file", copy).stdout.strip())
        self.assert_refused(postern(*command, "--token-file", copy, check=False), "token is wrong")


class RouteTest(TokenRotationTest):
    def test_k3ss_body_sets_the_token_and_an_empty_one_draws_it(self):
        answer = self.put({"newToken": CHOSEN})
        self.assertEqual((answer.status, answer.text), (200, ""))
        self.assert_replaced(self.old, CHOSEN)
        passwords = with_token(self.server, "GET", BOOTSTRAP).json()["PasswdFile"]["Content"]
        self.assertIn(f"{CHOSEN},server,server,k3s:server", base64.b64decode(passwords).decode())

        self.assertEqual(self.put({"newToken": ""}).status, 200)
        self.assert_replaced(CHOSEN, server_token(self.server))
        self.assertEqual(self.server.token, self.old_agent)

        self.assertEqual(self.put({"newToken": CHOSEN, "agent": True}).status, 200)
        self.assert_replaced(self.old_agent, CHOSEN, "/v1-k3s/config")

    def test_it_is_audited_without_its_body(self):
        self.put({"newToken": CHOSEN})
        event = RequestLog(self.audit_log).outcome(requestURI=TOKEN)
        self.assertEqual((event["verb"], event["responseStatus"]["code"]), ("put", 200))
        self.assertNotIn("requestObject", event)

    def test_a_bad_body_changes_nothing(self):
        before = self.shared_files()
        bodies = [b"", b"rubbish", b'{"newToken":', b"[]", {"newToken": 7}, {"agent": "yes"}]
        for body in *bodies, *({"newToken": unfit} for unfit in UNFIT):
            with self.subTest(body):
                self.assert_status(self.put(body), 400, ".")
        self.assertEqual(self.shared_files(), before)

    def test_it_takes_a_put_and_the_server_token(self):
        before, body = self.shared_files(), {"newToken": CHOSEN}
        self.assertEqual(with_token(self.server, "POST", TOKEN, body).status, 405)
        self.assert_status(self.put(body, self.old_agent), 403, ".")
        for client in self.administrator(self.server), client_of(self.server):
            self.assert_status(client.request("PUT", TOKEN, body=body), 403, ".")
        self.assertEqual(self.shared_files(), before)

    def test_of_several_at_once_the_one_on_disk_is_the_one_that_works(self):
        chosen = [f"{number}" * 32 for number in range(8)]
        with ThreadPoolExecutor(len(chosen)) as pool:
            answers = pool.map(lambda each: self.put({"newToken": each}, self.old).status, chosen)
        self.assertLessEqual(set(answers), {200, 401, 409, 429})
        works = [
            each for each in chosen
            if with_token(self.server, "GET", BOOTSTRAP, token=each).status == 200
        ]
        self.assertEqual(works, [secret_of(server_token(self.server))])

    def test_k8es_route_has_its_name(self):
        k8e = self.start_server("--program", "k8e", name="k8e")
        self.assertEqual(with_token(k8e, "PUT", "/v1-k8e/token", {"newToken": CHOSEN}).status, 200)
        printed = k8e.admin("token", "rotate", "--program", "k8e").stdout
        self.assertEqual(re.findall(r"K10\S+", printed), [server_token(k8e)])
