"""A peer that falls silent is dropped. That takes 25 s, so one test has every kind at once."""

from contextlib import closing

from tests.e2e.dialers import AGENT_USER, konnectivity_user, kubelet_of
from tests.e2e.streams import Refused, connect, egress_socket
from tests.e2e.support import NODE, LoopbackTest
from tests.harness.wait import wait_until
from tests.peers import konnectivity, remotedialer


def connected(server):
    listing = server.admin_json("node", "list")
    nodes = {node["name"] for node in listing["items"] if node["connected"]}
    return nodes | {agent["id"] for agent in listing["konnectivityAgents"]}


class SilenceTest(LoopbackTest):
    def keep(self, peer):
        return self.enterContext(closing(peer))

    def test_each_end_drops_a_silent_peer_and_keeps_an_idle_one(self):
        server, target = self.start_server("--konnectivity-agent", AGENT_USER), self.new_target()
        user, allow = konnectivity_user(self, server), ("--allow", target.port)
        # The idle ones come first, so that their time would be up first.
        self.join(server, *allow, name="idle")
        idle_stream = self.open_stream(server, target, "idle")
        on_remotedialer = self.join(server, "--tunnel", "remotedialer", name="idle-postern")
        self.keep(remotedialer.Agent(kubelet_of(self, server, "idle-k3s"), lambda _: False))
        self.keep(konnectivity.Agent(user, konnectivity.metadata("idle-agent")))
        idle = {"idle", "idle-postern", "idle-k3s", "idle-agent"}

        silent_server = self.start_server(name="silent")
        deserted = self.join(silent_server, *allow, name="deserted")
        stream_from_silent_server = self.open_stream(silent_server, target, "deserted")
        silent_agent = self.join(server, *allow)
        stream_to_silent_agent = self.open_stream(server, target)
        self.keep(remotedialer.Tunnel(kubelet_of(self, server, "silent-k3s")))
        mute = self.keep(konnectivity.Tunnel(user, konnectivity.metadata("silent-agent")))
        mute.answers_pings = False
        silent = {NODE, "silent-k3s", "silent-agent"}
        wait_until("all of them", lambda: connected(server) == idle | silent)

        with silent_agent.paused(), silent_server.paused():
            server.wait_for_log(f"node {NODE} disconnected: the peer was silent")
            with self.assertRaisesRegex(Refused, f"^502 node {NODE}: no tunnel: .*peer was silent"):
                connect(egress_socket(server), f"{NODE}:{target.port}")
            deserted.wait_for_log("no tunnel: the peer was silent")
            wait_until("the silent to go", lambda: not silent & connected(server))
            self.assertEqual(connected(server), idle)
            self.assert_carries(*idle_stream)
            self.assertEqual(on_remotedialer.log().count("tunnel connected"), 1)

        silent_agent.wait_until_connected(2)
        deserted.wait_until_connected(2)
        self.assert_carries(*stream_to_silent_agent)
        self.assert_carries(*stream_from_silent_server)
        self.assert_reachable(server, target)
        self.assert_reachable(silent_server, target, "deserted")
