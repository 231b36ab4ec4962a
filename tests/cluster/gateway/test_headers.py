"""The headers that Postern adds, keeps and drops, as the API server's far side sees them."""

import socket
from email.parser import HeaderParser

from tests.cluster.gateway_support import CONFIGMAPS, GatewayTest, configmap, shared_lab
from tests.e2e.calls import Call, completed
from tests.e2e.observe import RequestLog
from tests.e2e.streams import End
from tests.harness.wait import DEFAULT_TIMEOUT

PODS = "/api/v1/namespaces/default/pods"
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
TRACEPARENT = f"00-{TRACE}-00f067aa0ba902b7-01"


def setUpModule():
    """A pod with an address and no node. The tests answer for it on the egress socket."""
    lab = shared_lab()
    lab.service_account_token("default")
    spec = {"containers": [{"name": "main", "image": "none"}]}
    pod = lab.api("POST", PODS, {"metadata": {"name": "mirror"}, "spec": spec})
    lab.api("PUT", f"{PODS}/mirror/status", {**pod, "status": {"podIP": "192.0.2.7"}})


class PodProxy(GatewayTest):
    def setUp(self):
        super().setUp()
        self.audit = RequestLog(self.directory / "audit")
        self.serve("--audit-log-path", self.audit.path)
        self.egress = self.enterContext(socket.socket(socket.AF_UNIX))
        self.egress.settimeout(DEFAULT_TIMEOUT)
        self.egress.bind(str(self.lab.egress_socket))
        self.addCleanup(self.lab.egress_socket.unlink)
        self.egress.listen()

    def exchange(self, request_headers, *response_headers):
        """Returns the headers that the pod got, and the client's call."""
        call = self.enterContext(Call(self.admin, "GET", f"{PODS}/mirror/proxy/", request_headers))
        with End(self.egress.accept()[0]) as pod:
            self.assertRegex(pod.read_head(), "^CONNECT ")
            pod.send(b"HTTP/1.1 200 OK\r\n\r\n")
            received = HeaderParser().parsestr(pod.read_head().partition("\r\n")[2])
            head = ["HTTP/1.1 200 OK", "Connection: close", "Content-Length: 0", *response_headers]
            pod.send("\r\n".join([*head, "", ""]).encode())
        self.assertEqual(call.status, 200)
        return received, call

    def test_valid_traceparent_is_passed_on_and_audited(self):
        received, call = self.exchange({"traceparent": TRACEPARENT, "tracestate": "shop=1"})
        self.assertEqual((received["traceparent"], received["tracestate"]), (TRACEPARENT, "shop=1"))
        event = self.audit.outcome(auditID=call.audit_id)
        self.assertEqual(event["annotations"]["postern/trace-id"], TRACE)

    def test_malformed_traceparent_is_dropped_with_its_tracestate(self):
        for malformed in (
            "nonsense",
            TRACEPARENT.upper(),
            TRACEPARENT.replace(TRACE, "0" * 32),
            TRACEPARENT.replace("00-", "ff-"),
            f"{TRACEPARENT}-more",
        ):
            with self.subTest(malformed):
                received, _ = self.exchange({"traceparent": malformed, "tracestate": "shop=1"})
                self.assertEqual((received["traceparent"], received["tracestate"]), (None, None))

    def test_callers_address_is_appended_to_forwarded_for(self):
        received, _ = self.exchange({"X-Forwarded-For": "192.0.2.9"})
        # The last is the API server's own addition.
        self.assertEqual(received["X-Forwarded-For"], "192.0.2.9, 127.0.0.1, 127.0.0.1")

    def test_audit_id_goes_upstream_and_comes_back_once(self):
        received, call = self.exchange({})
        self.assertEqual(call.headers.get_all("Audit-ID"), [received["Audit-ID"]])


class ApiResponses(GatewayTest):
    def test_api_servers_headers_arrive_once_and_unchanged(self):
        self.serve()
        misspelt = {**configmap(), "colour": "red", "flavour": "mint"}
        direct, through = (
            completed(client, "POST", f"{CONFIGMAPS}?dryRun=All", {"Audit-ID": "mine"}, misspelt)
            for client in (self.lab.https(self.apiserver, self.lab.admin), self.admin)
        )
        self.assertEqual(len(direct.headers.get_all("Warning")), 2)
        for name in "Warning", "Cache-Control", "Audit-ID":
            self.assertEqual(through.headers.get_all(name), direct.headers.get_all(name))

    def test_posterns_own_warning_is_added(self):
        self.serve()
        call = completed(self.anonymous, "GET", "/version", {"Authorization": "Bearer  spaced"})
        (warning,) = call.headers.get_all("Warning")
        self.assertRegex(warning, '^299 - ".*more than one space.*"$')
