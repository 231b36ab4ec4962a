"""What a tenant's own webhook forbids, what the host does, and how the tenant hears of each.

Import this module and not its classes, or unittest would run the classes themselves.
"""

import base64
from pathlib import Path

from tests.cluster.tenant.tenant_support import SHOP, SHOP_PODS, TenantTest, page
from tests.harness.certificates import Authority
from tests.harness.wait import wait_until
from tests.lab.kubectl import Manifest
from tests.lab.tenant_cluster import NODE
from tests.lab.workloads import greeting, pod, service

_PORT = 8443

# A tenant's pod can borrow no Python from its node, and busybox serves no TLS.
_HAPROXY = r"""
global
  maxconn 32
defaults
  mode http
  timeout client 30s
frontend guard
  bind :8443 ssl crt /guard/tls.pem
  option http-buffer-request
  http-request set-var(txn.uid) req.body,json_query('$.request.uid')
  http-request set-var(txn.namespace) req.body,json_query('$.request.namespace')
  http-request set-var(txn.name) req.body,json_query('$.request.name')
  http-request set-var(txn.command) req.body,json_query('$.request.object.command[0]')
  http-request return status 200 content-type application/json lf-file /guard/verdict
"""
_VERDICT = """{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {
"uid": "%[var(txn.uid)]", "allowed": false, "status": {"code": 403,
"message": "no %[var(txn.command)] in %[var(txn.namespace)]/%[var(txn.name)]"}}}"""


def webhook(name: str, client: Manifest, operation: str, resource: str) -> Manifest:
    """One that is asked about a core resource in the namespace `shop`."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation]}
    hook = {
        "name": f"{name}.lab.test",
        "clientConfig": client,
        "rules": [{**rule, "resources": [resource]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": SHOP}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": name},
        "webhooks": [hook],
    }


def _guard(image: str, certificate: Path) -> list[Manifest]:
    """A webhook that forbids all that it is asked about, as a pod behind a Service."""
    files = {"tls.pem": certificate.read_text(), "haproxy.cfg": _HAPROXY, "verdict": _VERDICT}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "guard"}}
    server = pod("guard", NODE, "haproxy", "-db", "-f", "/guard/haproxy.cfg")
    mounts = [{"name": "guard", "mountPath": "/guard"}]
    server["spec"]["containers"][0].update(image=image, volumeMounts=mounts)
    server["spec"]["volumes"] = [{"name": "guard", "secret": {"secretName": "guard"}}]
    return [{**secret, "stringData": files}, server, service("guard", _PORT)]


class Webhook(TenantTest):
    """For a tenant whose control plane can reach its Services."""

    def test_webhook_in_the_tenants_own_pod_forbids_exec(self) -> None:
        ca = Authority.create(self.own.directory, "guard-ca")
        name = f"guard.{SHOP}.svc"
        certificate = ca.issue(self.own.directory / "guard.pem", "/CN=guard", dns_name=name)
        self.create(*_guard(self.lab.images["haproxy"], certificate))
        client = {
            "service": {"namespace": SHOP, "name": "guard", "port": _PORT},
            "caBundle": base64.b64encode(ca.certificate.read_bytes()).decode(),
        }
        self.create(webhook("guard", client, "CONNECT", "pods/exec"))

        def forbidden(command: str, *arguments: str) -> bool:
            refusal = f'"guard.lab.test" denied the request: no {command} in {SHOP}/till'
            self.assert_refused(self.in_till(command, *arguments, check=False), refusal)
            return True

        wait_until("the webhook to forbid exec", lambda: forbidden("true"))
        forbidden("touch", "/tmp/trespass")
        self.assertIn(greeting(self.own.name), self.shop("logs", "till").stdout)
        self.assertEqual(self.forwarded_page("till"), greeting(self.own.name))
        self.other.kubectl.run("exec", "-n", SHOP, "till", "--", "true")

        self.shop("delete", "validatingwebhookconfiguration", "guard")
        files = wait_until("exec to be allowed", lambda: self.in_till("ls", "/tmp").stdout)
        self.assertNotIn("trespass", files)


class Refusals(TenantTest):
    def test_privileged_pod_is_refused_at_once(self) -> None:
        privileged = pod("privileged", NODE, "sleep", "inf")
        privileged["spec"]["containers"][0]["securityContext"] = {"privileged": True}
        answer = self.own.api.request("POST", SHOP_PODS, body=privileged)
        self.assertEqual(answer.status, 403, answer)
        self.assertRegex(answer.json()["message"], 'PodSecurity "baseline.*privileged')

    def test_an_ingress_needs_a_host_name_from_the_operator(self) -> None:
        created = self.shop("create", "ingress", "web", "--rule=shop.lab.test/=web:80", check=False)
        self.assert_refused(created, "--ingress-host")

    def test_a_policy_denies_what_the_fence_allows(self) -> None:
        self.assertEqual(self.fetch_in_till("web"), page(self.own))
        metadata, spec = {"name": "deny"}, {"podSelector": {"matchLabels": {"app": "web"}}}
        kind = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy"}
        self.addCleanup(self.fetch_in_till, "web")
        self.create({**kind, "metadata": metadata, "spec": spec})
        dial = ("nc", "-w", "3", "web", "80", "-e", "true")
        wait_until("the denial", lambda: self.in_till(*dial, check=False).returncode)
        self.other.kubectl.run("exec", "-n", SHOP, "till", "--", *dial)
