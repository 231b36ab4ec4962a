"""`postern doctor` before real API servers. The kubelet is a stand-in, so that it can be broken.

The lab has a network namespace of its own, since one API server dials past Postern.
"""

import unittest
from datetime import datetime, timedelta, timezone

from tests.cluster.module_lab import api_lab_for_module
from tests.cluster.support import PODS, require_lab
from tests.e2e.findings import Findings, Site
from tests.e2e.support import client_of
from tests.harness.certificates import Authority
from tests.harness.netns import Namespace
from tests.harness.ports import free_port
from tests.harness.postern import Agent
from tests.harness.wait import wait_until

NODE = "shop"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
LOGS = "/containerLogs/default/web/web"
ORDER = "--kubelet-preferred-address-types"


def setUpModule():
    global lab, server, stock, kubelet, serving
    require_lab()
    network = unittest.enterModuleContext(Namespace())
    unittest.enterModuleContext(network.entered())
    lab = api_lab_for_module("Doctor")
    verifying = f"--kubelet-certificate-authority={lab.server_ca.certificate}"
    (wired,) = lab.start_apiservers(verifying, f"{ORDER}=InternalIP,Hostname", without=ORDER)
    (stock,) = lab.start_apiservers("--egress-selector-config-file=")
    server = lab.start_postern(
        *("--egress-socket", lab.egress_socket, "--apiserver-url", wired.url),
        *(verifying, "--direct-cidr", "127.0.0.1/32"),
    )
    agent = join(NODE)
    serving = [agent.credentials_dir / f"serving-kubelet.{kind}" for kind in ("crt", "key")]
    kubelet = unittest.enterModuleContext(Site(serving[0], {LOGS: ""}, serving[1]))
    create_node(NODE, kubelet.port)
    lab.api("POST", "/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "default"}})
    spec = {"nodeName": NODE, "containers": [{"name": "web", "image": "web"}]}
    pod = lab.api("POST", PODS, {"metadata": {"name": "web"}, "spec": spec})
    status = {"phase": "Running", "podIP": "10.42.0.5"}
    lab.api("PUT", f"{PODS}/web/status", {**pod, "status": status})
    wait_until_sound()


def join(name, *options):
    options += ("--token-file", server.token_file, "--node-name", name)
    agent = Agent(lab.path(name), server.url, *options)
    lab.callback(agent.stop)
    return agent.start().wait_until_connected()


def create_node(name, port, *addresses):
    status = {
        "addresses": [
            {"type": kind, "address": text} for kind, text in addresses or [("Hostname", name)]
        ],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
    }
    lab.api("POST", "/api/v1/nodes", {"metadata": {"name": name}, "status": status})
    wait_until("the Node to be seen", lambda: server.nodes()[name]["hasNode"])


def wait_until_sound():
    wait_until("a sound path", lambda: server.admin("doctor", NODE))


class Doctor(unittest.TestCase):
    def doctor(self, node=NODE):
        return Findings(self, server.admin("doctor", node, "-o", "json", check=False))

    def restart_with(self, flag, value):
        def restart(text):
            server.command[at] = text
            lab.wait_until_ready(server.restart())
            wait_until("the tunnel", lambda: server.nodes()[NODE]["connected"])

        at = server.command.index(flag) + 1
        self.addCleanup(wait_until_sound)
        self.addCleanup(restart, server.command[at])
        restart(str(value))
        wait_until("the agent's rules", lambda: self.doctor().steps["dial"]["status"] == "ok")

    def test_a_sound_path_is_proved_by_the_api_servers_own_dial(self):
        found = self.doctor().assert_sound()
        not_offered = ["pod-network", "cluster-dns", "metrics"]
        self.assertEqual(found.having("ok") + not_offered, list(found.steps))
        found.assert_step("egress", "ok", "pods/web:0/proxy/ came to Postern")

    def test_an_api_server_with_no_egress_selector(self):
        self.restart_with("--apiserver-url", stock.url)
        self.doctor().assert_broken("egress", "did not come to Postern", "apiserver-flags")

    def test_an_egress_socket_that_is_not_the_api_servers(self):
        self.restart_with("--egress-socket", lab.directory / "elsewhere.sock")
        self.doctor().assert_broken("egress", "cannot open its egress socket", "--egress-socket")

    def test_a_kubelet_whose_certificate_the_api_server_does_not_trust(self):
        self.addCleanup(kubelet.serve_as, *serving)
        own = Authority.create(lab.directory, "kubelets")
        kubelet.serve_as(own.issue(lab.path("kubelet"), "/CN=shop", dns_name=NODE))
        self.doctor().assert_broken("request", "x509: .*unknown authority", "serving-kubelet.crt")

    def test_a_host_name_that_the_kubelets_certificate_lacks(self):
        def report(host):
            node = lab.api("GET", f"/api/v1/nodes/{NODE}")
            node["status"]["addresses"] = [{"type": "Hostname", "address": host}]
            lab.api("PUT", f"/api/v1/nodes/{NODE}/status", node)

        self.addCleanup(wait_until_sound)
        self.addCleanup(report, NODE)
        report("vm-7.cloud.test")
        cause = "certificate is valid for shop, not vm-7.cloud.test"
        wait_until("the new name", lambda: self.doctor().having("failed") == ["request"])
        self.doctor().assert_broken("request", cause, "under that name")
        for command in ("logs", "web"), ("exec", "web", "--", "true"):
            result = lab.kubectl(server).run(*command, check=False)
            self.assertNotEqual(result.returncode, 0)
            self.assertIn(cause, result.stderr)

    def test_a_kubelet_that_refuses_the_api_server(self):
        self.addCleanup(setattr, kubelet, "pages", kubelet.pages)
        kubelet.pages, kubelet.status = {}, 401
        self.doctor().assert_broken("request", "provide credentials", "clientCAFile")
        kubelet.status = 403
        self.doctor().assert_broken("request", "", "system:kubelet-api-admin")

    def test_a_kubelet_that_is_not_running(self):
        join("idle")
        create_node("idle", free_port())
        wait_until("the agent's rules", lambda: self.doctor("idle").having("failed") == ["dial"])
        self.doctor("idle").assert_broken("dial", "connection refused", "the kubelet is running")

    def test_the_first_of_two_sites_at_one_address_keeps_it_over_a_restart(self):
        def report(name):
            node = lab.api("GET", f"/api/v1/nodes/{name}")
            node["status"]["addresses"] = [{"type": "InternalIP", "address": "192.168.1.5"}]
            lab.api("PUT", f"/api/v1/nodes/{name}/status", node)

        # By age and by name, north would come first.
        for name in "north", "south":
            join(name, "--node-ip", "192.168.1.5")
            create_node(name, kubelet.port)
        for name in "south", "north":
            report(name)
        cause = "its address 192.168.1.5 is node south's"
        server.wait_for_log(f"node north: {cause}")
        stored = "/api/v1/namespaces/kube-system/secrets?labelSelector=postern/claim-order"
        wait_until("the order to be stored", lambda: "192.168.1.5" in str(lab.api("GET", stored)))

        self.restart_with("--egress-socket", lab.egress_socket)
        self.assertEqual(server.admin_json("route", f"192.168.1.5:{kubelet.port}")["node"], "south")
        wait_until("its tunnel", lambda: server.nodes()["north"]["connected"])
        self.doctor("north").assert_step("route", "warning", cause, "a host name")

    def test_a_request_that_would_reach_another_nodes_kubelet_is_refused(self):
        for name, hostname, address in (
            ("east", "east", "192.168.1.6"),
            ("west", "west", "192.168.1.6"),
            ("twin", "east", "192.168.1.7"),
        ):
            join(name, "--node-ip", address)
            create_node(name, kubelet.port, ("InternalIP", address), ("Hostname", hostname))
        spec = {"nodeName": "west", "containers": [{"name": "job", "image": "job"}]}
        lab.api("POST", PODS, {"metadata": {"name": "job"}, "spec": spec})
        admin, cause = lab.https(server, lab.admin), "node west at 192.168.1.6, .* to node east"
        for path in "/api/v1/nodes/west/proxy/pods", f"{PODS}/job/log", f"{PODS}/job/exec":
            wait_until("the refusal", lambda: admin.request("GET", path).status == 502)
            self.assertRegex(admin.request("GET", path).json()["message"], cause)
            answer = lab.https(server, lab.certificate("nobody")).request("GET", path)
            self.assertEqual(answer.status, 403)
        server.wait_for_log(f"refused a request: .*{cause}")
        self.doctor("west").assert_broken("request", cause, "Hostname first")

        # These are dialled, and the stand-in's certificate is not for their addresses.
        for name in "east", "twin":
            answer = admin.request("GET", f"/api/v1/nodes/{name}/proxy/pods")
            self.assertIn("x509", answer.json()["message"])
        server.wait_for_log("dials a kubelet by the address 192.168.1.[56], which is node")

    def test_the_node_proxy_verifies_a_kubelet_that_has_no_agent(self):
        def fetch():
            return lab.https(server, lab.admin).request("GET", "/api/v1/nodes/rack/proxy/healthz")

        # The API server leaves a loopback address to Postern, which dials only the usual port.
        good = lab.server_ca.issue(lab.path("kubelet"), "/CN=rack", dns_name="rack.lan")
        rack = self.enterContext(Site(good, {"/healthz": "ok"}, port=10250))
        create_node("rack", rack.port, ("InternalIP", "127.0.0.1"), ("Hostname", "rack.lan"))
        self.assertEqual(fetch().status, 200)
        other = Authority.create(lab.directory, "racks")
        for authority, name in (other, "rack.lan"), (lab.server_ca, "elsewhere.lan"):
            rack.serve_as(authority.issue(lab.path("kubelet"), "/CN=rack", dns_name=name))
            self.assertIn("the certificate of rack.lan is refused", fetch().json()["message"])

    def test_a_copy_of_a_kubelet_that_registers_leaves_the_node_its_addresses(self):
        folder = join("depot", "--node-ip", "192.168.1.9").credentials_dir
        create_node("depot", kubelet.port, ("InternalIP", "192.168.1.9"))
        pair = [(folder / f"client-kubelet.{kind}").read_bytes() for kind in ("crt", "key")]
        (certificate := lab.path("copy", ".pem")).write_bytes(b"".join(pair))
        answer = client_of(server, certificate).request("POST", "/postern/v1/register", body={})
        self.assertEqual(answer.status, 200)
        self.assertEqual(server.nodes()["depot"]["addresses"], ["192.168.1.9"])

    def test_a_node_behind_nat_with_no_agent(self):
        create_node("bare", 10250, ("InternalIP", "192.0.2.7"))
        found = self.doctor("bare").assert_step("tunnel", "skipped", "directly")
        found.assert_broken("dial", "unreachable", "agent --kubeconfig")

    def test_a_kubelet_whose_clock_is_behind(self):
        create_node("late", 10250)
        then = datetime.now(timezone.utc) - timedelta(days=3, hours=1)
        spec = {"holderIdentity": "late", "renewTime": then.strftime("%Y-%m-%dT%H:%M:%S.%fZ")}
        lab.api("POST", LEASES, {"metadata": {"name": "late"}, "spec": spec})
        self.doctor("late").assert_broken("clock", "3d behind .* heartbeat", "timedatectl")
