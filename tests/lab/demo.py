"""`make cluster-demo`: kubectl reaches two real nodes behind NAT, through Postern."""

import shlex
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from tests.harness.postern import binary
from tests.harness.process import Daemon
from tests.lab import tools
from tests.lab.cluster import KEPT_LOGS
from tests.lab.https import fetch_through
from tests.lab.joined_cluster import SHOPS, JoinedCluster
from tests.lab.network import CONTROL_ADDRESS, POSTERN_PORT, PRIVATE_ADDRESS
from tests.lab.workloads import WEB_PORT, web_pod

_NODE_COLUMNS = (
    "NAME:.metadata.name,"
    'READY:.status.conditions[?(@.type=="Ready")].status,'
    "ADDRESS:.status.addresses[0].address"
)


def say(text: str) -> None:
    print(f"\n# {text}", flush=True)


def show(cluster: JoinedCluster, command: Sequence[str], *, background: bool = False) -> None:
    """Prints a command as its user would type it, without the lab's long paths."""
    line = shlex.join([Path(command[0]).name, *command[1:]]).replace(f"{cluster.directory}/", "")
    print(f"$ {line}{' &' if background else ''}", flush=True)


def kubectl(cluster: JoinedCluster, *arguments: str) -> None:
    show(cluster, ["kubectl", *arguments])
    print(cluster.kubectl.output(*arguments), end="", flush=True)


def bring_up(cluster: JoinedCluster) -> None:
    say("Postern starts first, and makes the CAs and the join token.")
    cluster.start_postern()
    show(cluster, cluster.server.command, background=True)

    say(f"A stock Kubernetes {tools.VERSION} starts, with the flags of `postern apiserver-flags`.")
    cluster.start_control_plane()

    say(
        f"Two nodes join. Both are at {PRIVATE_ADDRESS}, each behind a masquerading router\n"
        f"# that lets out nothing but {CONTROL_ADDRESS}:{POSTERN_PORT}, and lets in nothing."
    )
    cluster.join_shops()
    for agent in cluster.agents.values():
        show(cluster, agent.command, background=True)
    kubectl(cluster, "get", "nodes", "-o", f"custom-columns={_NODE_COLUMNS}")


def reach_pods(cluster: JoinedCluster) -> None:
    say("Each node runs a pod. From here on, every command would fail without the tunnels.")
    cluster.run_pods(*(web_pod(f"web-{shop}", shop) for shop in SHOPS))
    for shop in SHOPS:
        kubectl(cluster, "logs", f"web-{shop}")
    pod = f"web-{SHOPS[0]}"
    kubectl(cluster, "exec", pod, "--", "ip", "-4", "address", "show", "eth0")

    arguments = ("port-forward", pod, str(WEB_PORT))
    show(cluster, ["kubectl", *arguments], background=True)
    with Daemon(cluster.kubectl.command(*arguments), cluster.directory / "forward.log") as forward:
        print(f"GET http://127.0.0.1:{WEB_PORT}/")
        print(fetch_through(forward, cluster.control), end="")

    say("What Postern knows of them.")
    show(cluster, ["postern", "node", "list", "--data-dir", str(cluster.server.data_dir)])
    print(cluster.server.admin("node", "list").stdout, end="")


def main() -> int:
    if obstacle := tools.obstacle():
        print(obstacle, file=sys.stderr)
        return 1
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        binary()
        with JoinedCluster() as cluster:
            bring_up(cluster)
            reach_pods(cluster)
    except KeyboardInterrupt:
        return 130
    except (AssertionError, FileNotFoundError) as error:
        print(f"The demo failed: {error}", file=sys.stderr)
        return 1
    say(f"The cluster is gone. Its logs are in {KEPT_LOGS}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
