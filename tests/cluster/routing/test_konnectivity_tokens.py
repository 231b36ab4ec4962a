"""A Konnectivity agent proves itself by a real service account's token."""

from contextlib import closing
from http.client import IncompleteRead
from ssl import SSLError

from tests.cluster.gateway_support import GatewayTest, bearer, configmap, watch_of
from tests.e2e.calls import Call
from tests.e2e.streams import Refused
from tests.e2e.support import NODE
from tests.harness.wait import wait_until
from tests.lab.rbac import rule
from tests.peers.konnectivity import Agent, metadata

ACCOUNT = "konnectivity-agent"
USER = f"system:serviceaccount:kube-system:{ACCOUNT}"
AUDIENCE = "system:konnectivity-server"


class Tokens(GatewayTest):
    def serve(self, *options, **how):
        return super().serve("--konnectivity-agent", USER, *options, **how)

    def token(self, account=ACCOUNT, namespace="kube-system", audience=AUDIENCE, **spec):
        audiences = [audience] if audience else []
        return self.lab.service_account_token(account, namespace, audiences=audiences, **spec)

    def agent(self, token, name="till"):
        agent = Agent(self.anonymous, metadata(name, f"host={name}", token))
        return self.enterContext(closing(agent))

    def assert_works(self, token, name="till"):
        def listed():
            agents = self.server.admin_json("node", "list")["konnectivityAgents"]
            return [each["user"] for each in agents if each["id"] == name]

        agent = self.agent(token, name)
        self.assertEqual(wait_until("the agent", listed), [USER])
        self.assert_reachable(self.server, self.new_target(), name)
        return agent

    def assert_barred(self, status, token):
        with self.assertRaisesRegex(Refused, f"^{status} "):
            self.agent(token)

    def watch_with(self, proof, manifest):
        def start():
            call = self.enterContext(Call(self.anonymous, "GET", watch_of(manifest), proof))
            return call if call.status == 200 else None

        return wait_until("the right to watch", start)

    def test_only_the_named_account_with_the_right_audience_is_an_agent(self):
        self.serve()
        right = self.token()
        self.assert_works(right)
        for token in self.token(audience="other"), self.token(audience=""), right[:-4] + "AAAA":
            self.assert_barred(401, token)
        self.server.wait_for_log("audience")
        for token in self.token("other"), self.token(namespace="default"):
            self.assert_barred(403, token)
        self.server.wait_for_log("system:serviceaccount:kube-system:other")

    def test_neither_kind_of_token_passes_as_the_other_once_it_has_been_reviewed(self):
        def ask_for_nodes(token):
            proof = {"Authorization": f"Bearer {token}"}
            return self.anonymous.request("GET", "/postern/v1/nodes", proof).status

        self.serve()
        for_agents, for_the_api = self.token(), self.token(audience="")
        self.assert_works(for_agents)
        self.assertEqual(ask_for_nodes(for_agents), 401)
        self.assertEqual(ask_for_nodes(for_the_api), 403)
        self.assert_barred(401, for_the_api)

    def test_the_audience_can_be_another_and_the_printed_rights_are_enough(self):
        self.serve("--konnectivity-audience", "door", impersonating=True)
        self.assert_barred(401, self.token())
        self.assert_works(self.token(audience="door"))

    def test_revoking_the_node_that_a_token_is_bound_to_ends_and_bars_its_agent(self):
        name = f"{NODE}-with-a-token"
        self.lab.api("POST", "/api/v1/nodes", {"metadata": {"name": name}})
        record = f"/api/v1/namespaces/kube-system/secrets/{name}.node-password.k3s"
        self.addCleanup(self.lab.api, "DELETE", record)
        self.addCleanup(self.lab.api, "DELETE", f"/api/v1/nodes/{name}")
        self.serve()
        bound = self.token(boundObjectRef={"apiVersion": "v1", "kind": "Node", "name": name})
        agent, bystander = self.assert_works(bound), self.assert_works(self.token(), "bystander")
        node = {"apiVersion": "v1", "kind": "Node", "name": name}
        proof = {"Authorization": f"Bearer {self.token(audience='', boundObjectRef=node)}"}
        self.assertEqual(self.anonymous.request("GET", "/api", proof).status, 200)
        self.lab.grant(USER, rule("watch", "configmaps"))
        manifest = configmap()
        stolen = self.watch_with(proof, manifest)
        unbound = self.watch_with(bearer(self.token(audience="")), manifest)

        self.server.admin("node", "revoke", name)
        self.assertRaises((IncompleteRead, ConnectionError, SSLError), stolen.response.read)
        self.assert_delivers(unbound, manifest)
        self.assertIn("is revoked", self.anonymous.request("GET", "/api", proof).text)
        wait_until("the agent's call to end", agent.ended.is_set)
        self.assert_barred("40[13]", bound)
        self.assertFalse(bystander.ended.is_set())

        def ask(headers):
            return self.anonymous.request("GET", "/api", headers)

        def new_proof():
            return bearer(self.token(audience="", boundObjectRef=node))

        self.server.admin("node", "replace", name)
        wait_until("a newer token to count", lambda: ask(new_proof()).status == 200)
        self.assert_status(ask(proof), 401, "was revoked until")
        self.assert_barred(401, bound)
        self.assert_delivers(self.watch_with(new_proof(), later := configmap()), later)
