"""`make cluster-demo`: two real nodes behind NAT, which kubectl and each other's pods reach."""

import sys

from tests.harness.narration import perform, say, show
from tests.harness.process import Daemon
from tests.harness.wait import wait_until
from tests.lab import tools
from tests.lab.cluster import KEPT_LOGS
from tests.lab.https import fetch_through
from tests.lab.joined_cluster import SHOPS
from tests.lab.network import CONTROL_ADDRESS, POSTERN_PORT, PRIVATE_ADDRESS
from tests.lab.pod_network_cluster import PodNetworkCluster
from tests.lab.workloads import WEB_PORT, service, web_pod

_NODE_COLUMNS = (
    "NAME:.metadata.name,"
    'READY:.status.conditions[?(@.type=="Ready")].status,'
    "ADDRESS:.status.addresses[0].address"
)


def kubectl(cluster: PodNetworkCluster, *arguments: str) -> None:
    show(cluster.directory, ["kubectl", *arguments])
    answer = wait_until("its answer", lambda: cluster.kubectl.output(*arguments), timeout=120)
    print(answer, end="", flush=True)


def bring_up(cluster: PodNetworkCluster) -> None:
    say("Postern starts first, and makes the CAs and the join token.")
    cluster.start_postern()
    show(cluster.directory, cluster.server.command, background=True)

    say(f"A stock Kubernetes {tools.VERSION} starts, with the flags of `postern apiserver-flags`.")
    cluster.start_control_plane()

    say(
        f"Two nodes join. Both are at {PRIVATE_ADDRESS}, each behind a masquerading router\n"
        f"# that lets out nothing but {CONTROL_ADDRESS}:{POSTERN_PORT}, and lets in nothing."
    )
    cluster.join_shops()
    for agent in cluster.agents.values():
        show(cluster.directory, agent.command, background=True)
    kubectl(cluster, "get", "nodes", "-o", f"custom-columns={_NODE_COLUMNS}")


def reach_pods(cluster: PodNetworkCluster) -> None:
    say("Each node runs a pod. From here on, every command would fail without the tunnels.")
    cluster.run_pods(*(web_pod(f"web-{shop}", shop) for shop in SHOPS))
    for shop in SHOPS:
        kubectl(cluster, "logs", f"web-{shop}")
    pod = f"web-{SHOPS[0]}"
    kubectl(cluster, "exec", pod, "--", "ip", "-4", "address", "show", "eth0")

    arguments = ("port-forward", pod, str(WEB_PORT))
    show(cluster.directory, ["kubectl", *arguments], background=True)
    with Daemon(cluster.kubectl.command(*arguments), cluster.directory / "forward.log") as forward:
        print(f"GET http://127.0.0.1:{WEB_PORT}/")
        print(fetch_through(forward, cluster.control), end="")


def cross_sites(cluster: PodNetworkCluster) -> None:
    say("`postern addons` puts DNS on each node, and registers the metrics API.")
    cluster.install_addons()
    here, there = (f"web-{shop}" for shop in SHOPS)
    cluster.kubectl.create(service(there, WEB_PORT))

    say("A pod in one shop reaches a pod in the other, and its Service by name.")
    address = cluster.kubectl.json("get", "pod", there)["status"]["podIP"]
    kubectl(cluster, "exec", here, "--", "ping", "-c2", address)
    kubectl(cluster, "exec", here, "--", "wget", "-qO-", f"http://{there}:{WEB_PORT}")

    say("Postern measures the kubelets through the tunnels.")
    for subject in ("node", SHOPS[1]), ("pod", there):
        kubectl(cluster, "top", *subject)

    say("What Postern knows of the nodes.")
    for words in ("node", "list"), ("doctor", SHOPS[0]):
        show(cluster.directory, ["postern", *words, "--data-dir", cluster.server.data_dir])
        print(cluster.server.admin(*words).stdout, end="")


def demo() -> None:
    with PodNetworkCluster() as cluster:
        bring_up(cluster)
        reach_pods(cluster)
        cross_sites(cluster)
    say(f"The cluster is gone. Its logs are in {KEPT_LOGS}.")


def main() -> int:
    if obstacle := tools.obstacle():
        print(obstacle, file=sys.stderr)
        return 1
    return perform(demo)


if __name__ == "__main__":
    sys.exit(main())
