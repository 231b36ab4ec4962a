"""The same requests, sent straight to a real API server and through Postern in each mode."""

import itertools
import re
import struct
import unittest
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from tests.cluster.gateway.differential import corpus
from tests.cluster.gateway.differential.comparison import disagreements, essence, request_info
from tests.cluster.gateway.differential.differences import DIFFERENCES, summary
from tests.cluster.gateway.differential.echo_pod import echo_pod
from tests.cluster.gateway.differential.fixtures import (
    EXTRA_KEYS, FRONT_PROXY_NAME, STATIC_TOKENS, Fixtures, subprotocol,
)
from tests.cluster.gateway.differential.request import get, whoami
from tests.cluster.gateway.differential.route import Route
from tests.cluster.module_lab import api_lab_for_module
from tests.harness.json_lines import read_json_lines
from tests.harness.postern import REPOSITORY
from tests.harness.wait import wait_until
from tests.lab import tools

DIRECT = "direct"
MODES = ("front-proxy", "impersonation", "preauthorize")
VERSIONS = ("1.1", "2")


def setUpModule():
    global lab, fixtures, doors, routes
    lab = api_lab_for_module("Differential")
    (apiserver,) = lab.start_apiservers(lab.static_tokens(*STATIC_TOKENS), audit=True)
    unittest.enterModuleContext(echo_pod(lab.egress_socket))
    fixtures = Fixtures(lab)

    def start(mode, *options, **how):
        return lab.start_postern(
            *("--threads", 2),
            *("--audit-log-path", audit_log(mode)),
            *("--requestheader-client-ca-file", lab.front_proxy_ca.certificate),
            *("--requestheader-allowed-names", FRONT_PROXY_NAME),
            *options,
            **how,
        )

    extras = ("--impersonate-extra", ",".join(EXTRA_KEYS))
    doors = {
        DIRECT: apiserver,
        "front-proxy": start("front-proxy"),
        "impersonation": start("impersonation", *extras, impersonating=True),
        "preauthorize": start("preauthorize", "--preauthorize"),
    }
    # Over HTTP/2 the API server answers a 401 with GOAWAY, which curl 7.88 may take for a failure.
    ways = [(DIRECT, "1.1"), *itertools.product(MODES, VERSIONS)]
    routes = {
        (name, http): Route(name, doors[name].port, lab.ca_of(doors[name]), http, fixtures)
        for name, http in ways
    }


def audit_log(name):
    return doors[DIRECT].audit_log if name == DIRECT else lab.directory / f"{name}.audit"


def audit_events(name, replies):
    """Waits until a server has logged the end of each request, and returns events by Audit-ID."""

    def has_ended(event):
        # A request that authentication refuses has one event, at ResponseStarted.
        return event["stage"] == "ResponseComplete" or not event["user"].get("username")

    def events():
        by_id = defaultdict(list)
        for event in read_json_lines(audit_log(name)):
            by_id[event["auditID"]].append(event)
        for reply in replies:
            assert any(map(has_ended, by_id[reply.audit_id])), str(reply)[:500]
        return by_id

    return wait_until(f"the audit log of {name}", events)


def send_every_way(requests, send=Route.send, versions=VERSIONS):
    """Returns each route's replies."""
    chosen = [route for route in routes.values() if route.http in versions]
    with ThreadPoolExecutor(len(chosen)) as pool:
        return dict(zip(chosen, pool.map(lambda route: send(route, requests), chosen)))


def user_at(door, credential, *options):
    review = lab.kubectl(doors[door], credential).json("auth", "whoami", *options)
    return review["status"]["userInfo"]


class Agreement(unittest.TestCase):
    def assert_same(self, expected, got):
        if found := disagreements(expected, got):
            self.fail("; ".join(found))

    def assert_agree(self, requests, statuses, **how):
        """`statuses` are those that the API server gives, so that no topic fails all alike."""
        replies = send_every_way(requests, **how)
        logs = {}
        for name in doors:
            own = [each for route in replies if route.name == name for each in replies[route]]
            logs[name] = audit_events(name, own)

        direct = routes[DIRECT, "1.1"]
        self.assertEqual({reply.status for reply in replies[direct]}, statuses)
        for route in (route for route in replies if route is not direct):
            for request, expected, got in zip(requests, replies[direct], replies[route]):
                with self.subTest(f"{request}, {route}"):
                    self.assert_same(essence(request, expected), essence(request, got))
                    self.assertEqual(got.headers["audit-id"], [got.audit_id])
                    reference = request_info(logs[DIRECT][expected.audit_id], direct)
                    self.assert_read_alike(reference, got, route, logs)
        return replies

    def assert_read_alike(self, expected, reply, route, logs):
        self.assert_same(expected, request_info(logs[route.name][reply.audit_id], route))
        if forwarded := logs[DIRECT][reply.audit_id]:
            arrived = request_info(forwarded, route)
            for key in "verb", "requestURI", "objectRef":
                self.assertEqual(arrived[key], expected[key])

    def test_the_corpus_is_large(self):
        self.assertGreaterEqual(len(set(corpus.ALL)), 300)

    def test_discovery_and_other_non_resource_urls(self):
        self.assert_agree(corpus.DISCOVERY, {200, 302, 403, 404})

    def test_odd_paths(self):
        self.assert_agree(corpus.PATHS, {200, 204, 400, 403, 404, 405})

    def test_a_proxy_tail_reaches_the_pod_as_it_does_directly(self):
        replies = self.assert_agree(corpus.PROXIED, {200, 301, 403, 404})
        first = replies[routes["front-proxy", "2"]][0]
        self.assertEqual(first.body, b"GET /a/b?c=d&e=%2F HTTP/1.1")

    def test_selectors_and_other_queries(self):
        # An older API server takes a resourceVersion that is no number for a fault of its own.
        fault = set() if tools.kubernetes_since(33) else {500}
        self.assert_agree(corpus.QUERIES, {200, 400, 403, 422} | fault)

    def test_watches(self):
        replies = self.assert_agree(corpus.WATCHES, {200, 403, 500}, send=Route.send_at_once)
        self.assertEqual(replies[routes["front-proxy", "2"]][0].body.count(b'"ADDED"'), 3)

    def test_encodings(self):
        replies = self.assert_agree(corpus.ENCODINGS, {200, 201, 206, 304, 404, 406})
        codings = [each.headers.get("content-encoding") for each in replies[routes[DIRECT, "1.1"]]]
        self.assertIn(["gzip"], codings)

    def test_writes(self):
        self.assert_agree(corpus.WRITES, {200, 201, 400, 404, 409, 413, 415, 422})

    def test_every_method(self):
        self.assert_agree(corpus.METHODS, {200, 400, 401, 403, 404, 405, 422})

    def test_good_bad_and_mixed_credentials(self):
        self.assert_agree(corpus.CREDENTIALS, {200, 201, 401, 403})

    def test_a_front_proxy_before_postern(self):
        self.assert_agree(corpus.FRONT_PROXY, {200, 201, 403})

    def test_subprotocol_tokens_and_connection_headers(self):
        self.assert_agree(corpus.HTTP1_ONLY, {201, 400, 401, 403}, versions=["1.1"])

    def test_a_websocket_watch_with_a_subprotocol_token(self):
        headers = {
            **dict(header.split(": ") for header in corpus.WEBSOCKET),
            "Origin": "https://127.0.0.1",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
            "Sec-WebSocket-Protocol": f"{subprotocol(fixtures.tokens['service account'])}, events",
        }
        path = f"{corpus.MAPS}?watch=1&fieldSelector=metadata.name%3Dapple"

        def opening(door):
            with lab.https(door).stream("GET", path, headers) as response:
                self.assertEqual(response.status, 101)
                _kind, _has_long_length, length = struct.unpack("!BBH", response.fp.read(4))
                return response.getheader("Sec-WebSocket-Protocol"), response.fp.read(length)

        openings = {name: opening(door) for name, door in doors.items()}
        self.assertEqual(openings, dict.fromkeys(doors, openings[DIRECT]))
        self.assertIn(b'"ADDED"', openings[DIRECT][1])

    def test_impersonation(self):
        self.assert_agree(corpus.IMPERSONATION, {200, 201, 401, 403})

    def test_kubectl_auth_whoami(self):
        alice = fixtures.certificates["alice"]
        as_bob = ("--as=bob", "--as-group=auditors", "--as-uid=uid-of-bob")
        is_new = tools.kubernetes_since(33)
        pod = fixtures.tokens["pod"]
        cases = [(alice, as_bob, "uid-of-bob", 0, doors)]
        # An older API server takes a UID by impersonation alone.
        cases += [(pod, (), "[0-9a-f-]{36}", 5, doors if is_new else (DIRECT, "impersonation"))]
        if is_new:
            cases += [(fixtures.certificates["with uid"], (), "uid-of-ursula", 1, doors)]
        for credential, options, uid, extras, names in cases:
            users = {name: user_at(name, credential, *options) for name in names}
            self.assertEqual(users, dict.fromkeys(names, users[DIRECT]))
            self.assertRegex(users[DIRECT]["uid"], uid)
            self.assertEqual(len(users[DIRECT].get("extra", ())), extras)
        self.assertEqual("uid" in user_at("front-proxy", pod), is_new)


class WhatTheApiServerSees(unittest.TestCase):
    def seen(self, mode, request):
        (reply,) = routes[mode, "2"].send([request])
        event = audit_events(DIRECT, [reply])[reply.audit_id][-1]
        return event["user"]["username"], event.get("impersonatedUser", {}).get("username")

    def test_from_a_front_proxy_the_caller_and_whom_it_impersonates(self):
        self.assertEqual(self.seen("front-proxy", whoami()), ("alice", None))
        as_bob = whoami("Impersonate-User: bob")
        self.assertEqual(self.seen("front-proxy", as_bob), ("alice", "bob"))

    def test_by_impersonation_posterns_own_user(self):
        own = doors["impersonation"].data_dir.name
        self.assertEqual(self.seen("impersonation", whoami()), (own, "alice"))
        self.assertEqual(self.seen("impersonation", whoami("Impersonate-User: bob")), (own, "bob"))

    def test_nothing_of_a_request_that_preauthorization_refuses(self):
        for mode, arrives in ("front-proxy", True), ("preauthorize", False):
            (reply,) = routes[mode, "2"].send([get(corpus.APPLE).by("stranger")])
            self.assertEqual(reply.status, 403)
            self.assertEqual(doors[DIRECT].has_received(reply.audit_id), arrives)


class DeliberateDifferences(unittest.TestCase):
    def test_they_are_the_rows_of_the_manual(self):
        manual = (REPOSITORY / "docs/reference/gateway.md").read_text()
        section = manual.partition("## Differences from the API server")[2].partition("\n## ")[0]
        _heading, *rows = re.findall(r"^\| (.+?) \|", section, re.MULTILINE)
        self.assertCountEqual(rows, {difference.row for difference in DIFFERENCES})

    def test_each_is_as_the_manual_says(self):
        for difference in DIFFERENCES:
            sent = send_every_way(difference.requests, versions=difference.versions)
            for route, replies in sent.items():
                expected = difference.direct if route.name == DIRECT else difference.postern
                for request, reply in zip(difference.requests, replies):
                    with self.subTest(f"{difference.row}: {request}, {route}"):
                        self.assertRegex(summary(reply), f"(?s)^(?:{expected})")
