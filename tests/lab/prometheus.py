"""A stock Prometheus beside the control plane, set up as deploy/prometheus/ says."""

import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlencode

from tests.harness.postern import REPOSITORY
from tests.harness.process import Daemon
from tests.harness.wait import DEFAULT_TIMEOUT
from tests.lab import tools
from tests.lab.cluster import Cluster
from tests.lab.network import CONTROL_ADDRESS, POSTERN_PORT

_SHIPPED = REPOSITORY / "deploy/prometheus"
_SHIPPED_ADDRESS = "kubernetes.default.svc:443"
_SHIPPED_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount"
_PORT = 9090


class Prometheus(Daemon):
    def __init__(self, cluster: Cluster) -> None:
        self._network = cluster.control
        directory = cluster.directory / "prometheus"
        directory.mkdir()

        cluster.kubectl.run("create", "--validate=false", "-f", _SHIPPED / "rbac.yaml")
        token = cluster.kubectl.output("create", "token", "prometheus", "--namespace=monitoring")
        (directory / "token").write_text(token)
        (directory / "ca.crt").symlink_to(cluster.server_ca.certificate)
        config = directory / "prometheus.yml"
        config.write_text(
            (_SHIPPED / config.name)
            .read_text()
            .replace(_SHIPPED_ADDRESS, f"{CONTROL_ADDRESS}:{POSTERN_PORT}")
            .replace(_SHIPPED_FOLDER, str(directory))
        )
        flags = (
            f"--config.file={config}",
            f"--storage.tsdb.path={directory}/data",
            f"--web.listen-address=127.0.0.1:{_PORT}",
        )
        log_path = directory / "prometheus.log"
        super().__init__([tools.prometheus(), *flags], log_path, prefix=self._network.prefix)

    def labels(self, query: str) -> list[dict[str, str]]:
        """The labels of each series that a PromQL query gives."""
        self.assert_running()
        connection = HTTPConnection("127.0.0.1", _PORT, timeout=DEFAULT_TIMEOUT)
        with closing(connection), self._network.entered():
            connection.request("GET", f"/api/v1/query?{urlencode({'query': query})}")
            answer = json.load(connection.getresponse())
        return [series["metric"] for series in answer["data"]["result"]]
