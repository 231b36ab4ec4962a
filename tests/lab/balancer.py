"""A stock HAProxy that passes TLS through to whichever servers are ready."""

import csv
import socket
from collections.abc import Mapping
from pathlib import Path

from tests.harness.netns import Namespace
from tests.harness.process import Daemon
from tests.lab.network import POSTERN_PORT

# It never ends a connection itself, so it is Postern that must notice a server that is gone.
_CONFIG = """
global
  maxconn 1000
  nbthread 1
  stats socket {stats}
listen postern
  mode tcp
  bind :{port}
  balance roundrobin
  timeout connect 2s
  timeout check 5s
  timeout client 1h
  timeout server 1h
  retries 3
  option redispatch 1
  option httpchk GET /postern/readyz
  default-server check check-ssl verify none inter 1s fall 2 rise 1
"""


class Balancer(Daemon):
    def __init__(self, directory: Path, network: Namespace, servers: Mapping[str, str]) -> None:
        """`servers` has the address of each, by name."""
        directory.mkdir()
        self._stats = directory / "stats.sock"
        config = directory / "haproxy.cfg"
        config.write_text(
            _CONFIG.format(stats=self._stats, port=POSTERN_PORT)
            + "".join(f"  server {name} {host}:{POSTERN_PORT}\n" for name, host in servers.items())
        )
        command = ("haproxy", "-db", "-f", config)
        super().__init__(command, directory / "haproxy.log", prefix=network.prefix)

    def in_use(self) -> set[str]:
        """The names of the servers that passed their latest check."""
        self.assert_running()
        with socket.socket(socket.AF_UNIX) as stats:
            stats.connect(str(self._stats))
            stats.sendall(b"show stat\n")
            with stats.makefile() as table:
                rows = list(csv.DictReader(table))
        passed = (row for row in rows if row["check_status"].endswith("L7OK"))
        return {row["svname"] for row in passed if row["status"] == "UP"}
