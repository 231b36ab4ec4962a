"""A peer that falls silent is dropped. That takes 25 s, so one test has every kind at once."""

from contextlib import closing

from tests.e2e.dialers import AGENT_USER, konnectivity_user, kubelet_of
from tests.e2e.support import LoopbackTest
from tests.harness.wait import wait_until
from tests.peers import konnectivity, remotedialer


class SilenceTest(LoopbackTest):
    def test_silent_agents_are_dropped_and_idle_ones_are_kept(self):
        def keep(peer):
            return self.enterContext(closing(peer))

        def connected():
            listing = server.admin_json("node", "list")
            nodes = {node["name"] for node in listing["items"] if node["connected"]}
            return nodes | {agent["id"] for agent in listing["konnectivityAgents"]}

        server = self.start_server("--konnectivity-agent", AGENT_USER)
        user = konnectivity_user(self, server)
        # The idle ones come first, so that their time would be up first.
        own = self.join(server, "--tunnel", "remotedialer", name="idle-postern")
        keep(remotedialer.Agent(kubelet_of(self, server, "idle-k3s"), lambda _: False))
        keep(konnectivity.Agent(user, konnectivity.metadata("idle-agent")))
        keep(remotedialer.Tunnel(kubelet_of(self, server, "silent-k3s")))
        keep(konnectivity.Tunnel(user, konnectivity.metadata("silent-agent"))).answers_pings = False
        wait_until("all five", lambda: len(connected()) == 5)

        wait_until("the silent to go", lambda: not {"silent-k3s", "silent-agent"} & connected())
        self.assertEqual(connected(), {"idle-postern", "idle-k3s", "idle-agent"})
        self.assertEqual(own.log().count("tunnel connected"), 1)
