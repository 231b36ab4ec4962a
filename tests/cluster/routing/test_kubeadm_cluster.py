"""Postern added to a running kubeadm cluster: one node gets an agent, and one never does."""

import json
import shlex
import sys
import tempfile
from datetime import datetime, timedelta, timezone
from pathlib import Path

from tests.cluster.routing import reach
from tests.cluster.support import PODS, ClusterTest, cluster_for_module, run_web_pods, web
from tests.harness.postern import REPOSITORY, postern, release_binary
from tests.harness.process import Daemon, run
from tests.harness.wait import wait_until
from tests.lab import tools
from tests.lab.cluster import POSTERN_URL
from tests.lab.kubeadm_cluster import ALLOWED_PORT, RACK, SHOP, KubeadmCluster
from tests.lab.network import CONTROL_ADDRESS
from tests.lab.workloads import WEB_PORT, greeting, web_pod


def setUpModule():
    global cluster, logs_before, pods_before
    cluster = cluster_for_module(KubeadmCluster)
    cluster.start_without_postern()
    run_web_pods(cluster, (SHOP, RACK))
    logs_before = {
        node: cluster.kubectl.run("logs", web(node), check=False) for node in (SHOP, RACK)
    }
    pods_before = containers()
    cluster.add_postern()


def containers():
    pods = cluster.kubectl.json("get", "pods", web(SHOP), web(RACK))["items"]
    return [pod["status"]["containerStatuses"][0]["containerID"] for pod in pods]


def postern_as(kubeconfig, *arguments, **options):
    where = ("--kubeconfig", kubeconfig, "--server", POSTERN_URL)
    return postern(*arguments, *where, prefix=cluster.control.prefix, **options)


class Adoption(ClusterTest):
    def test_without_postern_only_the_neighbour_was_reachable(self):
        self.assertEqual(logs_before[RACK].stdout, greeting(RACK))
        self.assert_refused(logs_before[SHOP], "unreachable")

    def apiserver_flags(self, *options):
        """With no version given, so that it asks the API server."""
        where = ("--data-dir", cluster.server.data_dir, "--kubeconfig", cluster.admin_conf)
        how = {"prefix": cluster.control.prefix, "env": {"POSTERN_KUBERNETES_VERSION": ""}}
        return postern("apiserver-flags", *where, *options, **how).stdout

    def test_the_uid_header_is_asked_only_of_an_api_server_that_takes_it(self):
        self.assertEqual("uid-headers" in self.apiserver_flags(), tools.kubernetes_since(33))

    def test_kubeadm_puts_the_printed_section_into_its_manifest(self):
        own = "v1beta4" if tools.kubernetes_since(31) else "v1beta3"
        self.check_kubeadm(own, self.apiserver_flags("--kubeadm"))

    def test_kubeadm_takes_the_section_in_its_older_format(self):
        self.check_kubeadm("v1beta3", self.apiserver_flags("--kubeadm", "--kubeadm-api=v1beta3"))

    def check_kubeadm(self, api, section):
        config = cluster.directory / "kubeadm.yaml"
        config.write_text(
            f"apiVersion: kubeadm.k8s.io/{api}\nkind: InitConfiguration\n"
            f"localAPIEndpoint: {{advertiseAddress: {CONTROL_ADDRESS}}}\n"
            "nodeRegistration: {criSocket: 'unix:///nowhere'}\n---\n"
            f"apiVersion: kubeadm.k8s.io/{api}\nkind: ClusterConfiguration\n"
            f"kubernetesVersion: v{tools.VERSION}\n{section}"
        )
        output = Path(tempfile.mkdtemp(dir=cluster.directory))
        run(
            *(*cluster.control.prefix, tools.kubernetes("kubeadm"), "init", "phase"),
            *("control-plane", "apiserver", "--dry-run", "--config", config),
            env={"KUBEADM_INIT_DRYRUN_DIR": str(output)},
        )
        manifest = next(output.rglob("kube-apiserver.yaml")).read_text()

        for flag in self.apiserver_flags().splitlines():
            self.assertIn(f"- {flag}\n", manifest)
        self.assertIn(f"mountPath: {cluster.server.egress_socket.parent}\n", manifest)
        self.assertEqual("name: HTTP2_PING_TIMEOUT_SECONDS\n" in manifest, api == "v1beta4")

    def test_nodes_stay_ready_and_pods_keep_running(self):
        for node in SHOP, RACK:
            self.assertTrue(self.kubectl.is_ready(f"node/{node}"))
        self.assertEqual(containers(), pods_before)

    def test_clients_of_the_api_servers_own_port_reach_both_nodes(self):
        direct = cluster.kubectl_with(cluster.admin_conf)
        for node in SHOP, RACK:
            self.assertIn(greeting(node), direct.output("logs", web(node)))

    def test_only_the_node_with_an_agent_is_tunnelled(self):
        for node, action in (SHOP, "tunnel"), (RACK, "direct"):
            self.assertEqual(cluster.server.admin_json("route", f"{node}:10250")["action"], action)


class ReachesNodeWithAgent(reach.ReachesNode):
    node = SHOP

    def test_host_network_pod_is_reached_on_the_nodes_address(self):
        manifest = web_pod("on-host", SHOP)
        manifest["spec"]["hostNetwork"] = True
        manifest["spec"]["containers"][0]["ports"] = [{"containerPort": WEB_PORT}]
        cluster.run_pods(manifest)
        page = wait_until("the page", lambda: self.kubectl.raw(f"{PODS}/on-host:{WEB_PORT}/proxy/"))
        self.assertEqual(page, greeting(SHOP))


class ReachesNodeWithoutAgent(reach.ReachesNode):
    node = RACK


class Administrators(ClusterTest):
    CONNECT = ("connect", f"{SHOP}:{ALLOWED_PORT}")

    @classmethod
    def setUpClass(cls):
        cls.unprivileged = cluster.kubeconfig_for(cluster.certificate_for("intern"))
        shop = cluster.nodes[SHOP]
        site = shop.directory / "site"
        site.mkdir()
        (site / "index.html").write_text("on the loopback")
        httpd = ["busybox", "httpd", "-f", "-p", f"127.0.0.1:{ALLOWED_PORT}", "-h", site]
        log = shop.directory / "httpd.log"
        cls.enterClassContext(Daemon(httpd, log, prefix=shop.host.namespace.prefix))
        listeners = ("ss", "--no-header", "--listening", "--tcp", f"sport = {ALLOWED_PORT}")
        wait_until("httpd to listen", lambda: shop.host.namespace.run(*listeners).stdout)

    def test_admin_conf_may_list_nodes(self):
        listing = json.loads(postern_as(cluster.admin_conf, "node", "list", "-o", "json").stdout)
        self.assertEqual([node["name"] for node in listing["items"] if node["connected"]], [SHOP])

    def test_admin_conf_may_connect_to_a_node(self):
        result = postern_as(cluster.admin_conf, *self.CONNECT, stdin="GET / HTTP/1.0\r\n\r\n")
        self.assertIn("on the loopback", result.stdout)

    def test_role_in_the_manual_makes_an_administrator(self):
        manual = (REPOSITORY / "docs/reference/routes.md").read_text()
        self.kubectl.run("apply", "-f", "-", stdin=manual.split("```yaml")[1].split("```")[0])
        binding = ("clusterrolebinding", "keeper", "--clusterrole=postern-admin", "--user=keeper")
        self.kubectl.run("create", *binding)
        keeper = cluster.kubeconfig_for(cluster.certificate_for("keeper"))
        listing = wait_until("the role to count", lambda: postern_as(keeper, "node", "list"))
        self.assertIn(SHOP, listing.stdout)
        result = postern_as(keeper, *self.CONNECT, stdin="GET / HTTP/1.0\r\n\r\n")
        self.assertIn("on the loopback", result.stdout)

    def test_unprivileged_user_may_not_list_nodes(self):
        self.assert_refused(postern_as(self.unprivileged, "node", "list", check=False), "intern")

    def test_unprivileged_user_may_not_connect_to_a_node(self):
        self.assert_refused(postern_as(self.unprivileged, *self.CONNECT, check=False), "intern")

    def test_unprivileged_user_may_not_use_the_node_proxy(self):
        intern = cluster.https(cluster.certificate_for("intern"))
        for node in SHOP, RACK:
            answer = intern.request("GET", f"/api/v1/nodes/{node}/proxy/pods")
            self.assertEqual(answer.status, 403, answer.text)


class Renewal(ClusterTest):
    def test_agent_follows_the_kubelets_renewed_certificate(self):
        # Only once the old certificate has expired does a new tunnel prove that it was replaced.
        expiry = datetime.now(timezone.utc) + timedelta(seconds=15)
        cluster.renew_kubelet_certificate(SHOP, expiry)
        try:
            agent = cluster.agents[SHOP].restart().wait_until_connected()
        finally:
            cluster.renew_kubelet_certificate(SHOP)
        wait_until("the old certificate to expire", lambda: datetime.now(timezone.utc) > expiry)

        tunnels = agent.log().count("tunnel connected")
        cluster.server.kill()
        cluster.server.start()
        agent.wait_until_connected(tunnels + 1)
        cluster.wait_for_tunnels()

        self.assertIn(greeting(SHOP), self.kubectl.output("logs", web(SHOP)))
        kubelet = cluster.kubectl_with(cluster.kubelet_kubeconfig(SHOP), server=POSTERN_URL)
        self.assertIn(f"system:node:{SHOP}", kubelet.output("auth", "whoami"))


class DaemonSet(ClusterTest):
    """deploy/agent, with the real image, in place of the shop's own agent."""

    IMAGE = "lab.test/postern:1"

    def helm(self, *arguments, **options):
        home = {"HOME": str(cluster.directory / "helm"), "KUBECONFIG": str(cluster.admin_conf)}
        command = (*cluster.control.prefix, tools.helm(), "--namespace=kube-system", *arguments)
        return run(*command, env=home, **options)

    def install(self, values, **options):
        chart = ("install", "postern-agent", REPOSITORY / "deploy/agent", "--values=-")
        return self.helm(*chart, stdin=json.dumps(values), **options)

    def test_missing_values_are_named(self):
        self.assert_refused(self.install({"image": self.IMAGE}, check=False), "servers must be")
        self.assert_refused(self.install({"servers": [POSTERN_URL]}, check=False), "image is req")

    def test_its_pod_holds_the_nodes_tunnel(self):
        shop = cluster.nodes[SHOP]
        archive, builder = shop.directory / "postern.tar", REPOSITORY / "scripts/oci_image.py"
        run(sys.executable, builder, release_binary(), archive, "--name", self.IMAGE)
        shop.import_image(archive)
        self.addCleanup(lambda: cluster.agents[SHOP].restart().wait_until_connected())
        cluster.agents[SHOP].stop()
        wait_until("the old tunnel to end", lambda: not cluster.is_connected(SHOP))

        values = {
            "servers": [POSTERN_URL],
            "image": self.IMAGE,
            "kubeconfig": str(cluster.kubelet_kubeconfig(SHOP)),
            "credentialFolders": [str(shop.directory), str(cluster.server_ca.certificate.parent)],
            "nodeSelector": {"kubernetes.io/hostname": SHOP},
            "allow": [f"127.0.0.1:{ALLOWED_PORT}"],
            "extraArgs": ["--drain-timeout=0s"],
        }
        self.install(values)
        logs = ("logs", "--namespace=kube-system", "daemonset/postern-agent")
        wait_until("its own log", lambda: "tunnel connected" in self.kubectl.output(*logs))
        self.assertIn(greeting(SHOP), self.kubectl.output("logs", web(SHOP)))
        self.helm("uninstall", "postern-agent")
        wait_until("its tunnel to end", lambda: not cluster.is_connected(SHOP))


class Withdrawal(ClusterTest):
    """It takes Postern away, so its name sorts last."""

    def setUp(self):
        pass

    def test_manuals_commands_leave_the_cluster_as_it_was(self):
        running = containers()
        postern_as(cluster.admin_conf, "token", "create")
        cluster.stop_postern()
        guide = (REPOSITORY / "docs/guides/running-cluster.md").read_text()
        for line in guide.split("## Remove Postern\n")[1].partition("\n## ")[0].splitlines():
            if line.startswith("kubectl "):
                cluster.kubectl.run(*shlex.split(line, comments=True)[1:])

        kinds = "secrets,leases,configmaps,clusterroles,clusterrolebindings,nodes"
        for item in cluster.kubectl.json("get", kinds, "--all-namespaces")["items"]:
            metadata = item["metadata"]
            marks = [metadata["name"], *metadata.get("labels", ())]
            marks += metadata.get("annotations", ())
            if marks[0] != "postern-admin":  # An administrator's own, from the manual.
                self.assertNotRegex(" ".join(marks), "postern|k3s")
        self.assertIn(greeting(RACK), cluster.kubectl.output("logs", web(RACK)))
        self.assertEqual(containers(), running)
