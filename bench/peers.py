"""The ways to reach the target that are compared."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

from bench import haproxy, haproxy_process, openssh
from bench.names import DIRECT, HAPROXY, HAPROXY_64K, NO_RESUME, OPENSSH, OPENSSH_TTY, POSTERN
from bench.tunnel import NODE_NAME, Peer, Site, Tunnel
from tests.harness.postern import Agent, Server


def running_proxy(description: str) -> Peer:
    """A CONNECT proxy that someone else runs: NAME=ADDRESS[,host=H][,server=PID][,agent=PID]."""
    (name, address), *options = (item.split("=", 1) for item in description.split(","))
    if name in BUILT_IN or any(key not in ("host", "server", "agent") for key, _ in options):
        raise ValueError(description)
    host = dict(options).get("host", "127.0.0.1")
    server_pids = tuple(int(value) for key, value in options if key == "server")
    agent_pids = tuple(int(value) for key, value in options if key == "agent")

    def start(site: Site) -> AbstractContextManager[Tunnel]:
        return nullcontext(Tunnel(address, f"{host}:{site.target_port}", server_pids, agent_pids))

    return Peer(name, start, loopback_only=True)


@contextmanager
def _start_direct(site: Site) -> Iterator[Tunnel]:
    yield Tunnel(f"{site.link.node.address}:{site.target_port}")


@contextmanager
def _start_postern(site: Site, flags: tuple[str, ...] = ()) -> Iterator[Tunnel]:
    near, far = site.link.server, site.link.node
    listen, options = f"{near.address}:0", (*site.server_flags, *flags)
    server = Server(site.folder / "server", *options, listen=listen, prefix=near.prefix)
    with server:
        agent = Agent(
            site.folder / "agent",
            server.url,
            *("--token-file", server.token_file),
            *("--node-name", NODE_NAME),
            *("--allow", f"127.0.0.1:{site.target_port}"),
            prefix=far.prefix,
        )
        with agent:
            agent.wait_until_connected()
            yield Tunnel(
                server.egress_socket,
                f"{NODE_NAME}:{site.target_port}",
                server_pids=(server.pid,),
                agent_pids=(agent.pid,),
                postern=server,
            )


BUILT_IN = {
    peer.name: peer
    for peer in (
        Peer(DIRECT, _start_direct),
        Peer(POSTERN, _start_postern),
        Peer(OPENSSH, openssh.start),
        Peer(OPENSSH_TTY, partial(openssh.start, terminal=True), tuned=True),
        Peer(HAPROXY, haproxy.start),
        Peer(HAPROXY_64K, partial(haproxy.start, buffer=haproxy_process.LARGE_BUFFER), tuned=True),
        Peer(NO_RESUME, partial(_start_postern, flags=("--resume-timeout", "0")), guest=True),
    )
}
