"""An ordinary cluster of two sites, at one private address, that reach only Postern's port."""

import re
from contextlib import closing

from tests.cluster.support import ClusterTest, cluster_for_module, run_web_pods, web
from tests.e2e.findings import Findings
from tests.harness.process import Daemon
from tests.harness.wait import wait_until
from tests.lab.joined_cluster import SHOPS
from tests.lab.pod_network_cluster import PodNetworkCluster
from tests.lab.policy_enforcer import PolicyEnforcer
from tests.lab.workloads import WEB_PORT, greeting, pod, service, web_pod

SHOP_A, SHOP_B = SHOPS
ECHO_PORT = 7000


def setUpModule():
    global cluster
    cluster = cluster_for_module(PodNetworkCluster)
    cluster.start_postern()
    cluster.start_control_plane()
    cluster.join_shops()
    cluster.kubectl.create(*autoscaled_web_server("till", SHOP_B))
    cluster.install_addons()
    run_web_pods(cluster, SHOPS)
    cluster.run_pods(pod("echo", SHOP_B, "nc", "-ll", "-p", ECHO_PORT, "-e", "cat"))


def autoscaled_web_server(name, node):
    template = {key: web_pod(name, node)[key] for key in ("metadata", "spec")}
    template["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "10m"}}
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment"}
    named = {"metadata": {"name": name}}
    pods = {"selector": {"matchLabels": {"app": name}}, "template": template}
    rule = {"scaleTargetRef": {**deployment, "name": name}, "maxReplicas": 2}
    autoscaler = {"apiVersion": "autoscaling/v1", "kind": "HorizontalPodAutoscaler"}
    return (
        {**deployment, **named, "spec": pods},
        {**autoscaler, **named, "spec": rule},
        service(name, WEB_PORT),
    )


def policy_that_admits(caller, called):
    ingress = [{"from": [{"podSelector": {"matchLabels": {"app": caller}}}]}]
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": caller},
        "spec": {"podSelector": {"matchLabels": {"app": called}}, "ingress": ingress},
    }


def address_of(name):
    return cluster.kubectl.json("get", "pod", name)["status"]["podIP"]


def inside(node, script, **options):
    """Runs it in the node's web pod."""
    return cluster.kubectl.run("exec", web(node), "--", "sh", "-ec", script, **options).stdout


def fetch(node, host):
    return inside(node, f"timeout 10 wget -qO- http://{host}:{WEB_PORT}")


def top(*what):
    return cluster.kubectl.output("top", *what, "--no-headers").split()


def wait_until_all_works():
    for here, there in SHOPS, reversed(SHOPS):
        page = wait_until(f"{here} to reach {there}", lambda: fetch(here, web(there)), 120)
        assert page == greeting(there), page
        for subject in ("node", here), ("pod", web(here)):
            wait_until(f"the figures of {subject}", lambda: top(*subject), timeout=120)


class Autoscaling(ClusterTest):
    def test_a_deployment_grows_under_load_from_the_other_site(self):
        def status():
            return self.kubectl.json("get", "hpa", "till")["status"]

        wait_until("a figure", lambda: status()["currentMetrics"][0]["resource"], timeout=180)
        self.assertEqual(status()["desiredReplicas"], 1)
        ask = f"wget -qO- http://till:{WEB_PORT}"
        load = f"while [ ! -e /tmp/enough ]; do {ask}; usleep 10000; done >/dev/null"
        self.addCleanup(inside, SHOP_A, "touch /tmp/enough")
        command = self.kubectl.command("exec", web(SHOP_A), "--", "sh", "-c", load)
        self.background(Daemon(command, self.log_path))
        wait_until("a second pod", lambda: status()["desiredReplicas"] == 2, timeout=180)


class Pods(ClusterTest):
    @classmethod
    def setUpClass(cls):
        wait_until_all_works()

    def test_kube_proxy_and_dns_follow_a_new_service_through_shared_watches(self):
        later = service("later", WEB_PORT)
        later["spec"]["selector"] = {"app": web(SHOP_B)}
        self.kubectl.create(later)
        page = wait_until("the new Service", lambda: fetch(SHOP_A, "later"))
        self.assertEqual(page, greeting(SHOP_B))
        text = self.kubectl.output("get", "--raw", "/postern/metrics")
        (watchers,) = re.findall(r"^postern_shared_watchers (\d+)", text, re.MULTILINE)
        # Each site's kubelet, kube-proxy and DNS watch Services, and kube-proxy the slices too.
        self.assertGreaterEqual(int(watchers), 8)

    def test_ping_and_tcp_cross_sites(self):
        there = address_of(web(SHOP_B))
        self.assertIn("1 packets received", inside(SHOP_A, f"ping -c1 -s1472 {there}"))
        self.assertEqual(fetch(SHOP_A, there), greeting(SHOP_B))

    def test_udp_reaches_the_dns_pod_of_the_other_site(self):
        (dns,) = self.kubectl.json(
            "get", "pods", "-n", "kube-system", f"--field-selector=spec.nodeName={SHOP_B}"
        )["items"]
        name = "kubernetes.default.svc.cluster.local"
        self.assertIn("10.43.0.1", inside(SHOP_A, f"nslookup {name} {dns['status']['podIP']}"))

    def test_a_service_sees_its_callers_own_address(self):
        script = 'printf "#!/bin/sh\\necho\\necho \\$REMOTE_ADDR\\n" >/tmp/cgi-bin/who'
        inside(SHOP_B, f"mkdir /tmp/cgi-bin; {script}; chmod +x /tmp/cgi-bin/who")
        seen = inside(SHOP_A, f"wget -qO- http://{web(SHOP_B)}:{WEB_PORT}/cgi-bin/who")
        self.assertRegex(seen, rf"\b{address_of(web(SHOP_A))}\b")

    def test_a_pod_reaches_itself_by_its_service(self):
        self.assertEqual(fetch(SHOP_A, web(SHOP_A)), greeting(SHOP_A))

    def test_a_policy_that_the_nodes_enforce_tells_the_other_sites_pods_apart(self):
        machines = {name: node.host.namespace for name, node in cluster.nodes.items()}
        admin = cluster.https(cluster.certificate_for("enforcer", "system:masters"))
        enforcer = self.enterContext(closing(PolicyEnforcer(admin, machines)))
        self.addCleanup(enforcer.catch_up)
        self.addCleanup(self.kubectl.run, "delete", "networkpolicies", "--all")
        for caller, is_let_in in ("nobody", False), (web(SHOP_A), True):
            self.kubectl.create(policy_that_admits(caller, web(SHOP_B)))
            enforcer.catch_up()
            ask = f"timeout 10 wget -qO- http://{web(SHOP_B)}:{WEB_PORT}"
            self.assertEqual(inside(SHOP_A, ask, check=False) == greeting(SHOP_B), is_let_in)

    def test_200_mb_arrive_with_the_same_checksum(self):
        self.addCleanup(inside, SHOP_B, "rm /tmp/big")
        sent = inside(SHOP_B, "head -c 200000000 /dev/urandom | tee /tmp/big | md5sum", timeout=180)
        url = f"http://{web(SHOP_B)}:{WEB_PORT}/big"
        self.assertEqual(inside(SHOP_A, f"wget -qO- {url} | md5sum", timeout=180), sent)

    def test_top_has_the_memory_of_nodes_and_pods(self):
        for subject, column in (("node", SHOP_B), 3), (("pod", "echo"), 2):
            shown = wait_until("its figures", lambda: top(*subject), timeout=120)
            self.assertEqual(shown[0], subject[1])
            self.assertRegex(f"{shown[1]} {shown[column]}", r"^\d+m \d+Mi$")

    def test_doctor_passes_every_step_from_the_server_and_on_the_node(self):
        found = Findings(self, cluster.server.admin("doctor", SHOP_A, "-o", "json", check=False))
        self.assertEqual(found.having("ok"), list(found.steps), found.steps)
        found.assert_step("pod-network", "ok", f"packets go to node {SHOP_B} and back")
        brief = cluster.server.admin("doctor", "--all").stdout
        self.assertEqual(brief, "2 nodes: 2 ok\n")
        check = [*cluster.agents[SHOP_A].command, "--check"]
        said = cluster.nodes[SHOP_A].host.namespace.run(*check).stdout
        self.assertRegex(said, r"ok +cluster-dns .*10\.43\.0\.10 knows kubernetes")

    def test_doctor_names_a_firewall_that_drops_pod_traffic(self):
        machine = cluster.nodes[SHOP_B].host.namespace
        chain = "chain c { type filter hook forward priority 0; iifname postern0 drop; }"
        machine.run("nft", "-f", "-", stdin=f"table inet strict {{\n{chain}\n}}")
        self.addCleanup(machine.run, "nft", "delete table inet strict")
        found = Findings(self, cluster.server.admin("doctor", SHOP_A, "-o", "json", check=False))
        found.assert_broken("pod-network", f"no packet came back from node {SHOP_B}", "firewall")


class Recovery(ClusterTest):
    def test_a_connection_between_pods_outlasts_a_killed_server_and_a_killed_agent(self):
        # It runs on by itself, since a killed server ends an exec.
        caller = f"tail -f /tmp/said | nc {address_of('echo')} {ECHO_PORT} >/tmp/heard"
        inside(SHOP_A, f"touch /tmp/said; setsid sh -c '{caller}' </dev/null >/dev/null 2>&1 &")
        said = ""
        for victim in None, cluster.server, cluster.agents[SHOP_B]:
            if victim:
                victim.kill()
                victim.start()
                cluster.wait_for_tunnels()
                wait_until_all_works()
            inside(SHOP_A, "echo hello >>/tmp/said")
            said += "hello\n"
            wait_until("its echo", lambda: inside(SHOP_A, "cat /tmp/heard") == said)
