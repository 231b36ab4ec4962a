"""What `postern addons` prints, with an image of the lab's own CoreDNS."""

from tests.harness.postern import postern
from tests.harness.process import Argument
from tests.harness.wait import wait_until
from tests.lab import tools
from tests.lab.cluster import RANGES, Cluster
from tests.lab.image import write_image_of


def install(cluster: Cluster, *options: Argument) -> None:
    """Applies it for a server with these options, and waits until every node's DNS is Ready."""
    archive = cluster.directory / "coredns.tar"
    image = write_image_of(tools.coredns(), archive)
    for node in cluster.nodes.values():
        node.import_image(archive)
    printed = postern("addons", *RANGES, "--dns-image", image, *options).stdout
    cluster.kubectl.run("apply", "-f", "-", stdin=printed)

    def ready() -> bool:
        daemon_set = cluster.kubectl.json("get", "-n", "kube-system", "daemonset", "coredns-local")
        status = daemon_set["status"]
        assert status["numberReady"] >= len(cluster.nodes), status
        return True

    wait_until("every node's DNS to be Ready", ready, timeout=180)
