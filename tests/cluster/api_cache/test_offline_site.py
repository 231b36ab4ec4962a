"""A shop with an API cache loses its link, and its power, beside a shop with none."""

import json
import sys
import time

from tests.cluster.support import ClusterTest, cluster_for_module, run_web_pods, web
from tests.harness.wait import wait_until
from tests.lab.offline_cluster import CACHED, PLAIN, OfflineCluster, sound_report, values_for
from tests.lab.workloads import pod

SECRET = "open-sesame-4711"
UNREACHABLE = "node.kubernetes.io/unreachable"


def setUpModule():
    global cluster
    cluster = cluster_for_module(OfflineCluster)
    cluster.start_postern()
    cluster.apiserver_flags.append("--default-unreachable-toleration-seconds=2")
    cluster.start_control_plane("--node-monitor-grace-period=30s", "--node-monitor-period=1s")
    cluster.join_shops()
    cluster.install_addons()
    run_web_pods(cluster, [CACHED, PLAIN])
    own_toleration = pod("impatient", CACHED, "sleep", "inf")
    own_toleration["spec"]["tolerations"] = [
        {"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 6}
    ]
    till = cluster.reporting_pod("till", CACHED, web(CACHED))
    cluster.run_pods(*values_for("till", SECRET, "before"), till, own_toleration)


def wait_for_report(setting, timeout=60):
    """Returns when the pod started."""

    def report():
        started, *rest = cluster.report_of(CACHED)
        assert rest == sound_report(CACHED, SECRET, setting), rest
        return started

    return wait_until("the till to work", report, timeout)


def is_evicted(name):
    found = cluster.kubectl.output("get", "pod", name, "--ignore-not-found", "-o", "json")
    return not found or "deletionTimestamp" in json.loads(found)["metadata"]


def restarts():
    pods = cluster.kubectl.json("get", "pods", "-A", f"--field-selector=spec.nodeName={CACHED}")
    return {
        each["metadata"]["name"]: each["status"]["containerStatuses"][0]["restartCount"]
        for each in pods["items"]
    }


class Story(ClusterTest):
    def test_1_a_reboot_with_no_link_and_the_links_return(self):
        wait_for_report("before")
        files = list(cluster.agents[CACHED].credentials_dir.glob("api-cache.db*"))
        self.assertFalse([file for file in files if SECRET.encode() in file.read_bytes()])
        with cluster.link_cut(CACHED):
            wait_until("the eviction", lambda: is_evicted("impatient"), timeout=120)
            self.assertFalse(is_evicted("till"))
            self.assertRaises(LookupError, self.kubectl.is_ready, f"node/{CACHED}")
            self.kubectl.run("patch", "configmap", "till", "-p", '{"data": {"value": "after\\n"}}')

            cluster.reboot(CACHED)
            booted = time.monotonic()
            cluster.forget_report_of(CACHED)
            started = wait_for_report("before", timeout=180)
            print(f"the till worked {time.monotonic() - booted:.1f} s after boot", file=sys.stderr)

        # The kubelet would otherwise take a minute or two to look at the pod's volumes.
        def has_changed():
            self.kubectl.run("annotate", "--overwrite", "pod", "till", f"nudge={time.time()}")
            return cluster.report_of(CACHED)[2] == "after"

        wait_until("the change to arrive", has_changed, timeout=120)
        gone = ("get", "pod", "impatient", "--ignore-not-found")
        wait_until("the evicted pod to go", lambda: not self.kubectl.output(*gone), timeout=120)
        wait_until("one restart each", lambda: set(restarts().values()) == {1}, timeout=120)
        self.assertEqual(wait_for_report("after"), started)

    def test_2_a_pod_on_a_plain_node_is_evicted(self):
        with cluster.link_cut(PLAIN):
            wait_until("the eviction", lambda: is_evicted(web(PLAIN)), timeout=120)
        self.assertEqual(set(restarts().values()), {1})

    def test_3_revoking_the_node_frees_its_pods_and_wipes_its_cache(self):
        agent = cluster.agents[CACHED]
        with cluster.link_cut(CACHED):
            cluster.server.admin("node", "revoke", CACHED)
            wait_until("the eviction", lambda: is_evicted("till"))
        agent.wait_for_log("wiping the API cache", timeout=120)
        wait_until("the file to go", lambda: not (agent.credentials_dir / "api-cache.db").exists())
