"""One long outage of a real cluster's nodes, and how long each kubectl command lasts in it.

    python3 -m tests.soak.outages [--seconds 190]

It fails if a command loses or repeats a byte, or is cut and exits 0, or an idle exec or an SSH
login ends. In an outage of up to 30 s, no command may end.
"""

import argparse
import shlex
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack

from tests.harness.narration import say
from tests.harness.postern import Agent, binary
from tests.harness.process import Argument, words
from tests.lab import tools
from tests.lab.joined_cluster import SHOPS, JoinedCluster
from tests.lab.long_commands import SPDY, Lines, LongCommand, LongCommands
from tests.lab.network import Host, partitioned
from tests.peers.sshd import USER, Sshd, new_ssh_key, public_key

# The API server's requests to one kubelet share a connection, so an idle log needs its own node.
BUSY_SHOP, QUIET_SHOP = SHOPS
SSH_PORT = 22
MEGABITS = 16  # So that the copies are still under way when the link goes.
TYPING, FLOOD = 2, 16_384  # Widths of lines. A flood fills every buffer on the way.
SECONDS_IDLE = 29  # The worst moment for an idle log: the API server is about to ping.
MUST_LAST = ("exec-idle", "exec-silent", "ssh")
SECONDS_THAT_ALL_LAST = 30
WHOLE, WRONG = "whole", "WRONG"


class ShopsWithSsh(JoinedCluster):
    def join(self, name: str, host: Host, *options: Argument) -> Agent:
        return super().join(name, host, "--allow", SSH_PORT, *options)


def start_logins(cluster: JoinedCluster, start: LongCommands) -> list[Lines]:
    folder, node = cluster.directory / "ssh", cluster.nodes[BUSY_SHOP]
    sshd = cluster.supervise(Sshd(folder, port=SSH_PORT, prefix=node.host.namespace.prefix))
    key, known_hosts = new_ssh_key(folder / "key"), folder / "known_hosts"
    sshd.authorized_keys.write_text(public_key(key))
    known_hosts.write_text(f"{node.name} {public_key(sshd.host_key)}\n")
    connect = words(binary(), "connect", "%h:%p", "--data-dir", cluster.server.data_dir)
    options = (
        f"-oProxyCommand={shlex.join(connect)}",
        f"-oUserKnownHostsFile={known_hosts}",
        "-oBatchMode=yes",
    )
    ssh = words(*cluster.control.prefix, "ssh", "-F", "none", "-i", key, *options)
    # Remarks must not pass for lines of the session.
    remarks = folder / "ssh.log"
    login = words("sh", "-c", 'exec "$@" 2>>"$0"', remarks, *ssh, f"{USER}@{node.name}", "cat")
    idle, typing = (start.echoing(f"ssh-{name}", login) for name in ("idle", "typing"))
    return [idle, typing.keep_busy(TYPING)]


def start_commands(
    cluster: JoinedCluster, busy: LongCommands, quiet: LongCommands
) -> list[LongCommand]:
    commands: list[LongCommand] = [*start_logins(cluster, busy), busy.logs("logs-busy").keep_busy()]
    protocols: dict[str, dict[str, str]] = {"websocket": {}, "spdy": SPDY}
    for protocol, env in protocols.items():
        commands += [
            quiet.exec(f"exec-idle-{protocol}", env),
            quiet.exec_without_input(f"exec-silent-{protocol}", env),
            busy.exec(f"exec-typing-{protocol}", env).keep_busy(TYPING),
            busy.exec_without_input(f"exec-output-{protocol}", env).keep_busy(FLOOD),
            quiet.port_forward(f"port-forward-idle-{protocol}", env),
            busy.port_forward(f"port-forward-light-{protocol}", env).keep_busy(),
            quiet.port_forward(f"port-forward-flood-{protocol}", env).keep_busy(FLOOD),
        ]
    for protocol, env in protocols.items():
        commands += [
            busy.copy_to_pod(f"cp-to-pod-{protocol}", env),
            busy.copy_from_pod(f"cp-from-pod-{protocol}", env),
        ]
    return [*commands, quiet.logs("logs-idle")]


def watch(commands: Sequence[LongCommand], seconds: float) -> dict[str, str]:
    """Returns how each one ended, of those that did in that time."""
    endings: dict[str, str] = {}
    began = time.monotonic()
    while (elapsed := time.monotonic() - began) < seconds:
        for command in commands:
            if command.name not in endings and not command.process.running:
                endings[command.name] = ending_of(command, f"after {elapsed:.1f} s")
        time.sleep(0.1)
    return endings


def ending_of(command: LongCommand, when: str) -> str:
    if command.process.wait_for_exit() == 0:
        return f"{WRONG}: it reported success {when}"
    last_line = command.process.log_tail().rpartition("\n")[2]
    return f"failed {when}: {last_line[-200:]}"


def outcome_of(survivor: LongCommand) -> str:
    try:
        survivor.finish()
    except (AssertionError, OSError) as error:
        if survivor.process.running:
            return f"{WRONG}: {error}"
        return ending_of(survivor, "once the link was back")
    return WHOLE


def measure(seconds: float) -> list[str]:
    """Prints how each command fared, and returns the names of those that ended wrongly."""
    with ShopsWithSsh() as cluster, ExitStack() as cleanup:
        say("Starting a cluster with two nodes behind NAT, and the commands.")
        cluster.start_postern()
        cluster.start_control_plane()
        cluster.join_shops()
        busy, quiet = (
            cleanup.enter_context(LongCommands(cluster, cluster.kubectl, shop)) for shop in SHOPS
        )
        with ExitStack() as faults:
            routers = [node.host.router for node in cluster.nodes.values() if node.host.router]
            for router in routers:
                faults.enter_context(router.slowed(MEGABITS))
            commands = start_commands(cluster, busy, quiet)
            time.sleep(SECONDS_IDLE)
            say(f"Dropping every packet for {seconds:g} s.")
            for router in routers:
                faults.enter_context(partitioned(router.namespace))
            outcomes = watch(commands, seconds)
        for command in commands:
            if command.name not in outcomes:
                outcomes[command.name] = outcome_of(command)
            print(f"{command.name:30} {outcomes[command.name]}", flush=True)
    must_last = MUST_LAST if seconds > SECONDS_THAT_ALL_LAST else ("",)
    return [
        name
        for name, outcome in outcomes.items()
        if outcome.startswith(WRONG) or (name.startswith(must_last) and outcome != WHOLE)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=float, default=190, help="the length of the outage")
    seconds = parser.parse_args().seconds
    if obstacle := tools.obstacle():
        print(obstacle, file=sys.stderr)
        return 1
    failed = measure(seconds)
    if failed:
        print(f"These ended wrongly: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
