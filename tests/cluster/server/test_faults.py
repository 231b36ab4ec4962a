"""Ten faults at once. The page, `doctor --all` and the alerts name each one's nodes and cause."""

import json
import shutil
import time
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from tests.cluster.support import ClusterTest, cluster_for_module
from tests.e2e.cli.status_page import problems_shown
from tests.e2e.observe import Metrics
from tests.harness.certificates import Certificate
from tests.harness.postern import REPOSITORY, Agent
from tests.harness.process import run
from tests.harness.scenarios import long_scenario
from tests.harness.wait import wait_until
from tests.lab.fleet_cluster import FleetCluster
from tests.lab.network import partitioned

SITE = ("till-1", "till-2", "till-3")
ORPHANS = ("orphan-1", "orphan-2", "orphan-3")
ALERT_OF = {
    "flapping": "PosternNodeFlapping",
    **dict.fromkeys(("wrong-clock", "kubelet-silent", "duplicate-agent"), "PosternNodeUnwell"),
}

# In seconds, how far from the truth a time may be, for want of any way to know it better.
SLACK = 2  # Times are whole seconds, and the machine is busy.
PING = 15  # An idle agent is heard only so often.
HEARTBEAT = 2  # And a server.
KUBELET_GRACE = 55  # Kubernetes' own, and its pause between looks.


class Fault(NamedTuple):
    cause: str
    earliest: float
    latest: float


def setUpModule():
    global cluster, first, second, doomed
    cluster = cluster_for_module(FleetCluster)
    cluster.start_postern()
    cluster.start_control_plane()
    first = cluster.server
    second = cluster.add_server("second", 6447)
    doomed = cluster.add_server("doomed", 6448, "--cert-lifetime", "1m")
    cluster.join_shops(("well", "dead-kubelet"))


def seconds_of(text):
    return datetime.fromisoformat(text).timestamp()


def drop_option(daemon, name):
    at = daemon.command.index(name)
    del daemon.command[at:at + 2]


@long_scenario
class FaultsTest(ClusterTest):
    maxDiff = None

    def setUp(self):
        super().setUp()
        self.faults = {}
        self.admin = cluster.certificate_for("operator", "system:masters")

    @contextmanager
    def fault(self, cause, *nodes, before=0, after=0):
        """The block makes it."""
        began = time.time()
        yield
        window = began - before - SLACK, time.time() + after + SLACK
        self.faults |= dict.fromkeys(nodes, Fault(cause, *window))

    def join(self, name, server, **how):
        host = cluster.site_of(server)
        return cluster.join_without_kubelet(name, host, server, **how), host

    def let_a_certificate_expire(self):
        """The node gets one that lasts a minute, and loses the password that would renew it."""
        agent = cluster.join_without_kubelet("expired", cluster.site_of(doomed, first), doomed)
        agent.stop()
        (agent.credentials_dir / "node-password").unlink()
        drop_option(agent, "--token-file")
        agent.command[agent.command.index("--server") + 1] = first.url
        drop_option(doomed, "--cert-lifetime")
        cluster.wait_until_ready(doomed.restart())
        agent.start().wait_until_connected()
        files = ("serving-kubelet.crt", "client-kubelet.crt", "client-kube-proxy.crt")
        end = min(Certificate(agent.credentials_dir / each).expiry() for each in files).timestamp()
        self.faults["expired"] = Fault("certificate-expired", end, end)

    def kill_a_kubelet(self):
        with self.fault("kubelet-silent", "dead-kubelet", after=KUBELET_GRACE):
            cluster.nodes["dead-kubelet"].machine.kill("kubelet")

    def stop_and_kill_agents(self):
        (stopped, _), (killed, _) = self.join("stopped", first), self.join("killed", second)
        with self.fault("agent-stopped", "stopped"):
            stopped.stop()
        with self.fault("link-closed", "killed"):
            killed.kill()

    def cut_a_link(self):
        _, host = self.join("cut", second)
        with self.fault("link-silent", "cut", before=PING):
            self.enterContext(partitioned(host.router.namespace))

    def cut_a_site(self):
        hosts = cluster.network.add_site([f"192.168.1.{10 + number}" for number in range(3)])
        for name, host in zip(SITE, hosts):
            cluster.join_without_kubelet(name, host, first)
        self.site_address = hosts[0].public_address
        with self.fault("link-silent", *SITE, before=PING):
            self.enterContext(partitioned(hosts[0].router.namespace))

    def flap_a_link(self):
        agent, host = self.join("flapping", first)

        def flap(count):
            host.namespace.ip("link set dev eth0 down")
            agent.wait_for_log("may be dead", count=count)
            host.namespace.ip("link set dev eth0 up", "route add default via 192.168.1.1")
            agent.wait_until_connected(count + 1)
            first.wait_for_log("node flapping disconnected", count=count)

        with self.fault("flapping", "flapping"):
            flap(1)
        flap(2)
        flap(3)

    def set_a_clock_wrong(self):
        offset = cluster.directory / "offset"
        offset.write_text("+0")
        (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
        env = {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(offset),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }
        self.join("wrong-clock", second, env=env)
        with self.fault("wrong-clock", "wrong-clock", after=PING + 1):
            offset.write_text("+2h")

    def clone_a_node(self):
        original, _ = self.join("cloned", first)
        data_dir = shutil.copytree(original.data_dir, cluster.directory / "copy/postern")
        clone = Agent(data_dir, second.url, prefix=cluster.site_of(second).namespace.prefix)
        with self.fault("duplicate-agent", "cloned"):
            cluster.supervise(clone).wait_for_log("another agent is connected")

    def lose_a_server(self):
        for name in ORPHANS:
            self.join(name, doomed)
        wait_until("the news", lambda: "version" in first.nodes()[ORPHANS[-1]])
        with self.fault("server-lost", *ORPHANS, before=HEARTBEAT):
            doomed.kill()

    def settled_diagnoses(self):
        """Waits until both servers know each fault, and agree."""
        causes = {name: fault.cause for name, fault in self.faults.items()}

        def agreed():
            ours, theirs = (
                {name: node["diagnosis"] for name, node in server.nodes().items()}
                for server in (first, second)
            )
            self.assertEqual(ours.pop("well")["health"], "ok")
            self.assertEqual({name: each.get("cause") for name, each in ours.items()}, causes)
            # Its tunnel outlasts its certificate by a moment, in which it is only unwell.
            self.assertEqual(ours["expired"]["health"], "down")
            self.assertEqual(ours, {name: theirs[name] for name in causes})
            return ours

        return wait_until("each fault to be known", agreed, timeout=120)

    def assert_true(self, diagnoses):
        for name, (_, earliest, latest) in self.faults.items():
            since = seconds_of(diagnoses[name]["since"])
            self.assertTrue(earliest <= since <= latest, f"{name}: {earliest} {since} {latest}")
        together = {}
        for name, found in diagnoses.items():
            if outage := found.get("outage"):
                key = outage["kind"], outage["place"], outage["id"]
                together.setdefault(key, []).append(name)
        self.assertCountEqual(
            [(kind, place, tuple(names)) for (kind, place, _), names in together.items()],
            [
                ("address", self.site_address, SITE),
                ("server", doomed.url.removeprefix("https://"), ORPHANS),
            ],
        )

    def assert_page_and_doctor_say(self, diagnoses, server):
        def gist(found):
            return {
                name: (each["cause"], seconds_of(each["since"]))
                for name, each in found.items()
                if "cause" in each
            }

        result = server.admin("doctor", "--all", "-o", "json", check=False)
        self.assertEqual(result.returncode, 1, result.stderr)
        items = json.loads(result.stdout)["items"]
        self.assertEqual(gist({item["node"]: item["diagnosis"] for item in items}), gist(diagnoses))
        with cluster.control.entered():
            self.assertEqual(gist(problems_shown(server)), gist(diagnoses))

    def assert_alerts_say(self, diagnoses):
        """promtool's time begins at 0, so the timestamps move back to suit it."""
        start = int(min(fault.earliest for fault in self.faults.values())) - 1
        scraped = []
        for server in first, second:
            target = f'{{job="postern-nodes",instance="{server.port}",'
            metrics = Metrics(cluster.client_of(server, self.admin), "/postern/metrics/nodes")
            for series, value in metrics.series().items():
                value -= start if "_timestamp_seconds{" in series else 0
                scraped.append({"series": series.replace("{", target, 1), "values": f"{value}x20"})

        def sample(value, **labels):
            pairs = ",".join(f"{name}={json.dumps(text)}" for name, text in labels.items())
            return {"labels": f"{{{pairs}}}", "value": value}

        firing, problems = {}, []
        for name, found in diagnoses.items():
            cause, since = found["cause"], seconds_of(found["since"]) - start
            problems.append(sample(since, node=name, cause=cause, next=found["next"]))
            if outage := found.get("outage", {}).get("id"):
                firing[outage] = sample(1, alertname="PosternNodesLostTogether", outage=outage)
            else:
                alert = ALERT_OF.get(cause, "PosternNodeDown")
                firing[name] = sample(1, alertname=alert, node=name, cause=cause)
        expected = {
            'count by (alertname, node, cause, outage) (ALERTS{alertstate="firing"})': [
                *firing.values()
            ],
            "sum by (node, cause, next) (node:postern_problem_timestamp_seconds:latest)": problems,
        }
        checks = [
            {"expr": query, "eval_time": "20m", "exp_samples": samples}
            for query, samples in expected.items()
        ]
        case = {"interval": "1m", "input_series": scraped, "promql_expr_test": checks}
        rules = [str(REPOSITORY / "deploy/prometheus/alerts.yml")]
        path = cluster.directory / "alerts_test.json"
        path.write_text(json.dumps({"rule_files": rules, "tests": [case]}))
        run("promtool", "test", "rules", path)

    def assert_all_agree(self):
        diagnoses = self.settled_diagnoses()
        self.assert_true(diagnoses)
        self.assert_alerts_say(diagnoses)
        for server in first, second:
            self.assert_page_and_doctor_say(diagnoses, server)
        return {name: found["since"] for name, found in diagnoses.items()}

    def test_each_is_named_with_its_cause_and_time_also_after_the_servers_restart(self):
        self.let_a_certificate_expire()
        self.kill_a_kubelet()
        self.cut_a_link()
        self.cut_a_site()
        self.stop_and_kill_agents()
        self.flap_a_link()
        self.set_a_clock_wrong()
        self.clone_a_node()
        self.lose_a_server()
        times = self.assert_all_agree()

        # Neither can then have it from the other's memory.
        second.kill()
        first.restart()
        second.start()
        for server in first, second:
            cluster.wait_until_ready(server)
        self.assertEqual(self.assert_all_agree(), times)
