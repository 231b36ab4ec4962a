"""Lists and watches through Postern's store, beside the same ones straight from the API server."""

import gzip
import json
import random
import unittest
from contextlib import ExitStack, closing
from urllib.parse import quote

from tests.cluster.gateway.watcher import JSON, PROTOBUF, Watcher, events_in, field
from tests.cluster.module_lab import api_lab_for_module
from tests.e2e.observe import Metrics, RequestLog
from tests.harness.session import Session
from tests.harness.wait import wait_until
from tests.lab.raw_etcd import RawEtcd
from tests.lab.rbac import RBAC_GROUP, binding, rule

SERVICES, SLICES = ("/api/v1", "services"), ("/apis/discovery.k8s.io/v1", "endpointslices")
NAMESPACES = "default", "kube-public"
LABELS = "", "tier=a", "tier in (a,b),!hidden"
FIELDS = {SERVICES: ("", "spec.clusterIP!=None"), SLICES: ("", "metadata.namespace!=kube-public")}
STREAMING = (
    "watch=1&sendInitialEvents=true&allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan"
)


def setUpModule():
    global lab, apiserver, server, metrics, audit
    lab = api_lab_for_module("SharedWatches")
    # With no cache of its own, a resource feels a compaction, and streams lists from any etcd.
    (apiserver,) = lab.start_apiservers(
        "--feature-gates=WatchList=true",
        "--watch-cache-sizes=endpointslices.discovery.k8s.io#0",
        "--service-cluster-ip-range=10.43.0.0/16",
    )
    lab.grant("readers", *reading(), kind="Group")
    audit = RequestLog(lab.path("audit"))
    server = lab.start_postern(
        *("--threads", 2, "--review-cache-ttl", "1s", "--audit-log-path", audit.path),
        impersonating=True,
    )
    metrics = Metrics(lab.https(server, lab.admin))


def reading():
    slices = rule("list watch", "endpointslices", group="discovery.k8s.io")
    return rule("list watch", "services"), slices


def path(kind, namespace=""):
    return f"{kind[0]}{f'/namespaces/{namespace}' if namespace else ''}/{kind[1]}"


def both(certificate):
    """The way to the API server, and then the way through Postern."""
    return lab.https(apiserver, certificate), lab.https(server, certificate)


def fetch(client, target, accept=JSON, **headers):
    with client.stream("GET", target, {"Accept": accept, **headers}) as response:
        return response.status, response.headers["Content-Type"], response.read()


def refusal_in(answer):
    return answer if answer[0] != 200 else None


def from_store():
    return metrics.total("postern_shareable_reads_total", source="store")


def manifest(kind, name, labels, is_headless=False, note=""):
    metadata = {"name": name, "labels": labels, "annotations": {"note": note}}
    if kind == SLICES:
        return {"metadata": metadata, "addressType": "IPv4"}
    spec = {"ports": [{"port": 80}], **({"clusterIP": "None"} if is_headless else {})}
    return {"metadata": metadata, "spec": spec}


def version_of(anything):
    return int(anything["metadata"]["resourceVersion"])


class Story(ExitStack):
    """Random changes, and pairs of watchers that ask the same of the API server and of Postern."""

    def __init__(self, case):
        super().__init__()
        self.case, self.random = case, random.Random(1)
        self.doors = both(lab.certificate("alice", "readers"))
        self.objects, self.pairs, self.compared, self.expired = set(), [], 0, 0
        self.fences = {
            kind: version_of(
                lab.api("POST", path(kind, "default"), manifest(kind, "fence", {"tier": "a"}))
            )
            for kind in FIELDS
        }
        # Where a new watcher may start: the API server has all that has happened since.
        self.versions = [max(self.fences.values())]

    def change(self, count):
        pick = self.random.choice
        with closing(Session(lab.https(apiserver, lab.admin))) as session:
            for _ in range(count):
                kind, namespace, name = one = pick(list(FIELDS)), pick(NAMESPACES), pick("abcdef")
                labels = {"tier": pick("abc"), "hidden": pick((None, None, "yes"))}
                if one not in self.objects:
                    made = manifest(kind, name, {"tier": pick("ab")}, pick((False, True)), '<&"é')
                    session.call("POST", path(kind, namespace), made)
                    self.objects.add(one)
                elif self.random.random() < 0.25:
                    session.call("DELETE", f"{path(kind, namespace)}/{name}", {})
                    self.objects.remove(one)
                else:
                    patch = {"metadata": {"labels": labels}}
                    session.call("PATCH", f"{path(kind, namespace)}/{name}", patch)
        self.versions.append(version_of(lab.api("GET", path(SLICES) + "?limit=1")))

    def question(self):
        pick = self.random.choice
        kind = pick(list(FIELDS))
        selectors = f"labelSelector={quote(pick(LABELS))}&fieldSelector={quote(pick(FIELDS[kind]))}"
        # Few enough for one user, and so for many to be asked twice.
        place, accept = ("default", JSON) if "%28" in selectors else ("", PROTOBUF)
        return kind, f"{path(kind, place)}?{selectors}", accept

    def watch(self, count, version=None):
        for _ in range(count):
            kind, target, accept = self.question()
            start = version or self.random.choice(self.versions)
            pair = [Watcher(door, target, accept, start) for door in self.doors]
            for one in pair:
                self.callback(one.stop)
            self.pairs.append((kind, target, pair))

    def compare(self):
        """After a change that every selector lets through."""
        for kind in FIELDS:
            fence = lab.api("GET", f"{path(kind, 'default')}/fence")
            fence["metadata"]["annotations"]["note"] += "x"
            self.fences[kind] = version_of(lab.api("PUT", f"{path(kind, 'default')}/fence", fence))
        for kind, target, pair in self.pairs:
            wait_until(
                f"both watchers of {target} to have seen the fence",
                lambda: all(one.has_failed or one.version >= self.fences[kind] for one in pair),
            )
            self.case.assertEqual(pair[1].events, pair[0].events, target)
            self.compared += len(pair[0].events)
            self.expired += pair[0].has_failed
        self.pairs = [one for one in self.pairs if not one[2][0].has_failed]
        for _ in range(6):
            self.compare_lists(*self.question())

    def compare_lists(self, kind, target, accept):
        target += f"&resourceVersion={self.fences[kind]}&resourceVersionMatch=NotOlderThan"
        direct, shared = (fetch(door, target, accept) for door in self.doors)
        self.case.assertEqual(shared[:2], direct[:2])
        self.case.assertEqual(items_in(shared[2]), items_in(direct[2]), target)


def items_in(body):
    """As they are written. The list's own version may be any from the one asked for."""
    if body.startswith(b"{"):
        return body.partition(b'"items":')[2].strip()
    whole = field(body, 2)
    return field(body, 1), whole[len(field(whole, 1)) + 2:]


class SharedWatchesTest(unittest.TestCase):
    def test_every_watcher_sees_the_same_through_restarts_and_compaction(self):
        def compact():
            RawEtcd(lab.etcd_url).compact(story.versions[-1])

        def restart_postern():
            server.kill()
            story.change(15)
            lab.wait_until_ready(server.start())

        def restart_apiserver():
            apiserver.kill()
            apiserver.start().wait_until_ready(lab.admin)
            lab.wait_until_ready(server)

        story = self.enterContext(Story(self))
        for fault in None, restart_postern, compact, restart_apiserver, restart_postern:
            if fault:
                fault()
                del story.versions[:]
                story.change(1)
            for _ in range(3):
                story.change(12)
                story.watch(4)
            story.compare()
        story.watch(4, version=2)
        story.compare()
        self.assertGreater(story.compared, 500)
        self.assertGreaterEqual(story.expired, 4)
        watchers = metrics.total("postern_shared_watchers")
        self.assertEqual(watchers, len(story.pairs))

    def test_many_callers_cost_the_api_server_one_list_and_one_watch(self):
        def asked_of_api_server():
            text = lab.https(apiserver, lab.admin).request("GET", "/metrics").text
            lines = [it for it in text.splitlines() if 'resource="services"' in it]
            lines = [it for it in lines if 'scope="namespace"' in it]
            return [
                sum(float(it.split()[-1]) for it in lines if it.startswith(name) and verb in it)
                for name, verb in (
                    ("apiserver_request_total", '"LIST"'),
                    ("apiserver_longrunning_requests", '"WATCH"'),
                )
            ]

        services = path(SERVICES, "kube-node-lease")
        client = lab.https(server, lab.certificate("many", "readers"))
        before = asked_of_api_server()
        watches = []
        for _ in range(20):
            version = version_of(client.request("GET", f"{services}?resourceVersion=0").json())
            target = f"{services}?watch=1&resourceVersion={version}"
            watches.append(self.enterContext(client.stream("GET", target)))
        made = lab.api("POST", services, manifest(SERVICES, "one", {}))
        for watch in watches:
            self.assertEqual(json.loads(watch.readline()), {"type": "ADDED", "object": made})
        self.assertEqual(asked_of_api_server()[0], before[0] + 1)
        self.assertLessEqual(asked_of_api_server()[1], before[1] + 1)
        shared = audit.wait_for(verb="watch", stage="ResponseStarted", requestURI=target)
        self.assertEqual(shared["user"]["username"], "many")
        self.assertEqual(shared["annotations"]["postern/shared"], "true")

    def test_states_streaming_lists_timeouts_and_gzip_are_the_api_servers(self):
        slices, doors = path(SLICES, "kube-system"), both(lab.certificate("forms", "readers"))
        for name in "b", "a-1", "a":
            lab.api("POST", slices, manifest(SLICES, name, {}, note="x" * 60_000))
        before = from_store()
        for accept in JSON, PROTOBUF:
            streaming = STREAMING, STREAMING, f"{STREAMING}&resourceVersion=0"
            for query, count in ("watch=1&resourceVersion=0", 3), *((it, 4) for it in streaming):
                answers = []
                for door in doors:
                    with door.stream("GET", f"{slices}?{query}", {"Accept": accept}) as watch:
                        events = [one for _, one in zip(range(count), events_in(watch))]
                        kinds = [one.verb for one in events]
                        answers.append((watch.headers["Content-Type"], events[:3], kinds))
                        self.assertEqual(b"initial-events-end" in events[-1].frame, count == 4)
                self.assertEqual(answers[1], answers[0])
            target, zipped = f"{slices}?resourceVersion=0", {"Accept-Encoding": "gzip"}
            direct, shared = (fetch(door, target, accept, **zipped)[2] for door in doors)
            self.assertEqual(items_in(gzip.decompress(shared)), items_in(gzip.decompress(direct)))
        timed = fetch(doors[1], f"{slices}?watch=1&resourceVersion=0&timeoutSeconds=1")
        self.assertEqual(len(timed[2].splitlines()), 3)
        self.assertEqual(from_store(), before + 11)

    def test_a_consistent_read_and_a_bad_one_go_to_the_api_server(self):
        doors, before = both(lab.certificate("exact", "readers")), from_store()
        for query in "limit=1", "resourceVersion=0&labelSelector=(", "resourceVersion=x":
            direct, shared = (fetch(door, f"{path(SERVICES)}?{query}") for door in doors)
            self.assertEqual(refusal_in(shared), refusal_in(direct))
        self.assertEqual(from_store(), before)

    def test_a_caller_gets_what_its_rights_give_and_loses_its_watch_with_them(self):
        doors, place = both(lab.certificate("bob")), "kube-system"
        targets = [
            f"{path(SERVICES, namespace)}?resourceVersion=0{more}"
            for namespace in ("", "default", place)
            for more in ("", "&watch=1&timeoutSeconds=1")
        ]

        def statuses():
            answers = [[fetch(door, target) for target in targets] for door in doors]
            refusals = [[refusal_in(it) for it in each] for each in answers]
            self.assertEqual(refusals[1], refusals[0])
            return [status for status, _, _ in answers[1]]

        self.assertEqual(statuses(), [403] * 6)
        role = lab.grant("nobody", *reading())
        bindings = f"/apis/{RBAC_GROUP}/v1/namespaces/{place}/rolebindings"
        lab.api("POST", bindings, binding(role, "User", "bob"))
        wait_until("the right", lambda: fetch(doors[0], targets[4])[0] == 200)
        self.assertEqual(statuses(), [403] * 4 + [200] * 2)

        def open_shared_watch():
            before = from_store()
            watch = self.enterContext(doors[1].stream("GET", f"{targets[4]}&watch=1"))
            return watch if from_store() > before else None

        watch = wait_until("a watch from the store", open_shared_watch)
        lab.api("DELETE", f"{bindings}/{role}")
        self.assertEqual(watch.read(), b"")
        wait_until("the cached reviews to end", lambda: statuses() == [403] * 6)
