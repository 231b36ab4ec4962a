"""Two nodes behind NAT, at one private address, that have only a token and Postern's port."""

import base64
import hashlib
import json
import random
import socket
from concurrent.futures import ThreadPoolExecutor

from tests.cluster import admission
from tests.cluster.routing import clients, reach
from tests.cluster.support import PODS, ClusterTest, cluster_for_module, run_web_pods, web
from tests.e2e.calls import Call
from tests.e2e.findings import Findings
from tests.harness.process import Daemon
from tests.harness.scenarios import long_scenario, long_scenarios_but
from tests.harness.wait import DEFAULT_TIMEOUT, wait_until
from tests.lab.https import fetch_through
from tests.lab.joined_cluster import SHOPS, JoinedCluster
from tests.lab.long_commands import SPDY
from tests.lab.network import PRIVATE_ADDRESS
from tests.lab.prometheus import Prometheus
from tests.lab.workloads import WEB_PORT, greeting, pod, web_pod

SHOP_A, SHOP_B = SHOPS
KUBELET_PORT = 10250


class OneShopByBootstrapToken(JoinedCluster):
    """So every test of that shop also tries a kubelet on a Node that Postern made."""

    def join(self, name, host):
        if name != SHOP_B:
            return super().join(name, host)
        terms = ("--single-use", "--label", "site=north", "--taint", "new:PreferNoSchedule")
        token = self.server.admin("token", "create", *terms).stdout.strip()
        identity = ("--node-name", name, "--node-ip", host.address, "--node-label", "till=3")
        return self.start_agent(name, host, "--token", token, *identity)


def setUpModule():
    global cluster, before_apiserver, prometheus
    cluster = cluster_for_module(OneShopByBootstrapToken)
    cluster.start_postern("--audit-log-path", clients.audit_log(cluster))
    before_apiserver = {
        path: cluster.https(cluster.certificate_for("early", "system:masters")).request("GET", path)
        for path in ("/version", "/postern/readyz")
    }
    cluster.start_control_plane()
    cluster.join_shops()
    # Now, since it takes some twenty seconds to get round to its first scrapes.
    prometheus = cluster.supervise(Prometheus(cluster))
    run_web_pods(cluster, SHOPS)


def route(target):
    return cluster.server.admin_json("route", target)


def wait_for_tunnel_route(target, node):
    def tunnelled():
        found = route(target)
        assert (found["action"], found["node"]) == ("tunnel", node), found
        return True

    wait_until(f"a route to {target} through {node}", tunnelled)


def wait_for_no_tunnel_route(target):
    wait_until(f"the route to {target} to go", lambda: route(target)["action"] != "tunnel")


def restart_with(flag, value):
    command = cluster.server.command
    if flag not in command:
        command += [flag, value]
    command[command.index(flag) + 1] = value
    cluster.server.restart()
    cluster.wait_for_tunnels()


def create_node(name):
    cluster.kubectl.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})


class StartUp(ClusterTest):
    def test_api_requests_get_503_until_the_api_server_is_up(self):
        self.assertEqual(before_apiserver["/version"].status, 503)
        self.assertIn("apiserver not ready", before_apiserver["/version"].text)

    def test_postern_is_not_ready_until_the_api_server_is_up(self):
        self.assertEqual(before_apiserver["/postern/readyz"].status, 503)

    def test_both_nodes_are_ready_at_the_same_address(self):
        for name in SHOPS:
            self.assertTrue(self.kubectl.is_ready(f"node/{name}"))
            addresses = self.kubectl.json("get", "node", name)["status"]["addresses"]
            self.assertIn({"type": "InternalIP", "address": PRIVATE_ADDRESS}, addresses)

    def test_node_list_shows_both_nodes_connected(self):
        nodes = cluster.server.nodes()
        for name in SHOPS:
            self.assertEqual((nodes[name]["state"], nodes[name]["connected"]), ("admitted", True))
            self.assertIn(PRIVATE_ADDRESS, nodes[name]["addresses"])

    def test_kubelet_takes_over_the_node_that_postern_made_and_leaves_its_marks(self):
        node = self.kubectl.json("get", "node", SHOP_B)
        labels = {"site": "north", "till": "3", "kubernetes.io/hostname": SHOP_B}
        self.assertLessEqual(labels.items(), node["metadata"]["labels"].items())
        self.assertIn({"key": "new", "effect": "PreferNoSchedule"}, node["spec"]["taints"])

    def test_agent_labels_its_node_for_egress(self):
        def label():
            node = self.kubectl.json("get", "node", SHOP_A)
            return node["metadata"]["labels"]["egress.k3s.io/cluster"]

        self.assertEqual(wait_until("the egress label", label), "true")


@long_scenarios_but("right_node", "this_nodes_kubelet")
class ReachesShopA(reach.ReachesNode):
    node = SHOP_A


class ReachesShopB(reach.ReachesNode):
    node = SHOP_B


class StockClients(clients.StockClients):
    pass


class Scraping(clients.Scraping):
    @classmethod
    def setUpClass(cls):
        cls.prometheus = prometheus
        cls.addClassCleanup(prometheus.stop)


class Workloads(ClusterTest):
    def follow(self, name, first_output, *arguments):
        log = self.log_path.with_name(f"{name}.log")
        stream = self.background(Daemon(self.kubectl.command(*arguments), log, interactive=True))
        stream.wait_for_log(first_output)
        return stream

    def test_exec_and_followed_logs_outlast_the_request_timeout_busy_or_silent(self):
        self.addCleanup(restart_with, "--request-timeout", "60s")
        restart_with("--request-timeout", "3s")
        # Each script writes both to its caller and to its pod's log.
        ticks = "while echo tick | tee /proc/1/fd/1; do sleep 0.1; done"
        echo = "echo ready; read -r line; echo $line | tee /proc/1/fd/1"
        busy, quiet, shell = web(SHOP_B), web(SHOP_A), ("--", "sh", "-c")
        busy_exec = self.follow("busy-exec", "tick", "exec", busy, *shell, ticks)
        busy_log = self.follow("busy-log", "tick", "logs", "-f", busy)
        silent_exec = self.follow("silent-exec", "ready", "exec", "-i", quiet, *shell, echo)
        silent_log = self.follow("silent-log", greeting(SHOP_A), "logs", "-f", quiet)

        # An ordinary request that starts after them all is the clock.
        admin = cluster.https(cluster.certificate_for("timekeeper", "system:masters"))
        with Call(admin, "POST", PODS, body={}, unfinished=True) as upload:
            self.assertEqual(upload.status, 504)

        silent_exec.write("still-here\n")
        for stream in silent_exec, silent_log:
            stream.wait_for_log("^still-here$")
        for stream in busy_exec, busy_log:
            stream.wait_for_log("^tick$", count=stream.log().count("tick") + 2)

    @long_scenario
    def test_cp_carries_200_mb_each_way_intact(self):
        sent, returned = cluster.directory / "sent", cluster.directory / "returned"
        content = random.randbytes(200_000_000)
        checksum = hashlib.sha256(content).hexdigest()
        sent.write_bytes(content)

        self.kubectl.run("cp", sent, f"{web(SHOP_A)}:/tmp/big", timeout=600)
        in_pod = self.kubectl.output("exec", web(SHOP_A), "--", "sha256sum", "/tmp/big")
        self.assertEqual(in_pod.split()[0], checksum)

        self.addCleanup(self.kubectl.run, "exec", web(SHOP_A), "--", "rm", "/tmp/big")
        self.kubectl.run("cp", f"{web(SHOP_A)}:/tmp/big", returned, timeout=600)
        self.assertEqual(hashlib.sha256(returned.read_bytes()).hexdigest(), checksum)


class Webhook(ClusterTest):
    @classmethod
    def setUpClass(cls):
        cls.enterClassContext(admission.webhook_on(cluster, SHOP_B))

    def test_pod_behind_nat_denies_an_object(self):
        admission.assert_denies(self.kubectl)

    def test_pod_behind_nat_admits_an_object(self):
        self.kubectl.run("create", "configmap", "welcome")

    def test_webhook_answers_again_after_the_server_is_killed(self):
        cluster.server.kill()
        cluster.server.start()
        wait_until("the webhook to answer", lambda: admission.assert_denies(self.kubectl))
        cluster.wait_for_tunnels()


class Identity(ClusterTest):
    FORGED = {
        "X-Remote-User": "root",
        "X-Remote-Group": "system:masters",
        "X-Remote-Uid": "0",
        "X-Remote-Extra-Scopes": "everything",
    }

    @classmethod
    def setUpClass(cls):
        cls.alice = cluster.certificate_for("alice", group="bakers")
        cls.token = cluster.kubectl.output("create", "token", "default").strip()

    def whoami(self, credential):
        kubectl = cluster.kubectl_with(cluster.kubeconfig_for(credential))
        return kubectl.json("auth", "whoami")["status"]["userInfo"]

    def review_self(self, client, headers):
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
        answer = client.request("POST", path, headers, review)
        self.assertEqual(answer.status, 201, answer.text)
        return answer.json()["status"]["userInfo"]

    def test_client_certificate_keeps_its_user_and_group(self):
        user = self.whoami(self.alice)
        self.assertEqual(user["username"], "alice")
        self.assertCountEqual(user["groups"], ["bakers", "system:authenticated"])

    def test_bearer_token_keeps_its_user(self):
        user = self.whoami(self.token)
        self.assertEqual(user["username"], "system:serviceaccount:default:default")

    def test_unknown_bearer_token_is_unauthorized(self):
        answer = cluster.https().request("GET", "/version", {"Authorization": "Bearer unknown"})
        self.assertEqual(answer.status, 401)

    def test_strangers_do_not_disturb_a_token_holder(self):
        # The API server ends an HTTP/2 connection after each anonymous or refused request.
        callers = {None: 200, "unknown": 401, self.token: 200}

        def statuses(token):
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            return {cluster.https().request("GET", "/version", headers).status for _ in range(60)}

        with ThreadPoolExecutor(len(callers)) as pool:
            seen = dict(zip(callers, pool.map(statuses, callers)))
        self.assertEqual(seen, {token: {status} for token, status in callers.items()})

    def test_administrator_may_impersonate(self):
        review = self.kubectl.json("auth", "whoami", "--as=bob", "--as-group=butchers")
        self.assertEqual(review["status"]["userInfo"]["username"], "bob")
        self.assertIn("butchers", review["status"]["userInfo"]["groups"])

    def test_ordinary_user_may_not_impersonate(self):
        alice = cluster.kubectl_with(cluster.kubeconfig_for(self.alice))
        result = alice.run("get", "--raw", "/version", "--as=bob", check=False)
        self.assert_refused(result, 'User "alice" cannot impersonate')

    def test_forged_headers_add_nothing_to_a_certificate(self):
        alice = cluster.https(self.alice)
        self.assertEqual(self.review_self(alice, self.FORGED), self.review_self(alice, {}))

    def test_forged_headers_add_nothing_to_a_bearer_token(self):
        bearer = {"Authorization": f"Bearer {self.token}"}
        forged = self.review_self(cluster.https(), {**bearer, **self.FORGED})
        self.assertEqual(forged, self.review_self(cluster.https(), bearer))

    def test_caller_with_no_credentials_stays_anonymous(self):
        self.assertEqual(cluster.https().request("GET", "/version").status, 200)
        for headers in {}, self.FORGED:
            answer = cluster.https().request("GET", "/api/v1/secrets", headers)
            self.assertEqual(answer.status, 403)
            self.assertIn('User "system:anonymous"', answer.json()["message"])


class PassThrough(ClusterTest):
    @classmethod
    def setUpClass(cls):
        cls.admin = cluster.https(cluster.certificate_for("ada", group="system:masters"))

    def test_empty_watch_answers_at_once_and_one_event_arrives_alone(self):
        # With no resourceVersion the API server would ask etcd for progress, which 3.4 lacks.
        query = "watch=1&resourceVersion=0&fieldSelector=metadata.name=awaited"
        with self.admin.stream("GET", f"/api/v1/namespaces/default/configmaps?{query}") as watch:
            self.assertEqual(watch.status, 200)
            self.kubectl.run("create", "configmap", "awaited")
            event = json.loads(watch.readline())
        self.assertEqual((event["type"], event["object"]["metadata"]["name"]), ("ADDED", "awaited"))

    def test_refused_upgrade_is_relayed_with_its_reason(self):
        websocket = {
            "Upgrade": "websocket",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": base64.b64encode(bytes(16)).decode(),
            "Sec-WebSocket-Protocol": "v5.channel.k8s.io",
        }
        spdy = {"Upgrade": "SPDY/3.1", "X-Stream-Protocol-Version": "v4.channel.k8s.io"}
        stranger = cluster.https(cluster.certificate_for("stranger"))
        for method, upgrade in ("GET", websocket), ("POST", spdy):
            for client, name, refusal in (
                (stranger, web(SHOP_A), (403, "Forbidden")),
                (self.admin, "absent", (404, "NotFound")),
            ):
                with self.subTest(upgrade["Upgrade"], refusal=refusal):
                    path = f"{PODS}/{name}/exec?command=true&stdout=true"
                    answer = client.request(method, path, {"Connection": "Upgrade", **upgrade})
                    self.assertEqual((answer.status, answer.json()["reason"]), refusal)


class Doctor(ClusterTest):
    def test_every_step_passes_for_a_real_kubelet_behind_nat(self):
        found = Findings(self, cluster.server.admin("doctor", SHOP_A, "-o", "json", check=False))
        not_offered = ["pod-network", "cluster-dns", "metrics"]
        self.assertEqual(found.having("skipped"), not_offered, found.steps)
        self.assertEqual(found.having("ok") + not_offered, list(found.steps), found.steps)


class Routes(ClusterTest):
    def test_node_name_goes_through_its_own_tunnel(self):
        for name in SHOPS:
            found = route(f"{name}:{KUBELET_PORT}")
            self.assertEqual((found["action"], found["node"]), ("tunnel", name))

    def test_shared_address_stays_with_one_node_and_a_port_that_both_run_is_refused(self):
        self.assertIn(route(f"{PRIVATE_ADDRESS}:{KUBELET_PORT}")["node"], SHOPS)
        for name in SHOPS:
            manifest = pod(f"host-{name}", name, "sleep", 600)
            manifest["spec"]["hostNetwork"] = True
            self.kubectl.create(manifest)
            self.addCleanup(self.kubectl.run, "delete", "pod", "--wait=false", f"host-{name}")
        target = f"{PRIVATE_ADDRESS}:9100"
        wait_until("the refusal", lambda: route(target)["action"] == "refuse")

        with socket.socket(socket.AF_UNIX) as egress, egress.makefile("r") as answer:
            egress.settimeout(DEFAULT_TIMEOUT)
            egress.connect(str(cluster.server.egress_socket))
            egress.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode())
            status_line = answer.readline()
        self.assertRegex(status_line, r"^HTTP/1\.1 [45]")
        for name in SHOPS:
            self.assertIn(name, status_line)

    def test_deleted_pod_leaves_no_route(self):
        cluster.run_pods(web_pod("brief", SHOP_B))
        target = f"{self.kubectl.json('get', 'pod', 'brief')['status']['podIP']}:{WEB_PORT}"
        wait_until("the pod's route", lambda: "pod default/brief of" in route(target)["reason"])
        wait_for_tunnel_route(target, SHOP_B)
        self.kubectl.run("delete", "pod", "brief")
        # What is left is the route of the node's whole range.
        wait_until("the pod's route to go", lambda: "a pod range of" in route(target)["reason"])

    def test_deleted_node_leaves_no_route(self):
        host = cluster.network.add_host_behind_nat("192.168.2.10")
        agent = cluster.join("kiosk", host).wait_until_connected()
        self.addCleanup(agent.stop)
        create_node("kiosk")
        status = {"status": {"addresses": [{"type": "InternalIP", "address": host.address}]}}
        self.kubectl.run("patch", "node", "kiosk", "--subresource=status", "-p", json.dumps(status))
        target = f"{host.address}:{KUBELET_PORT}"
        wait_for_tunnel_route(target, "kiosk")
        self.kubectl.run("delete", "node", "kiosk")
        wait_for_no_tunnel_route(target)
        # Its keys went with it, and the token that it still has starts afresh.
        agent.wait_for_log("joining again with the token")
        agent.wait_until_connected(count=2)


class EgressModes(ClusterTest):
    def restart_in(self, mode):
        restart_with("--egress-selector-mode", mode)

        def labels_follow():
            nodes = self.kubectl.json("get", "nodes", *SHOPS)["items"]
            labelled = {"egress.k3s.io/cluster" in node["metadata"]["labels"] for node in nodes}
            return labelled == {mode in ("pod", "cluster")}

        wait_until("the agents to follow the mode", labels_follow)

    def test_server_and_agents_follow_the_mode(self):
        self.addCleanup(self.restart_in, "pod")
        address = self.kubectl.json("get", "pod", web(SHOP_A))["status"]["podIP"]
        target, proxy = f"{address}:{WEB_PORT}", f"{PODS}/{web(SHOP_A)}:{WEB_PORT}/proxy/"
        for mode, shared_address in ("disabled", "direct"), ("agent", "tunnel"):
            with self.subTest(mode):
                self.restart_in(mode)
                self.assertEqual(route(target)["action"], "direct")
                kubelet = route(f"{PRIVATE_ADDRESS}:{KUBELET_PORT}")
                self.assertEqual(kubelet["action"], shared_address)
                self.assertIn(greeting(SHOP_A), self.kubectl.output("logs", web(SHOP_A)))

        self.restart_in("cluster")
        wait_for_tunnel_route(target, SHOP_A)
        self.assertEqual(self.kubectl.raw(proxy), greeting(SHOP_A))


class Trust(ClusterTest):
    def test_node_password_is_kept_in_the_format_of_k3s(self):
        secret = self.kubectl.json("get", "secret", "-nkube-system", f"{SHOP_A}.node-password.k3s")
        self.assertEqual(secret["type"], "k3s.cattle.io/node-password")
        stored = base64.b64decode(secret["data"]["hash"]).decode()
        self.assertRegex(stored, r"^\$1:[0-9a-f]+:\d+:\d+:\d+:[A-Za-z0-9+/]{86}$")

        _, salt, log2_n, r, p, digest = stored.split(":")
        password = (cluster.agents[SHOP_A].credentials_dir / "node-password").read_bytes().strip()
        cost = {"n": 2 ** int(log2_n), "r": int(r), "p": int(p), "maxmem": 2**30}
        expected = hashlib.scrypt(password, salt=bytes.fromhex(salt), dklen=64, **cost)
        self.assertEqual(base64.b64decode(f"{digest}=="), expected)

    def test_token_cannot_claim_an_existing_node_until_it_is_replaced(self):
        create_node("veteran")
        agent = cluster.join("veteran", cluster.network.add_host_behind_nat("192.168.3.10"))
        self.addCleanup(agent.stop)
        agent.wait_for_log("postern node replace")
        self.assertFalse((agent.credentials_dir / "client-kubelet.crt").exists())

        cluster.server.admin("node", "replace", "veteran", "--any")
        agent.restart().wait_until_connected()

    def test_immutable_secret_of_k3s_holds_its_name_until_it_is_replaced(self):
        stored = f"$1:00:4:8:1:{'A' * 86}"
        self.kubectl.create(
            {
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {"name": "heir.node-password.k3s", "namespace": "kube-system"},
                "immutable": True,
                "stringData": {"hash": stored},
            }
        )
        agent = cluster.join("heir", cluster.network.add_host_behind_nat("192.168.5.10"))
        self.addCleanup(agent.stop)
        agent.wait_for_log("the name heir is taken")

        cluster.server.admin("node", "replace", "heir", "--any")
        agent.restart().wait_until_connected()

    def test_token_cannot_claim_the_name_of_a_service(self):
        self.kubectl.run("create", "service", "clusterip", "till", "--tcp=80")
        agent = cluster.join("till.default", cluster.network.add_host_behind_nat("192.168.6.10"))
        self.addCleanup(agent.stop)
        agent.wait_for_log("till.default is the name of a Service")

    def test_revoking_a_node_ends_its_tunnel_and_its_api_access(self):
        host = cluster.network.add_host_behind_nat("192.168.4.10")
        # A token of its own, or later tests' nodes would wait for approval.
        token = cluster.server.admin("token", "create").stdout.strip()
        identity = ("--node-name", "stolen", "--node-ip", host.address)
        agent = cluster.start_agent("stolen", host, "--token", token, *identity)
        agent.wait_until_connected()
        self.addCleanup(agent.stop)
        kubectls = [
            cluster.kubectl_with(agent.credentials_dir / f"{user}.kubeconfig", on=host.namespace)
            for user in ("kubelet", "kubeproxy")
        ]

        def list_services(kubectl):
            return kubectl.run("get", "--raw", "/api/v1/services", check=False)

        for kubectl in kubectls:
            self.assertEqual(list_services(kubectl).returncode, 0)

        cluster.server.admin("node", "revoke", "stolen")

        wait_until("the tunnel to end", lambda: not cluster.is_connected("stolen"))
        self.assertEqual(cluster.server.nodes()["stolen"]["state"], "revoked")
        for kubectl in kubectls:
            wait_until("the key to be refused", lambda: list_services(kubectl).returncode != 0)
            self.assert_refused(list_services(kubectl), "(?i)revoked|unauthorized|logged in")
        # Every node's kube-proxy has the same user name, and only this one's key is gone.
        honest = cluster.agents[SHOP_A].credentials_dir / "kubeproxy.kubeconfig"
        on_its_node = cluster.kubectl_with(honest, on=cluster.nodes[SHOP_A].host.namespace)
        self.assertEqual(list_services(on_its_node).returncode, 0)


class Recovery(ClusterTest):
    @long_scenario
    def test_everything_works_again_after_the_server_is_killed(self):
        cluster.server.kill()
        cluster.server.start()
        self.assert_recovers("after-server")

    def test_streams_fail_when_a_killed_agent_is_back_and_everything_then_works_again(self):
        pod, waits = web(SHOP_A), ("--", "sh", "-c", f"printf '{greeting(SHOP_A)}'; sleep 600")
        streams = []
        for name, arguments, env in (
            ("logs", ("logs", "-f", pod), {}),
            ("exec", ("exec", pod, *waits), {}),
            ("exec-with-input", ("exec", "-i", pod, *waits), {}),
            ("exec-by-spdy", ("exec", pod, *waits), SPDY),
        ):
            command, log = self.kubectl.command(*arguments), self.log_path.with_name(f"{name}.log")
            streams.append(self.background(Daemon(command, log, env=env, interactive=True)))
        for stream in streams:
            stream.wait_for_log(greeting(SHOP_A))
        cluster.agents[SHOP_A].kill()
        try:
            wait_until("the tunnel to end", lambda: not cluster.is_connected(SHOP_A))
            # The API server still has the connection that carries the first `logs`.
            refusal = self.kubectl.run("logs", web(SHOP_A), check=False)
            self.assert_refused(refusal, f"node {SHOP_A}: no tunnel: .* away for")
            self.assertIn(greeting(SHOP_B), self.kubectl.output("logs", web(SHOP_B)))
        finally:
            cluster.agents[SHOP_A].start()
        # Only its successor can tell the server that this was more than an outage.
        self.assertEqual([stream.wait_for_exit() for stream in streams], [1] * len(streams))
        self.assert_recovers("after-agent")

    def assert_recovers(self, new_pod):
        cluster.wait_for_tunnels()
        # A new pod shows that the kubelet's own watches, and Postern's, are back too.
        cluster.run_pods(web_pod(new_pod, SHOP_A))
        for name, node in (new_pod, SHOP_A), (web(SHOP_B), SHOP_B):
            page = wait_until(
                "the pod proxy", lambda: self.kubectl.raw(f"{PODS}/{name}:{WEB_PORT}/proxy/")
            )
            self.assertEqual(page, greeting(node))
            self.assertIn(page, self.kubectl.output("logs", name))
            self.assertEqual(self.kubectl.output("exec", name, "--", "hostname"), f"{name}\n")
            self.assertEqual(self.kubectl.raw(f"/api/v1/nodes/{node}/proxy/healthz"), "ok")
            command = self.kubectl.command("port-forward", name, f":{WEB_PORT}")
            with Daemon(command, self.log_path) as forward:
                self.assertEqual(fetch_through(forward, cluster.control), page)
