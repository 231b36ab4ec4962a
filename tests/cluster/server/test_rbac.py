"""What `postern rbac` prints is enough, and the server says what it lacks."""

import json
import unittest

from tests.cluster.module_lab import api_lab_for_module
from tests.harness.postern import Agent
from tests.harness.wait import wait_until
from tests.lab.rbac import rule

TEAM = "example.com/team"


def setUpModule():
    global lab
    lab = api_lab_for_module("Rbac")
    lab.start_apiservers()
    lab.grant("system:serviceaccount:default:operator", rule("get post", "/postern/v1/*"))


def without(manifests, resource):
    """The same objects, less the rules that name a resource."""
    return [
        {**each, "rules": [r for r in each["rules"] if resource not in r.get("resources", ())]}
        if "rules" in each else each
        for each in manifests
    ]


class RbacTest(unittest.TestCase):
    def start(self, *options, **how):
        server = lab.start_postern(*options, **how)
        self.addCleanup(server.stop)
        return server

    def readiness(self, server):
        return lab.https(server).request("GET", "/postern/readyz?verbose")


class PrintedRights(RbacTest):
    def test_they_suffice_for_a_front_proxy(self):
        lab.create(*lab.printed_rbac("front-door", "--preauthorize"))
        self.assert_works(self.start("--preauthorize", user="front-door"), node="shop-a")

    def test_they_suffice_for_impersonation(self):
        self.assert_works(self.start(impersonating=True), node="shop-b")

    def test_they_suffice_for_the_metrics_api_of_a_server_with_its_own_cas(self):
        self.start("--metrics-api", "--egress-socket", lab.egress_socket, impersonating=True)
        registration = "/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.metrics.k8s.io"
        self.addCleanup(lab.api, "DELETE", registration)
        pods = "/apis/metrics.k8s.io/v1beta1/pods"
        self.assertEqual(wait_until("the API", lambda: lab.api("GET", pods))["items"], [])

    def test_a_front_proxy_may_not_impersonate_or_read_other_namespaces_secrets(self):
        lab.create(*lab.printed_rbac("modest"))

        def may(*action):
            answer = lab.kubectl().run("auth", "can-i", "--as=modest", *action, check=False)
            return answer.stdout.strip() == "yes"

        wait_until("the rights to take effect", lambda: may("watch", "nodes"))
        self.assertFalse(may("impersonate", "users"))
        self.assertFalse(may("get", "secrets", "--namespace=default"))

    def assert_works(self, server, node):
        self.assertIn("[+]rbac ok", self.readiness(server).text)
        options = ("--token-file", server.token_file, "--node-name", node)
        with Agent(lab.path("agent"), server.url, *options) as agent:
            agent.wait_until_connected()
            self.assertTrue(server.nodes()[node]["connected"])

            # This takes a review of the token, a review of its access, and a write of the record.
            token = lab.service_account_token("operator")
            answer = lab.https(server).request(
                "POST", f"/postern/v1/nodes/{node}/revoke", {"Authorization": f"Bearer {token}"}
            )
            self.assertEqual(answer.status, 200, answer)

        whoami = lab.kubectl(server, token).json("auth", "whoami")["status"]["userInfo"]
        self.assertEqual(whoami["username"], "system:serviceaccount:default:operator")
        self.assertNotRegex(server.log(), "(?i)forbidden")


class MissingRights(RbacTest):
    def test_a_missing_rule_is_named_and_granting_it_needs_no_restart(self):
        for resource, impersonating in ("tokenreviews", False), ("groups", True):
            with self.subTest(resource):
                user = f"without-{resource}"
                printed = lab.printed_rbac(user, *(lab.impersonation_options * impersonating))
                lab.create(*without(printed, resource))
                server = self.start(user=user, impersonating=impersonating, wait=False)

                server.wait_for_log(rf"lacks rights .*: \w+ {resource}\S*$")
                answer = self.readiness(server)
                self.assertEqual(answer.status, 503)
                self.assertIn("[-]rbac failed", answer.text)

                listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": printed})
                lab.kubectl().run("replace", "--validate=false", "-f", "-", stdin=listing)
                lab.wait_until_ready(server)

    def test_an_extra_is_refused_until_it_is_named(self):
        as_member = {"Impersonate-User": "bob", "Impersonate-Extra-example.com%2Fteam": "blue"}

        def whoami(server):
            reviews = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
            return lab.https(server, lab.admin).request("POST", reviews, as_member, {})

        refused = whoami(self.start(impersonating=True))
        self.assertEqual(refused.status, 403, refused)
        self.assertIn(TEAM, refused.json()["message"])

        allowed = whoami(self.start("--impersonate-extra", TEAM, impersonating=True))
        self.assertEqual(allowed.json()["status"]["userInfo"]["extra"], {TEAM: ["blue"]})
