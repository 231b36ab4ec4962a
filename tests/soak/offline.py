"""Keeps a site offline for a quarter of an hour, with Kubernetes' stock timers."""

import argparse
import sys
import time

from tests.cluster.support import run_web_pods, web
from tests.harness.wait import wait_until
from tests.lab import tools
from tests.lab.offline_cluster import CACHED, OfflineCluster, sound_report, values_for


def start_of_sound_till(cluster: OfflineCluster) -> str:
    """From a report that is written after this call."""
    cluster.forget_report_of(CACHED)

    def report() -> str:
        started, *rest = cluster.report_of(CACHED)
        assert rest == sound_report(CACHED, "secret", "setting"), rest
        return started

    return wait_until("the till to work", report, timeout=120)


def stay_offline(cluster: OfflineCluster, minutes: float) -> None:
    cluster.start_postern()
    cluster.start_control_plane()
    cluster.join_shops()
    cluster.install_addons()
    run_web_pods(cluster, [CACHED])
    till = cluster.reporting_pod("till", CACHED, web(CACHED))
    cluster.run_pods(*values_for("till", "secret", "setting"), till)
    wait_until("a report", lambda: cluster.report_of(CACHED))
    start_of_sound_till(cluster)

    with cluster.link_cut(CACHED):
        time.sleep(30)
        cluster.reboot(CACHED)  # A kubelet that never reached a server is the likelier to give up.
        started, end = start_of_sound_till(cluster), time.monotonic() + 60 * minutes
        while time.monotonic() < end:
            time.sleep(10)
            cluster.nodes[CACHED].machine.assert_healthy()
            assert start_of_sound_till(cluster) == started, "the till has restarted"
        assert "deletionTimestamp" not in cluster.pod("till")["metadata"], "the till was evicted"

    cluster.nodes[CACHED].wait_until_ready(cluster.kubectl)
    wait_until("the till to be Ready", lambda: cluster.kubectl.is_ready("pod/till"))
    time.sleep(60)
    assert start_of_sound_till(cluster) == started, "the till has restarted"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tests.soak.offline", description=__doc__)
    parser.add_argument("--minutes", type=float, default=15, help="default: 15")
    options = parser.parse_args()
    if obstacle := tools.obstacle():
        parser.error(obstacle)
    with OfflineCluster() as cluster:
        stay_offline(cluster, options.minutes)
    print(f"the site ran offline for {options.minutes:g} minutes, and no pod restarted")
    return 0


if __name__ == "__main__":
    sys.exit(main())
