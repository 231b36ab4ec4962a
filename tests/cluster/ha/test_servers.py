"""Three servers behind HAProxy: they relay, fail, restart, settle names and rotate secrets."""

import itertools
import os
import secrets
import signal
import threading
import time
from contextlib import contextmanager
from datetime import datetime, timezone

from tests.cluster import admission
from tests.cluster.ha.first_dial import FirstDial
from tests.cluster.steady_load import SteadyLoad, read, write
from tests.cluster.support import ClusterTest, cluster_for_module, run_web_pods, web
from tests.e2e.applicant import Applicant, ask_together, basic
from tests.e2e.joining import new_name
from tests.e2e.observe import Metrics
from tests.harness.certificates import Certificate
from tests.harness.process import Daemon
from tests.harness.scenarios import long_scenario
from tests.harness.wait import wait_until
from tests.lab.balanced_cluster import BalancedCluster
from tests.lab.joined_cluster import SHOPS
from tests.lab.long_commands import LongCommands
from tests.lab.network import partitioned
from tests.lab.workloads import web_pod

SHOP = SHOPS[0]
SECONDS_AFTER_A_KILL = 5
SECONDS_AFTER_A_PARTITION = 35
SECONDS_OF_OUTAGE = 20
MEGABITS = 16  # So that a copy would take 100 s, and is under way at each fault.
ROUNDS_OF_CLAIMS = 30
PINGS_FAILED = "http2: client connection lost"
PRIVATE_PATH = "/apis"  # For any user, but not for an anonymous caller.


def setUpModule():
    global cluster
    cluster = cluster_for_module(BalancedCluster)
    cluster.start_servers()
    cluster.join_shops()
    run_web_pods(cluster, SHOPS)


def others_than(host):
    return [each for each in cluster.hosts if each is not host]


def start_if_stopped(host):
    if not host.server.running:
        host.server.start()


class ServersTest(ClusterTest):
    def setUp(self):
        super().setUp()
        cluster.wait_for_tunnels()
        self.admin = cluster.certificate_for("operator", "system:masters")

    def assert_exec_works(self, hosts):
        for host, node in itertools.product(hosts, SHOPS):
            answer = host.kubectl.output("exec", web(node), "--", "cat", "/tmp/index.html")
            self.assertIn(node, answer, f"through {host.name}")

    def wait_for_renewals(self, host, namespace, names):
        """Waits until each of those Leases has been renewed after this call."""
        now = datetime.now(timezone.utc)
        client = host.https(cluster.certificate_for("onlooker", "system:masters"))

        def renewed(name):
            path = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}"
            lease = client.request("GET", path).json()
            return datetime.fromisoformat(lease["spec"]["renewTime"]) > now

        for name in names:
            wait_until(f"{name} to renew its Lease", lambda: renewed(name))

    def wait_for_kubelets(self, host):
        self.wait_for_renewals(host, "kube-node-lease", SHOPS)

    def wait_for_endpoints(self, hosts):
        """Waits until the `kubernetes` Service leads to just those."""
        client, wanted = hosts[0].https(self.admin), sorted(host.address for host in hosts)

        def listed():
            path = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes"
            endpoints = client.request("GET", path).json()["endpoints"]
            self.assertEqual(sorted(ip for each in endpoints for ip in each["addresses"]), wanted)
            return True

        wait_until("the kubernetes Service to follow", listed)


class Failover(ServersTest):
    def test_exec_works_through_every_server_for_every_node_on_one_tunnel_each(self):
        self.assert_exec_works(cluster.hosts)
        for node in SHOPS:
            cluster.holder_of(node)
        self.wait_for_endpoints(cluster.hosts)

    def test_new_dials_work_within_5_s_of_killing_the_holder(self):
        @contextmanager
        def killed(host):
            self.addCleanup(start_if_stopped, host)
            host.server.kill()
            yield

        self.assert_recovers("kill -9", killed, SECONDS_AFTER_A_KILL)

    @long_scenario
    def test_new_dials_work_within_35_s_of_silently_losing_the_holder(self):
        def cut_off(host):
            return partitioned(host.network)

        self.assert_recovers("a partition", cut_off, SECONDS_AFTER_A_PARTITION)

    def assert_recovers(self, what, fault, limit):
        holder = cluster.holder_of(SHOP)
        survivors = others_than(holder)
        clients = [host.https(self.admin) for host in survivors]
        with FirstDial(SHOP) as first_dial, fault(holder):
            seconds = first_dial.seconds_through_all(clients)
            print(f"dials worked {seconds:.2f} s after {what} ... ", end="", flush=True)
            self.assertLess(seconds, limit)
            for node in SHOPS:  # The other may have lost its tunnel too, and notice later.
                with FirstDial(node) as other:
                    other.seconds_through_all(clients)
            self.assert_exec_works(survivors)
            self.wait_for_kubelets(survivors[0])
            self.wait_for_endpoints(survivors)
        start_if_stopped(holder)
        cluster.wait_for_tunnels()
        self.assert_exec_works([holder])


@long_scenario
class Outages(ServersTest):
    def test_exec_logs_port_forward_and_cp_go_on_whole_over_each_fault(self):
        node, relay = cluster.nodes[SHOP], cluster.holder_of(SHOP)
        router, self.entry = node.host.router, others_than(relay)[0]
        start = self.enterContext(LongCommands(cluster, self.entry.kubectl, SHOP))
        self.addCleanup(start_if_stopped, relay)
        with router.slowed(MEGABITS):
            self.commands = [
                start.exec("exec").keep_busy(),
                start.logs("logs").keep_busy(),
                start.port_forward("port-forward").keep_busy(),
                start.copy_to_pod("cp-to-pod"),
                start.copy_from_pod("cp-from-pod"),
            ]
            # First, while it is sure that another server has the tunnel.
            with self.resumed_after("kill -9 of the relay"):
                relay.server.kill()
            relay.server.start()
            with self.resumed_after("a flush of the NAT's table"):
                router.forget_connections()
            cluster.wait_until_in_use(relay)
            with self.kubelet_recovering(node), self.resumed_after("a new public address"):
                router.move_to(cluster.network.unused_address())
            with partitioned(router.namespace):
                time.sleep(SECONDS_OF_OUTAGE)
            self.assert_all_go_on("an outage")  # Perhaps on the same tunnel.
        for command in self.commands:
            command.finish()

    def assert_all_go_on(self, fault):
        began = time.monotonic()
        for command in self.commands:
            command.wait_for_progress()
        print(f"{time.monotonic() - began:.1f} s after {fault} ... ", end="", flush=True)

    @contextmanager
    def resumed_after(self, fault):
        def resumed():
            return Metrics(self.entry.https(self.admin)).total("postern_streams_resumed_total")

        before = resumed()
        yield
        self.assert_all_go_on(fault)
        wait_until(f"the count after {fault}", lambda: resumed() - before >= len(self.commands))

    @contextmanager
    def kubelet_recovering(self, node):
        """It hears of a new pod, and reports on it, before its own pings have found the loss."""
        log = node.directory / "kubelet.log"
        before = log.read_text().count(PINGS_FAILED)
        yield
        cluster.run_pods(web_pod("after-the-move", node.name))
        self.assertEqual(log.read_text().count(PINGS_FAILED), before)


class Rival(Applicant):
    """A machine that asks one chosen server."""

    def __init__(self, host, name, password=""):
        super().__init__(host.server, cluster.directory, name, password=password)
        self.host = host

    def ask(self, *arguments, **how):
        with self.host.network.entered():
            return super().ask(*arguments, **how)


class Names(ServersTest):
    def test_of_two_machines_that_claim_a_name_at_once_on_two_servers_one_wins(self):
        pairs = itertools.cycle(itertools.permutations(cluster.hosts, 2))
        for pair in itertools.islice(pairs, ROUNDS_OF_CLAIMS):
            name = new_name()
            rivals = [Rival(host, name) for host in pair]
            statuses = ask_together(rivals)
            # Or a rotation would wait for this node.
            self.addCleanup(cluster.server.admin, "node", "replace", name)
            self.assertCountEqual(statuses, [200, 403], name)

            # Nor does either server think otherwise of the other's caller.
            swapped = [Rival(host, name, each.password) for host, each in zip(pair[::-1], rivals)]
            self.assertEqual(ask_together(swapped), statuses, name)


class Restarts(ServersTest):
    @long_scenario
    def test_a_rolling_restart_fails_no_webhook_call_and_no_short_request(self):
        self.enterContext(admission.webhook_on(cluster, SHOP))
        for host in cluster.hosts:
            wait_until("the webhook to count", lambda: admission.assert_denies(host.kubectl))
            self.addCleanup(start_if_stopped, host)

        # The holder goes first, so that the webhook's node moves at least once.
        holder = cluster.holder_of(SHOP)
        # Threads begin in the namespace of the one that starts them.
        with cluster.control.entered(), SteadyLoad(cluster.https(self.admin)) as load:
            load.wait_for_more()
            for host in holder, *others_than(holder):
                self.assertEqual(host.server.stop(), 0)
                host.server.start()
                cluster.wait_until_in_use(host)
                load.wait_for_more()

        reads, writes = load.outcomes[read], load.outcomes[write]
        print(f"{len(reads)} reads and {len(writes)} webhook calls ... ", end="", flush=True)
        self.assertEqual([each for each in reads if each.status != 200], [])
        self.assertEqual([each for each in writes if each.status != 201], [])
        for host in cluster.hosts:
            admission.assert_denies(host.kubectl)

    def test_an_exec_at_another_server_outlasts_the_holder_and_the_endpoints_follow(self):
        holder = cluster.holder_of(SHOP)
        others = others_than(holder)
        self.addCleanup(start_if_stopped, holder)
        command = others[0].kubectl.command("exec", "-i", web(SHOP), "--", "cat")
        stream = self.background(Daemon(command, self.log_path, interactive=True))
        stream.write("first\n")
        stream.wait_for_log("^first$")

        with self.feeding(stream) as sent:
            holder.server.send_signal(signal.SIGTERM)
            self.wait_for_endpoints(others)
            self.assertEqual(holder.server.wait_for_exit(), 0)
            holder.server.start()
            self.wait_for_endpoints(cluster.hosts)

        stream.write("last\n")
        stream.wait_for_log("^last$")
        wanted, echoed = "".join(["first\n", *sent, "last\n"]), stream.log()
        agreed = len(os.path.commonprefix([wanted, echoed]))
        self.assertEqual((agreed, len(echoed)), (len(wanted), len(wanted)))

    @contextmanager
    def feeding(self, stream):
        """Keeps bytes under way in both directions. Yields the list of what it has written."""
        sent, enough = [], threading.Event()

        def feed():
            while not enough.wait(0.002):
                sent.append(f"{secrets.token_hex(256)}\n")
                stream.write(sent[-1])

        feeder = threading.Thread(target=feed, daemon=True)
        feeder.start()
        try:
            yield sent
        finally:
            enough.set()
            wait_until("the stream to take its input", lambda: not feeder.is_alive())


@long_scenario
class Rotation(ServersTest):
    def test_old_tokens_and_certificates_are_refused_and_the_cluster_goes_on_untouched(self):
        first, second, third = cluster.hosts
        self.assert_exec_works(cluster.hosts)
        # Each step at another server, since any will do.
        self.check_token_rotation(second, "token", "/v1-k3s/server-bootstrap")
        self.check_token_rotation(third, "agent-token", "/v1-k3s/config", "--agent")
        self.check_ca_rotation(begin_at=first, finish_at=second)

        self.assert_exec_works(cluster.hosts)
        self.wait_for_kubelets(third)
        self.wait_for_renewals(third, "kube-system", ["kube-controller-manager", "kube-scheduler"])
        cluster.assert_running()

    def check_token_rotation(self, at, file, path, *options):
        def statuses(token):
            return [h.https().request("GET", path, basic(token)).status for h in cluster.hosts]

        token_file = at.server.data_dir / "server" / file
        old = token_file.read_text().strip()
        self.assertEqual(statuses(old), [200] * 3)
        at.server.admin("token", "rotate", *options)
        self.assertEqual(statuses(old), [401] * 3)
        self.assertEqual(statuses(token_file.read_text().strip()), [200] * 3)

    def check_ca_rotation(self, begin_at, finish_at):
        agent_files = cluster.agents[SHOP].credentials_dir
        old = self.admin, self.copy_of(agent_files / "client-kubelet")
        old_proxy = self.copy_of(begin_at.tls_dir / "client-auth-proxy")

        def statuses():
            doors = [door for host in cluster.hosts for door in (host.https, host.apiserver)]
            calls = [(door(certificate), {}) for door in doors for certificate in old]
            calls += [(h.apiserver(old_proxy), {"X-Remote-User": "ann"}) for h in cluster.hosts]
            return [client.request("GET", PRIVATE_PATH, head).status for client, head in calls]

        def all_have_moved():
            status = finish_at.server.admin_json("certificate", "rotate-ca", "--status")
            self.assertEqual((status["state"], status["waitingFor"]), ("rotating", []))
            return True

        def all_are_refused():
            self.assertEqual(set(statuses()), {401})
            return True

        self.assertEqual(set(statuses()), {200})
        begin_at.server.admin("certificate", "rotate-ca", "--generate")
        wait_until("every server and node to move", all_have_moved)
        self.assertEqual(set(statuses()), {200})
        for host in cluster.hosts:
            self.spend_first_dial(host)
        self.assert_exec_works(cluster.hosts)

        finish_at.server.admin("certificate", "rotate-ca", "--finish")
        wait_until("the old certificates to be refused", all_are_refused)
        for agent in cluster.agents.values():
            kubelet = Certificate(agent.credentials_dir / "client-kubelet.crt")
            self.assertTrue(kubelet.is_signed_by(cluster.client_ca.certificate))

    def spend_first_dial(self, host):
        """The API server closes the connection whose handshake finds it a new certificate."""
        result = host.kubectl.run("exec", web(SHOP), "--", "true", check=False)
        if result.returncode != 0:
            self.assertIn("use of closed network connection", result.stderr)

    def copy_of(self, stem):
        """A certificate and its key as they are now, in one file."""
        copy = cluster.directory / f"old-{stem.name}.pem"
        copy.write_text("".join(stem.with_suffix(end).read_text() for end in (".crt", ".key")))
        return copy
