"""Limits on the time, the size and the streams of requests, and on the nodes in quarantine."""

import json
import socket
import struct
import unittest
from contextlib import ExitStack, closing, suppress

from tests.cluster.gateway_support import (
    CONFIGMAPS,
    WHOAMI,
    GatewayTest,
    certificate,
    configmap,
    shared_lab,
    watch_of,
    whoami,
)
from tests.cluster.joining_support import SECRETS
from tests.e2e import http2
from tests.e2e.applicant import Applicant, ask_together, basic
from tests.e2e.calls import Call, completed, open_http2
from tests.e2e.joining import new_name
from tests.e2e.streams import End
from tests.harness.session import Session
from tests.harness.wait import wait_until

MAX_CONCURRENT_STREAMS = 3
REFUSED_STREAM = 7
RECORD = "postern/node-record"
JSON = {"Content-Type": "application/json"}


def setUpModule():
    """These limits are fixed at ten seconds, which pass while the other tests run."""
    global silent, half_head, half_join
    lab, cleanup = shared_lab(), unittest.enterModuleContext(ExitStack())
    server = lab.start_postern()
    cleanup.callback(server.stop)
    client = lab.https(server)
    silent = cleanup.enter_context(End(socket.create_connection(client.address)))
    half_head = cleanup.enter_context(End(client.connect("http/1.1")))
    half_head.send(b"GET /ping HTTP/1.1\r\nHost: ")
    node = {**basic(server.token), "k3s-Node-Name": "slow", "k3s-Node-Password": "0" * 32}
    half_join = cleanup.enter_context(
        Call(client, "POST", "/v1-k3s/client-kubelet.crt", node, b"request", unfinished=True)
    )


def stored_large_configmap():
    manifest = configmap("x" * 900_000)
    shared_lab().api("POST", CONFIGMAPS, manifest)
    return manifest


def last_frame_of_response(client, path):
    """The frame that ends a response of which the client takes no more than its first window."""
    with open_http2(client) as end:
        end.send(http2.get(1, path))
        while True:
            frame = http2.next_frame(end, http2.DATA, http2.RST_STREAM)
            if frame.kind == http2.RST_STREAM or frame.flags & http2.END_STREAM:
                return frame


class Deadline(GatewayTest):
    def test_request_timeout_ends_an_upload_that_asks_for_longer_but_not_a_watch(self):
        self.serve("--request-timeout", "1s")
        awaited = configmap()
        watch = self.watch(self.admin, awaited)
        queries = "", "?timeout=1h", "?timeout=0"
        uploads = [self.upload(self.admin, WHOAMI + query) for query in queries]
        self.assertEqual({upload.refusal() for upload in uploads}, {(504, "Timeout")})
        self.assert_delivers(watch, awaited)

    def test_timeout_parameter_shortens_the_deadline_and_frees_the_seat(self):
        self.serve("--request-timeout", "10m")
        # Paused, since the API server heeds the parameter too.
        with self.apiserver.paused():
            call = completed(self.alice, "GET", f"{CONFIGMAPS}?timeout=0m0.2s")
        self.assertEqual(call.refusal(), (504, "Timeout"))
        self.metrics.wait_for(0, "postern_seats_taken", level="users")

    def test_response_that_has_begun_is_aborted(self):
        self.serve()
        path = f"{CONFIGMAPS}/{stored_large_configmap()['metadata']['name']}?timeout=1s"
        # On a slow machine the deadline may come before the response.
        wait_until(
            "an abort", lambda: last_frame_of_response(self.alice, path).kind == http2.RST_STREAM
        )

    def test_kubectl_prints_the_timeout(self):
        kubectl = self.lab.kubectl(self.serve(), certificate("alice"))
        with self.apiserver.paused():
            result = kubectl.run("get", "--raw", f"{CONFIGMAPS}?timeout=200ms", check=False)
        self.assertRegex(result.stderr, r"\AError from server \(Timeout\): .+\n\Z")


class Body(GatewayTest):
    LIMIT = 2000

    def setUp(self):
        super().setUp()
        self.serve("--max-request-body-bytes", self.LIMIT)

    def create(self, size, *, chunked=False):
        body = json.dumps(configmap()).encode().ljust(size)
        return completed(self.alice, "POST", CONFIGMAPS, JSON, iter([body]) if chunked else body)

    def test_body_at_the_limit_is_taken(self):
        for chunked in False, True:
            self.assertEqual(self.create(self.LIMIT, chunked=chunked).status, 201)

    def test_declared_body_past_the_limit_never_reaches_the_api_server(self):
        call = self.create(self.LIMIT + 1)
        self.assertEqual(call.refusal(), (413, "RequestEntityTooLarge"))
        self.assertFalse(self.reached_apiserver(call))

    def test_chunked_body_past_the_limit_creates_nothing(self):
        before = self.lab.api("GET", CONFIGMAPS)["items"]
        call = self.create(self.LIMIT + 1, chunked=True)
        self.assertEqual(call.refusal(), (413, "RequestEntityTooLarge"))
        self.assertEqual(self.lab.api("GET", CONFIGMAPS)["items"], before)

    def test_long_running_request_has_no_limit(self):
        path = "/api/v1/namespaces/default/pods/absent/proxy/"
        call = completed(self.admin, "POST", path, body=bytes(self.LIMIT + 1))
        self.assertEqual(call.refusal(), (404, "NotFound"))

    def test_kubectl_prints_the_limit(self):
        kubectl = self.lab.kubectl(self.server, certificate("alice"))
        body = json.dumps(configmap("x" * self.LIMIT))
        result = kubectl.run("create", "--raw", CONFIGMAPS, "-f", "-", stdin=body, check=False)
        self.assertRegex(result.stderr, r"\AError from server \(RequestEntityTooLarge\): .*2000")


class NodeProxyBody(GatewayTest):
    def test_body_past_256_kib_is_not_sent_again_to_the_kubelet(self):
        # The API server will not proxy to a loopback address, which leaves that to Postern.
        name, address = new_name(), {"type": "InternalIP", "address": "127.0.0.1"}
        node = {"metadata": {"name": name}, "status": {"addresses": [address]}}
        self.lab.api("POST", "/api/v1/nodes", node)
        self.serve()

        def post(size):
            return completed(self.admin, "POST", f"/api/v1/nodes/{name}/proxy/", body=bytes(size))

        # If the API server answers before more than that has been read, all is still there.
        call = wait_until("a 413", lambda: (it := post(512 * 1024)).status == 413 and it)
        self.assertIn("limit of 262144 bytes", call.json()["message"])
        self.assertIn("--direct-cidr", post(256 * 1024).json()["message"])


class Quarantine(GatewayTest):
    def test_it_takes_1000_nodes_even_of_those_that_come_together(self):
        record = json.dumps({"format": 1, "state": "admitted", "quarantined": True})
        marks = {"labels": {RECORD: "true"}, "annotations": {RECORD: record}}
        with closing(Session(self.lab.https(self.apiserver, self.lab.admin))) as session:
            for number in range(999):
                # Under k8e's names, which the other tests' servers ignore.
                metadata = {"name": f"held-{number}.node-password.k8e", **marks}
                session.call("POST", SECRETS, {"metadata": metadata})
        server = self.serve("--admission", "checks", "--program", "k8e")
        rivals = [Applicant(server, self.directory, new_name(), program="k8e") for _ in range(8)]

        statuses = ask_together(rivals)
        self.assertEqual(sorted(statuses), [200] + [429] * 7)
        self.assertEqual(rivals[statuses.index(200)].ask().status, 200)
        late = rivals[statuses.index(429)]
        self.assertIn("1000 nodes are in quarantine already", late.ask().json()["message"])
        self.lab.api("DELETE", f"{SECRETS}/held-0.node-password.k8e")
        wait_until("a place", lambda: late.ask().status == 200)


class Head(GatewayTest):
    def test_impersonation_takes_256_values(self):
        self.serve()

        def impersonate(values):
            extras = {f"Impersonate-Extra-{number}": "x" for number in range(values - 1)}
            return whoami(self.admin, {"Impersonate-User": "bob", **extras})

        self.assertEqual(impersonate(256).status, 201)
        self.assertEqual(impersonate(257).refusal(), (400, "BadRequest"))

    def test_head_of_nearly_a_mebibyte_is_served_over_both_versions(self):
        server = self.serve()
        call = completed(self.alice, "GET", f"{CONFIGMAPS}?{'a' * 1_040_000}")
        self.assertEqual(call.status, 200)
        # kubectl speaks HTTP/2, and packs this into one value of 75 KiB.
        found = self.lab.kubectl(server, self.lab.admin).raw(f"{CONFIGMAPS}?{'a' * 120_000}")
        self.assertEqual(json.loads(found)["kind"], "ConfigMapList")


class Streams(GatewayTest):
    def test_stream_past_the_announced_limit_is_refused_alone(self):
        self.serve("--http2-max-streams-per-connection", 2)
        end, awaited = self.enterContext(open_http2(self.alice)), configmap()
        settings = dict(struct.iter_unpack("!HI", http2.next_frame(end, http2.SETTINGS).payload))
        self.assertEqual(settings[MAX_CONCURRENT_STREAMS], 2)

        end.send(b"".join(http2.get(stream, watch_of(awaited)) for stream in (1, 3, 5)))
        reset = http2.next_frame(end, http2.RST_STREAM)
        self.assertEqual((reset.stream, reset.error_code()), (5, REFUSED_STREAM))
        self.lab.api("POST", CONFIGMAPS, awaited)
        self.assertIn(b"ADDED", http2.next_frame(end, http2.DATA).payload)

    def test_stalled_watch_is_aborted_and_a_silent_one_is_neither_stalled_nor_idle(self):
        self.serve("--stall-timeout", "1s", "--idle-timeout", "1s")
        awaited = configmap()
        silent_watch = self.watch(self.alice, awaited)
        ending = last_frame_of_response(self.alice, watch_of(stored_large_configmap()))
        self.assertEqual(ending.kind, http2.RST_STREAM)
        self.assert_delivers(silent_watch, awaited)


class Unfinished(unittest.TestCase):
    def test_connection_with_no_handshake_is_closed(self):
        with suppress(ConnectionResetError):
            self.assertEqual(silent.read_to_end(), b"")

    def test_half_a_head_gets_408(self):
        self.assertRegex(half_head.read_head(), "^HTTP/1.1 408 ")

    def test_half_a_join_gets_504(self):
        self.assertEqual(half_join.refusal(), (504, "Timeout"))
