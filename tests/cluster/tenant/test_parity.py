"""A tenant beside the plain cluster that is its host, on a real node with real figures of usage."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from tests.cluster.support import ClusterTest, cluster_for_module
from tests.cluster.tenant import parity_cases
from tests.cluster.tenant.parity_cases import CASES, SERVING, fetch
from tests.cluster.tenant.parity_refusals import REFUSALS
from tests.cluster.tenant.parity_side import Refused, Side, running
from tests.harness.postern import REPOSITORY
from tests.harness.process import Daemon
from tests.harness.scenarios import long_scenario
from tests.harness.wait import wait_until
from tests.lab.image import IMAGE
from tests.lab.tenant_access import helm
from tests.lab.tenant_cluster import BLUE, NODE, POSTERN_IMAGE, TenantCluster
from tests.lab.tenant_lab import Api

PATIENCE = 180
NETWORKING = "/apis/networking.k8s.io/v1"


def setUpModule():
    global lab, plain, virtual
    lab = cluster_for_module(TenantCluster)
    lab.start_postern("--metrics-api")
    lab.start_control_plane()
    lab.join_node()
    plain = Side(Api(lab.api), lab.kubectl, "default")
    default = {"ingressclass.kubernetes.io/is-default-class": "true"}
    metadata = {"name": "edge", "annotations": default}
    edge = {"metadata": metadata, "spec": {"controller": "lab.test/edge"}}
    plain.api.create(f"{NETWORKING}/ingressclasses", edge)
    lab.add_tenants(
        "--quota=pods=60,requests.cpu=1,services.nodeports=4,services.loadbalancers=2",
        *("--max-priority=1000", "--ingress-host=*.blue.test", "--allow-ingress=edge"),
        with_green=False,
    )
    virtual = Side(Api(lab.tenants[BLUE].api), lab.tenants[BLUE].kubectl, "default")


def on_both(work, sides):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(work, sides))


class ParityTest(ClusterTest):
    def sides(self, namespace):
        sides = on_both(lambda side: side.within(namespace), (plain, virtual))
        for side in sides:
            self.addCleanup(side.api.delete, f"/api/v1/namespaces/{namespace}")
        return sides

    def assert_same(self, expected, outcome):
        wait_until("the same", lambda: self.assertEqual(outcome(), expected) or True, PATIENCE)


@long_scenario
class Differential(ParityTest):
    def test_what_a_tenant_takes_has_the_same_outcome(self):
        def compare(name):
            outcomes = [CASES[name](side, name) for side in sides]
            self.assert_same(wait_until("an outcome", outcomes[0], PATIENCE), outcomes[1])

        sides = self.sides("cases")
        on_both(parity_cases.prepare, sides)
        with ThreadPoolExecutor(8) as pool:
            for name, comparison in {it: pool.submit(compare, it) for it in CASES}.items():
                with self.subTest(name):
                    comparison.result()

    def test_the_rest_is_refused_at_once_as_the_manual_says(self):
        manual = (REPOSITORY / "docs/reference/tenants.md").read_text()
        table = manual.partition("## Refusals\n")[2].partition("\n#")[0]
        taking, refusing = self.sides("refusals")
        for name, (write, words) in REFUSALS.items():
            with self.subTest(name):
                write(replace(taking, dry_run=True))
                self.assertRaisesRegex(Refused, f"denied the request: .*{words}", write, refusing)
                self.assertIn(words, table)

    def test_policies_pass_the_same_traffic(self):
        def by(key, **labels):
            return {f"{key}Selector": {"matchLabels": labels}}

        def admitting(*peers, **rule):
            return {**by("pod", app="safe"), "ingress": [{"from": list(peers), **rule}]}

        def traffic(pair):
            pods = [(side, name) for side, names in zip(pair, homes) for name in names]
            addresses = {name: side.status("Pod", name)["podIP"] for side, name in pods}
            return {
                (source, target)
                for (side, source), target in itertools.product(pods, ("safe", "guest"))
                if source != target and fetch(side, f"{addresses[target]}:8080", source)
            }

        homes = ("safe", "teller"), ("guest",)
        pairs = list(zip(self.sides("vault"), self.sides("lobby")))
        for pair in pairs:
            for side, names in zip(pair, homes):
                on_both(lambda name: side.start(name, SERVING), names)
        lobby = by("namespace", **{"kubernetes.io/metadata.name": "lobby"})
        seen = []
        for spec in (
            {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]},
            admitting(by("pod", app="teller")),
            admitting(lobby) | {"policyTypes": ["Ingress", "Egress"]},
            admitting({"namespaceSelector": {}}, ports=[{"port": 8000, "endPort": 8100}]),
            admitting(lobby | by("pod", app="teller")),
            {**by("pod", app="teller"), "policyTypes": ["Egress"], "egress": [{"to": [lobby]}]},
            {"podSelector": {}, "policyTypes": ["Egress"], "egress": [{"to": [by("pod")]}]},
        ):
            with self.subTest(spec=spec):
                for vault, _ in pairs:
                    vault.apply("NetworkPolicy", "it", spec=spec)
                lab.enforcer.catch_up()
                seen.append(traffic(pairs[0]))
                self.assert_same(seen[-1], lambda: traffic(pairs[1]))
        self.assertEqual(len(set(map(frozenset, seen))), len(seen))


@long_scenario
class Store(ParityTest):
    """It comes after the others, since it drains the node."""

    def test_a_chart_is_guarded_scaled_and_spared_by_a_drain(self):
        store, edge = virtual.within("store"), plain.within("edge")
        values = f"--set=image={IMAGE},host=store.blue.test"
        chart = Path(__file__).with_name("store_chart")
        helm(store.kubectl, "install", "store", chart, "-n", "store", values, "--wait")
        store.run("exec", "store-0", "--", "sh", "-c", "(while :; do :; done) >/dev/null 2>&1 &")
        self.check_traffic(store, edge)
        self.check_ingress(store)
        wait_until("2 replicas", lambda: store.status("StatefulSet", "store")["readyReplicas"] == 2,
                   PATIENCE)
        self.check_drain(store)

    def check_traffic(self, store, edge):
        name = "store-0.store.store.svc.cluster.local"
        address = f"{store.status('Pod', 'store-0')['podIP']}:8080"
        clients = (store, "clerk"), (store, "stranger"), (virtual, "clerk"), (edge, "proxy")
        on_both(lambda it: it[0].start(it[1], running()), (*clients, (plain, "landlord")))
        self.assert_same(f"{name}\n", lambda: fetch(store, f"{name}:8080", "clerk"))
        self.assert_same(f"{name}\n", lambda: fetch(edge, address, "proxy"))
        for side, source in (store, "stranger"), (virtual, "clerk"), (plain, "landlord"):
            self.assertEqual(fetch(side, address, source), "", source)

    def check_ingress(self, store):
        """It plays the host's ingress controller."""
        path = f"{NETWORKING}/namespaces/tenant-blue/ingresses"
        (copy,) = (it for it in plain.api.items(path) if "tls" in it["spec"])
        on_host = replace(plain, namespace="tenant-blue")
        backend = copy["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["name"]
        self.assertTrue(on_host.get("Endpoints", backend)["subsets"])
        secret = on_host.get("Secret", copy["spec"]["tls"][0]["secretName"])
        self.assertEqual(secret["data"], store.get("Secret", "store-tls")["data"])
        status = {"loadBalancer": {"ingress": [{"ip": "192.0.2.80"}]}}
        plain.api.patch(f"{path}/{copy['metadata']['name']}/status", {"status": status})
        self.assert_same(status, lambda: store.status("Ingress", "store"))

    def check_drain(self, store):
        def uids():
            return {store.get("Pod", f"store-{it}")["metadata"]["uid"] for it in range(2)}

        before, copies = uids(), "--pod-selector=vcluster.loft.sh/namespace=store"
        self.addCleanup(self.kubectl.run, "uncordon", NODE)
        command = self.kubectl.command("drain", NODE, "--delete-emptydir-data", copies)
        drain = self.background(Daemon(command, self.log_path))
        drain.wait_for_log("store-1.*would violate the pod's disruption budget")
        self.assertEqual(uids(), before)
        store.patch("PodDisruptionBudget", "store", spec={"maxUnavailable": 2})
        drain.wait_for_log(f"node/{NODE} drained", timeout=PATIENCE)


@long_scenario
class Fence(ParityTest):
    def test_init_fails_on_a_host_that_enforces_no_policy(self):
        with lab.enforcer.switched_off():
            result = lab.tenant_command("init", "bare", "--probe-image", POSTERN_IMAGE, check=False)
        self.assert_refused(result, "no NetworkPolicy is enforced.*--allow-no-fence")
        wait_until("nothing to be left", lambda: not plain.api.items(
            "/api/v1/namespaces", "postern/tenant=bare"))
