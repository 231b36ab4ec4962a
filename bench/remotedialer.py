"""One remotedialer client, attached to Postern's server or to another.

The user supplies both programs. docs/development/benchmarks.md gives their command lines.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.tunnel import NODE_NAME, Programs, Site, Tunnel, wait_for_socket
from tests.harness.certificates import Authority
from tests.harness.ports import free_port
from tests.harness.postern import Agent, Server
from tests.harness.process import Daemon, words

VARIABLE = "BENCH_REMOTEDIALER"

_PATH = "/v1-k3s/connect"


@contextmanager
def start_postern(site: Site) -> Iterator[Tunnel]:
    allow = "--remotedialer-allow", site.target_port
    with Server(site.folder / "server", *allow, *site.server_flags) as server:
        # Postern's agent only fetches the node's certificate.
        identity = "--token-file", server.token_file, "--node-name", NODE_NAME
        with Agent(site.folder / "agent", server.url, *identity) as agent:
            agent.wait_until_connected()
        names = "client-kubelet.crt", "client-kubelet.key", "server-ca.crt"
        files = (agent.credentials_dir / name for name in names)
        command = words(_programs(site).client, f"wss://127.0.0.1:{server.port}{_PATH}", *files)
        with Daemon(command, site.folder / "client.log") as client:
            yield _tunnel(site, server.egress_socket, server, client)


@contextmanager
def start(site: Site) -> Iterator[Tunnel]:
    programs, folder, port = _programs(site), site.folder, free_port()
    ca = Authority.create(folder, "ca")
    serving = ca.issue(folder / "server.pem", "/CN=server", dns_name="localhost")
    node = ca.issue(folder / "node.pem", f"/O=system:nodes/CN=system:node:{NODE_NAME}")
    front = folder / "front.sock"

    serve = words(programs.server, f"127.0.0.1:{port}", serving, serving, ca.certificate, front)
    attach = words(programs.client, f"wss://localhost:{port}{_PATH}", node, node, ca.certificate)
    with Daemon(serve, folder / "server.log") as server:
        wait_for_socket(front, server)
        with Daemon(attach, folder / "client.log") as client:
            yield _tunnel(site, front, server, client)


def _programs(site: Site) -> Programs:
    assert site.remotedialer, "no remotedialer programs were named"
    return site.remotedialer


def _tunnel(site: Site, front: Path, server: Daemon, client: Daemon) -> Tunnel:
    return Tunnel(front, f"{NODE_NAME}:{site.target_port}", (server.pid,), (client.pid,))
