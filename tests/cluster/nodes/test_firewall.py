"""`postern node firewall`, and the checks that need a whole host: real nft, packets and systemd.

    pods ── cni0 ── host ── eth0 ── outside: a peer, the controller, a stranger and a far pod
"""

import json
import socket
import tempfile
import unittest
from contextlib import ExitStack
from pathlib import Path

from tests.cluster.nodes.flows import Flow, Flows
from tests.cluster.support import require_lab
from tests.e2e.host_checks import (
    assert_results,
    directly,
    firewall,
    identity,
    link,
    service,
    through_agent,
)
from tests.e2e.streams import End
from tests.e2e.support import NODE, LoopbackTest, files_under
from tests.harness.https import Client
from tests.harness.netns import Namespace
from tests.harness.postern import Agent, Server, postern
from tests.harness.process import Daemon
from tests.harness.wait import wait_until
from tests.lab.systemd_host import SystemdHost, add_unit
from tests.peers.sshd import USER, Sshd, new_ssh_key, public_key

UDP = socket.SOCK_DGRAM
HOST, PEER, CONTROLLER, STRANGER = ((f"192.0.2.{n}", f"2001:db8::{n}") for n in (1, 2, 3, 4))
GATEWAY, POD, TRUSTED_POD = ((f"10.42.0.{n}", f"fd42::{n}") for n in (1, 5, 6))
FAR_POD = ("10.42.1.5", "fd42:0:0:1::5")
API_SERVICE, TO_PEER, TO_HOST, DNS_SERVICE = ((f"10.43.0.{n}", f"fd43::{n}") for n in (1, 2, 3, 4))
LINK_LOCAL, LOCAL_DNS = "169.254.77.7", "169.254.77.53"  # Stand-ins, which no cloud uses.
OPEN, OVERLAY, FOR_PEERS, KUBELET, CLOSED, API, NODE_PORT, CLOSED_NODE_PORT = range(7001, 7009)

RULES = {
    "peers": PEER,
    "controllers": CONTROLLER,
    "podRanges": ("10.42.0.0/16", "fd42::/32"),
    "closedToPods": API_SERVICE,
    "dnsServers": (LOCAL_DNS,),
    "trustedPods": TRUSTED_POD,
    "trustedTcpPorts": (API, FOR_PEERS),
    "trustedUdpPorts": (53,),
    "peerUdpPorts": (OVERLAY,),
    "peerTcpPorts": (FOR_PEERS,),
    "controllerTcpPorts": (KUBELET,),
    "closedTcpPorts": (CLOSED, CLOSED_NODE_PORT),
}
FLAGS = (
    "peer controller pod-range closed-to-pods dns-server trusted-pod trusted-tcp-port "
    "trusted-udp-port peer-udp-port peer-tcp-port controller-tcp-port closed-tcp-port"
).split()
OPTIONS = [f"--{flag}={','.join(map(str, values))}" for flag, values in zip(FLAGS, RULES.values())]
UNIT = "postern-firewall.service"


def setUpModule():
    global inside, outside, pods, host, flows
    require_lab()
    cleanup = unittest.enterModuleContext(ExitStack())
    inside, outside, pods = (cleanup.enter_context(Namespace()) for _ in range(3))
    lay_cables()
    image = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="postern-"))) / "host"
    add_unit(image, "running.service", "ExecStart=sleep inf", enabled=True)
    add_unit(image, "starting.service", "Type=oneshot\nExecStart=sleep inf")
    flushes = (f"Exec{step}=nft flush table inet postern\n" for step in ("Start", "Reload", "Stop"))
    add_unit(image, "nftables.service", "Type=oneshot\nRemainAfterExit=yes\n" + "".join(flushes))
    host = SystemdHost(inside, image, cleanup)

    flows = cleanup.enter_context(Flows())
    for where in inside, outside, pods:
        for port in OPEN, FOR_PEERS, KUBELET, CLOSED, API, 53:
            flows.listen(where, port)
    for where, addresses in (inside, HOST), (outside, (*PEER, *FAR_POD, LINK_LOCAL, LOCAL_DNS)):
        for address in addresses:
            for port in OPEN, OVERLAY, 53:
                flows.echo(where, address, port)
    flows.echo(pods, POD[0], OPEN)
    flows.echo(pods, POD[1], OPEN)


def lay_cables():
    def add(device, *pairs):
        return [
            f"address add {address} dev {device}"
            for v4, v6 in pairs
            for address in (f"{v4}/24", f"{v6}/64 nodad")
        ]

    inside.veth("eth0", outside, "eth0")
    inside.veth("veth0", pods, "eth0")
    forwarding = (f"/proc/sys/net/{family}/conf/all/forwarding" for family in ("ipv4", "ipv6"))
    inside.run("tee", *forwarding, stdin="1")
    inside.ip(
        "link add cni0 up type bridge",
        "link set veth0 master cni0",
        *add("eth0", HOST),
        *add("cni0", GATEWAY),
        "address add fe80::1/64 dev cni0 nodad",
        "address add fe80::1/64 dev eth0 nodad",
        *(f"route add default via {address}" for address in STRANGER),
    )
    outside.ip(
        *add("eth0", PEER, CONTROLLER, STRANGER, FAR_POD),
        *(f"address add {address} dev lo" for address in (LINK_LOCAL, LOCAL_DNS)),
        *(f"route add default via {address}" for address in HOST),
    )
    pods.ip(
        *add("eth0", POD, TRUSTED_POD),
        "address add fe80::5/64 dev eth0 nodad",
        *(f"route add default via {address}" for address in GATEWAY),
    )
    for v, family in enumerate(("ip", "ip6")):
        pod = f"[{POD[v]}]" if v else POD[v]
        node_ports = f"{{ {NODE_PORT}, {CLOSED_NODE_PORT} }}"
        # Each Service leads to what only its own rule closes.
        rules = f"""
            fib daddr type local tcp dport {node_ports} dnat to {pod}:{OPEN}
            {family} daddr {API_SERVICE[v]} dnat to {STRANGER[v]}
            {family} daddr {TO_PEER[v]} dnat to {PEER[v]}
            {family} daddr {TO_HOST[v]} dnat to {HOST[v]}
            {family} daddr {DNS_SERVICE[v]} dnat to {FAR_POD[v]}
        """
        chain = f"chain prerouting {{ type nat hook prerouting priority dstnat; {rules} }}"
        inside.run("nft", "-f", "-", stdin=f"table {family} services {{\n{chain}\n}}\n")


def flows_of(v):
    """Those that pass and those that are dropped. `v` is 0 for IPv4, and 1 for IPv6."""

    def sender(origin, source):
        return lambda target, *rest: Flow(origin, source[v], target[v], *rest)

    pod, trusted, itself = sender(pods, POD), sender(pods, TRUSTED_POD), sender(inside, HOST)
    peer, controller, stranger, far = (
        sender(outside, source) for source in (PEER, CONTROLLER, STRANGER, FAR_POD)
    )
    passing = [
        *(itself(HOST, port) for port in (CLOSED, KUBELET, FOR_PEERS)),
        *(itself(target, OPEN, *kind) for target in (POD, PEER) for kind in ((), (UDP,))),
        itself(STRANGER, CLOSED),
        *(stranger(HOST, port) for port in (OPEN, NODE_PORT)),
        stranger(HOST, OPEN, UDP),
        *(each(HOST, OVERLAY, UDP) for each in (peer, controller)),
        *(each(HOST, FOR_PEERS) for each in (peer, controller, trusted)),
        controller(HOST, KUBELET),
        *(each(POD, CLOSED) for each in (peer, far)),
        peer(POD, OPEN, UDP),
        *(pod(target, CLOSED) for target in (STRANGER, FAR_POD)),
        pod(DNS_SERVICE, 53, UDP),
        pod(DNS_SERVICE, 53),
        *(trusted(target, API) for target in (API_SERVICE, HOST, PEER, TO_PEER, TO_HOST)),
        trusted(HOST, 53, UDP),
    ]
    dropped = [
        stranger(HOST, OVERLAY, UDP),
        stranger(HOST, FOR_PEERS),
        *(each(HOST, KUBELET) for each in (stranger, peer)),
        *(each(HOST, CLOSED) for each in (stranger, controller)),
        *(each(HOST, CLOSED_NODE_PORT) for each in (stranger, controller)),
        stranger(TO_HOST, CLOSED),
        *(pod(target, API) for target in (HOST, GATEWAY, PEER, CONTROLLER, API_SERVICE)),
        *(pod(target, OPEN) for target in (TO_PEER, TO_HOST)),
        *(pod(target, 53, UDP) for target in (HOST, PEER)),
        *(far(HOST, port) for port in (OPEN, NODE_PORT)),
        *(trusted(target, OPEN) for target in (API_SERVICE, HOST, PEER)),
        trusted(HOST, OPEN, UDP),
    ]
    return passing, dropped


class FirewallTest(LoopbackTest):
    def setUp(self):
        super().setUp()
        self.addCleanup(self.firewall, "--remove")

    def firewall(self, *options, **how):
        return postern("node", "firewall", *options, prefix=host.prefix, **how)

    def check(self, *checks):
        return directly(identity(host.prefix), *checks, prefix=host.prefix)[1:]

    def table(self):
        """With its handles, which change whenever it is replaced."""
        return inside.run("nft", "--handle", "list", "table", "inet", "postern", check=False).stdout

    def state(self):
        folders = ("/etc/postern", "/etc/systemd/system")
        listing = ("find", *folders, "-not", "-type", "d", "-printf", r"%p %i %T@\n")
        return self.table(), sorted(host.run(*listing, check=False).stdout.splitlines())

    def assert_only(self, passing, dropped):
        self.assertEqual(flows.answered([*passing, *dropped], passing), set(passing))

    def test_each_rule_drops_what_it_should_and_no_more(self):
        passing, dropped = ([*v4, *v6] for v4, v6 in zip(flows_of(0), flows_of(1)))
        passing += [Flow(pods, POD[0], LOCAL_DNS, 53, kind) for kind in (socket.SOCK_STREAM, UDP)]
        passing += [Flow(inside, HOST[0], LINK_LOCAL, OPEN)]
        dropped += [Flow(pods, POD[0], target, OPEN) for target in (LINK_LOCAL, LOCAL_DNS)]
        dropped += [Flow(pods, POD[0], LINK_LOCAL, 53, UDP)]
        dropped += [Flow(pods, source, "fe80::1%eth0", OPEN) for source in ("fe80::5%eth0", POD[1])]
        self.assert_only(passing + dropped, [])

        self.firewall(*OPTIONS)
        for where in inside, outside, pods:
            where.ip("neighbour flush all")
        self.assert_only(passing, dropped)

        self.assertEqual(self.firewall("--remove").stdout, "removed the firewall\n")
        self.assert_only(passing + dropped, [])

    def test_a_connection_that_is_older_than_its_tracking_goes_on(self):
        hooks = ("prerouting", "output")
        chains = (f"chain {h} {{ type filter hook {h} priority raw; notrack; }}" for h in hooks)
        inside.run("nft", "-f", "-", stdin="\n".join(("table inet blind {", *chains, "}\n")))
        listener = flows.listen(inside, 7100)
        near = End(flows.open(Flow(pods, POD[0], HOST[0], 7100)))
        far = self.enterContext(End(listener.accept()[0]))
        inside.run("nft", "delete", "table", "inet", "blind")

        self.firewall(*OPTIONS, "--closed-tcp-port=7100")
        self.assert_carries(near, far)

    def test_a_second_install_changes_nothing_and_removal_leaves_nothing(self):
        before = self.state()
        preview = self.firewall(*OPTIONS, "--dry-run").stdout
        self.assertEqual(self.state(), before)

        self.assertEqual(self.firewall(*OPTIONS).stdout, "installed the firewall\n")
        installed = self.state()
        for path in "/etc/postern/firewall.nft", f"/etc/systemd/system/{UNIT}":
            self.assertIn(host.run("cat", path).stdout, preview)
        self.assertEqual(host.run("systemctl", "is-enabled", UNIT).stdout, "enabled\n")
        verified = host.run("systemd-analyze", "verify", "--man=no", UNIT)
        self.assertNotIn(UNIT, verified.stderr)

        config = json.dumps({flag: list(map(str, v)) for flag, v in zip(FLAGS, RULES.values())})
        again = self.firewall("--config", self.write("rules.yaml", config.encode()))
        self.assertEqual(again.stdout, "the firewall is unchanged\n")
        assert_results(self, self.check(firewall("install", **RULES)), "passed: .* is unchanged")
        self.assertIn("# delete /etc/postern/", self.firewall("--remove", "--dry-run").stdout)
        self.assertEqual(self.state(), installed)

        self.firewall("--remove")
        self.assertEqual(self.state(), before)
        self.assertEqual(self.firewall("--remove").stdout, "there is no firewall to remove\n")

    def test_it_is_loaded_again_whenever_nftables_service_flushes_it(self):
        self.firewall(*OPTIONS)
        for verb in "start", "reload", "restart", "stop":
            host.run("systemctl", verb, "nftables")
            assert_results(self, self.check(firewall("require", **RULES)), "passed")

    def test_an_image_boots_with_it_before_the_kubelet_starts(self):
        image = self.directory / "image"
        looks = "Type=oneshot\nRemainAfterExit=yes\nExecStart=nft list table inet postern"
        add_unit(image, "kubelet.service", looks, enabled=True)
        before = self.state()
        self.firewall(*OPTIONS, "--root", image)
        self.assertEqual(self.state(), before)

        cleanup = self.enterContext(ExitStack())
        booted = SystemdHost(cleanup.enter_context(Namespace()), image, cleanup)
        checks = (firewall("require", **RULES), service("kubelet", True))
        assert_results(self, directly(*checks, prefix=booted.prefix), "passed", "passed")

        self.firewall("--remove", "--root", image)
        self.assertEqual([path for path in files_under(image) if "firewall" in path.name], [])
        for root in "", "/", self.directory / "missing":
            self.assert_refused(self.firewall(*OPTIONS, "--root", root, check=False), "--root")

    def test_require_notices_any_edit_and_install_mends_it(self):
        require, install = firewall("require", **RULES), firewall("install", **RULES)
        assert_results(self, self.check(require), "failed: the firewall is not loaded")
        assert_results(self, self.check(install, require), "passed: installed", "passed")
        assert_results(self, self.check(firewall("require", peers=PEER)), "failed: .* is not what")
        for edit in (
            "flush table inet postern",
            "insert rule inet postern always_passes accept",
            f"add element inet postern controllers4 {{ {STRANGER[0]} }}",
            "flush set inet postern closed_tcp",
            "add table inet postern { flags dormant; }",
        ):
            with self.subTest(edit):
                inside.run("nft", edit)
                assert_results(self, self.check(require), "failed: .* is not what the rules give")
                assert_results(self, self.check(install, require), "passed: installed", "passed")
        host.run("systemctl", "disable", UNIT)
        assert_results(self, self.check(require), "failed: the firewall will not last")

    def test_peers_and_trusted_pods_change_and_the_rest_stays(self):
        peers = [STRANGER[0], *(f"198.18.{n // 256}.{n % 256}" for n in range(5000))]
        change = firewall("peers", peers=peers)
        assert_results(self, self.check(change), "skipped: this host has no firewall")
        self.assert_refused(self.firewall("--update", *OPTIONS, check=False), "no firewall to")

        self.firewall(*OPTIONS)
        self.firewall("--update", "--trusted-pod", POD[0])
        rules = {**RULES, "peers": peers}
        del rules["trustedPods"]
        assert_results(self, self.check(change, firewall("require", **rules)), "passed", "passed")
        new, old = (
            [Flow(outside, peer[0], HOST[0], FOR_PEERS), Flow(pods, pod[0], HOST[0], API)]
            for peer, pod in ((STRANGER, POD), (PEER, TRUSTED_POD))
        )
        self.assert_only(new, old)
        self.firewall("--update", "--trusted-pod", "")
        self.assert_only(new[:1], new[1:])

    def test_nothing_is_half_applied(self):
        self.firewall(*OPTIONS)
        table, saved = self.table(), host.run("cat", "/etc/postern/firewall.nft").stdout
        refusing = '#!/bin/sh\necho "Error: not supported" >&2; exit 1\n'
        self.write("nft", refusing.encode()).chmod(0o755)
        env = {"PATH": f"{self.directory}:/usr/bin"}
        refused = self.firewall("--peer", STRANGER[0], env=env, check=False)
        self.assert_refused(refused, "nft ended with status 1: Error: not supported")

        rules = "/etc/postern/firewall.json"
        host.run("mount", "--bind", rules, rules)  # Now it cannot be replaced.
        self.addCleanup(host.run, "umount", rules)
        self.assert_refused(self.firewall("--peer", STRANGER[0], check=False), "cannot write")
        self.assertEqual(host.run("cat", "/etc/postern/firewall.nft").stdout, saved)
        self.assertEqual(self.table(), table)

    def test_the_tunnel_and_ssh_outlast_an_install_through_the_agent(self):
        listen = f"{STRANGER[0]}:{CLOSED_NODE_PORT}"
        server = self.start_server(listen=listen, prefix=outside.prefix)
        joining = ("--token-file", server.token_file, "--node-name", NODE, "--privileged-checks")
        agent = Agent(self.directory / NODE, f"https://{listen}", *joining, prefix=host.prefix)
        self.run_on_host(agent).wait_until_connected()
        sshd = self.start_sshd()
        session = self.start_session(sshd)
        session.write("before\n")
        session.wait_for_log("^before$")

        admin = self.administrator(server)
        admin = Client((STRANGER[0], CLOSED_NODE_PORT), admin.ca, admin.certificate, outside)
        checks = (identity(host.prefix), firewall("install", **RULES))
        assert_results(self, through_agent(admin, NODE, *checks), "passed", "passed: installed")
        assert_results(self, through_agent(admin, NODE, firewall("require", **RULES)), "passed")
        self.assertEqual(agent.log().count("tunnel connected"), 1)
        for each in session, self.start_session(sshd):
            each.write("after\n")
            each.wait_for_log("^after$")

    def test_rules_that_would_close_ssh_or_the_server_are_refused(self):
        sshd = self.start_sshd()
        server = self.run_on_host(Server(self.directory / "control", prefix=host.prefix))
        configured = "/etc/ssh/sshd_config.d/lab.conf"
        host.run("tee", configured, stdin="Port 2201\n")
        self.addCleanup(host.run, "rm", configured)
        before, env = self.state(), {"SSH_CONNECTION": f"10.9.9.9 50000 {HOST[0]} 2202"}
        for option, cause in (
            ("--closed-tcp-port=22", "port 22, which is SSH's"),
            ("--peer-tcp-port=2201", "port 2201, which is SSH's"),
            ("--controller-tcp-port=2202", "port 2202, which is SSH's"),
            (f"--closed-tcp-port={sshd.port}", f"port {sshd.port}, which is SSH's"),
            ("--pod-range=10.0.0.0/8", "a session's client, 10.9.9.9, is in a pod range"),
            (f"--peer-tcp-port={server.port}", "Postern server's.* --close-server-port"),
            ("--peer=10.0.0.1 }; flush ruleset", "--peer: .* is not one IP address"),
            ("--log-level=info", "give the firewall's rules"),
        ):
            with self.subTest(option):
                self.assert_refused(self.firewall(option, env=env, check=False), cause)
        self.start_session(sshd).write("open\n")
        wait_until("the session", sshd.logins)
        for options, cause in (
            (("--pod-range=192.0.2.0/24",), f"a session's client, {STRANGER[0]}, is in a pod"),
            (("--pod-range=10.0.0.0/8", "--peer=10.0.0.9"), "cut the node at 10.0.0.9 off"),
        ):
            self.assert_refused(self.firewall(*options, check=False), cause)
        self.assertEqual(self.state(), before)

        self.firewall(f"--peer-tcp-port={server.port}", "--close-server-port")
        assert_results(self, self.check(firewall("peers", peers=PEER)), "passed: installed")

    def test_services_and_links_are_told_apart(self):
        host.run("systemctl", "start", "--no-block", "starting")
        assert_results(
            self,
            self.check(
                *(service(name, on) for name in ("running", "missing") for on in (True, False)),
                service("starting", False),
                link("cni0", "bridge"),
                link("veth0", "bridge"),
                link("eth0:1", "veth"),
            ),
            "passed: running is active",
            "failed: running is active, and must be inactive",
            "failed: missing is not installed, and must be active",
            "passed: missing is not installed",
            "failed: starting is activating",
            "passed: cni0 is of type bridge",
            'failed: veth0 is of type veth, and must be of type "bridge"',
            "failed: there is no link",
        )

    def run_on_host(self, daemon):
        """nsenter passes on no signal, but what it started dies with it."""
        self.addCleanup(daemon.kill)
        return daemon.start()

    def start_sshd(self):
        host.run("mkdir", "-p", "/run/sshd")
        sshd = self.run_on_host(Sshd(self.directory / "sshd", HOST[0], prefix=host.prefix))
        sshd.authorized_keys.write_text(public_key(new_ssh_key(self.directory / "key")))
        self.write("known_hosts", sshd.known_hosts_line().encode())
        return sshd

    def start_session(self, sshd):
        ssh = ("ssh", "-F", "none", "-i", self.directory / "key", "-b", STRANGER[0])
        known = f"-oUserKnownHostsFile={self.directory}/known_hosts"
        command = (*ssh, known, "-p", sshd.port, f"{USER}@{sshd.host}", "cat")
        log = self.directory / f"session-{sshd.logins()}.log"
        return self.run_on_host(Daemon(command, log, prefix=outside.prefix, interactive=True))
