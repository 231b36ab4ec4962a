"""`make test-upgrade`: the last release beside this one, in either order."""

import itertools
import os
import random
import unittest
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from unittest import mock

from tests.cluster.module_lab import group_for_module
from tests.e2e.stream_support import read_until_cut, send_and_finish
from tests.e2e.streams import TlsEnd, connect
from tests.e2e.support import NODE, LoopbackTest
from tests.harness.postern import binary, postern
from tests.harness.process import Daemon
from tests.harness.wait import wait_until
from tests.lab.tenant_lab import TenantLab, pod


def previous_release():
    """Servers, agents and commands that are made meanwhile are the last release's."""
    return mock.patch.dict(os.environ, POSTERN_BINARY=os.environ["PREVIOUS"])


def upgrade(daemon):
    daemon.command[0] = str(binary())
    return daemon.restart()


def records(server):
    kept = ("state", "addresses", "labels", "taints")
    return {name: [node.get(key) for key in kept] for name, node in server.nodes().items()}


class UpgradeTest(LoopbackTest):
    def setUp(self):
        super().setUp()
        self.target = self.new_target()
        self.options = ("--allow", self.target.port, "--node-ip", "192.168.7.10")

    def assert_works(self, server, node=NODE):
        wait_until(f"the tunnel of {node}", lambda: server.nodes()[node]["connected"])
        near, far = self.open_stream(server, self.target, node)
        for writer, reader in (near, far), (far, near):
            data = random.randbytes(4 << 20)
            with ThreadPoolExecutor(1) as pool:
                pool.submit(send_and_finish, writer, data)
                self.assertTrue(reader.read_to_end() == data)


class OneServer(UpgradeTest):
    def test_an_old_agent_joins_a_new_server_and_is_upgraded(self):
        server = self.start_server()
        with previous_release():
            agent = self.join(server, *self.options)
            self.assert_works(server)
        upgrade(agent).wait_until_connected()
        self.assert_works(server)

    def test_the_new_commands_read_an_old_server(self):
        with previous_release():
            server = self.start_server()
        self.join(server, *self.options)
        self.join(server, name="store").stop()
        down = ("node", "list", "--state", "down")
        wait_until("the loss", lambda: "\nstore " in server.admin(*down).stdout)
        self.assertNotIn(NODE, server.admin(*down).stdout)
        self.assertRegex(server.admin("node", "show", NODE).stdout, "Health: +ok")
        server.admin("doctor", NODE, "--port", self.target.port)
        report = server.admin("doctor", "--all", check=False).stdout
        self.assertRegex(report, "(?s)down: unreachable.*store.*2 nodes: 1 down, 1 ok")
        command = binary(), *down, "--watch", "--data-dir", server.data_dir
        self.start(Daemon(command, self.directory / "watch.log")).wait_for_log("store +admitted")

    def test_a_new_agent_joins_an_old_server_which_is_upgraded(self):
        with previous_release():
            server = self.start_server()
        self.join(server, *self.options)
        self.assert_works(server)
        self.assert_works(upgrade(server))

    def test_what_the_old_server_stored_opens_whole(self):
        with previous_release():
            server = self.start_server()
            self.join(server, *self.options, "--node-label", "field=north")
            self.join(server, name="stolen").stop()
            server.admin("node", "revoke", "stolen")
            server.admin("token", "create")
            before = records(server), server.admin_json("token", "list"), server.token
        upgrade(server)
        after = records(server), server.admin_json("token", "list"), server.token
        self.assertEqual(after, before)
        self.assert_works(server)


class SeveralServers(UpgradeTest):
    def open_on_port(self, server, node):
        """0.1.0's egress socket cannot show a cut."""
        near = connect(TlsEnd(server.administrator()), f"{node}:{self.target.port}")
        self.enterContext(self.target.accept())
        return self.enterContext(near)

    def test_old_and_new_relay_for_each_other_and_share_their_records(self):
        group = group_for_module("Upgrade")
        with previous_release():
            old, other = group.start(2)
            group.join("old-node", other, *self.options)
            group.join("stolen", old).stop()
            old.admin("node", "revoke", "stolen")
        upgrade(other).wait_until_ready()
        group.join("new-node", old, "--allow", self.target.port)
        group.join("newest-node", other, "--allow", self.target.port)
        group.wait_until_linked()
        for node in "old-node", "new-node", "newest-node":
            for server in old, other:
                self.assert_works(server, node)
        before = records(old)
        self.assertEqual(records(other), before)
        upgrade(old).wait_until_ready()
        self.assertEqual(records(old), before)

    def test_every_mix_of_agent_accepting_server_and_relay_carries_streams_whole(self):
        group = group_for_module("UpgradeMixes")
        with previous_release():
            old_servers = group.start(2)
        new_servers = group.start(2)
        releases = {"old": previous_release, "new": nullcontext}
        holders = {"old": old_servers[0], "new": new_servers[0]}
        for agent, holder in itertools.product(releases, holders):
            node = f"{agent}-at-{holder}"
            with releases[agent]():
                running = group.join(node, holders[holder], "--allow", self.target.port)
            for server in group.servers:
                with self.subTest(node=node, through=server.name):
                    self.assert_works(server, node)

            # Whether or not they could have been resumed, none ends cleanly.
            ends = [self.open_on_port(server, node) for server in group.servers]
            running.kill()
            running.start().wait_until_connected()
            for near in ends:
                with self.subTest(node=node):
                    read_until_cut(near)


class Tenants(unittest.TestCase):
    INSIDE = "/api/v1/namespaces/default"
    POLICIES = "/apis/networking.k8s.io/v1/namespaces/default/networkpolicies"

    def test_no_pod_restarts_and_no_claim_is_touched(self):
        def first_init(name, *options, check):
            return postern("tenant", "init", name, "--kubeconfig", lab.host_kubeconfig, *options)

        lab = self.enterContext(TenantLab("UpgradeTenants"))
        with previous_release(), mock.patch.object(lab, "init", first_init):
            modes = {"one": [], "two": ["--multi-namespace"]}
            tenants = [tenant.run() for tenant in lab.add_tenants(modes, controllers=True)]
        for tenant in tenants:
            self.furnish(tenant)
            before = self.copies(tenant)
            tenant.program = binary()
            tenant.run()
            self.assert_syncs(tenant, "before-init", before)
            tenant.init()
            tenant.run()
            self.assert_syncs(tenant, "after-init", before)
            wait_until("the stored policy to hold", lambda: tenant.host_copy(
                "pods", "default", "web")["metadata"]["labels"]["postern/isolated"])

    def furnish(self, tenant):
        storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "web"}}]
        named = {"metadata": {"name": "web"}}
        tenant.api.create(f"{self.INSIDE}/persistentvolumeclaims", named | {"spec": storage})
        tenant.api.create(f"{self.INSIDE}/services", named | {"spec": {"ports": [{"port": 80}]}})
        tenant.api.create(self.POLICIES, named | {"spec": {"podSelector": {}}})
        wait_until("the pod", lambda: tenant.api.create(
            f"{self.INSIDE}/pods", pod("web", volumes=volumes)))
        copy = wait_until("its copy", lambda: tenant.host_copy("pods", "default", "web"))
        tenant.lab.run_pod(copy)
        wait_until("its address", lambda: tenant.api.get(
            f"{self.INSIDE}/pods/web")["status"]["podIP"])

    def copies(self, tenant):
        kinds = "pods", "persistentvolumeclaims", "services"
        found = (tenant.host_copy(kind, "default", "web") for kind in kinds)
        return [(it["metadata"]["uid"], it["metadata"].get("deletionTimestamp"), it["spec"])
                for it in found]

    def assert_syncs(self, tenant, name, before):
        tenant.api.create(f"{self.INSIDE}/pods", pod(name))
        wait_until("a new pod's copy", lambda: tenant.host_copy("pods", "default", name))
        self.assertEqual(self.copies(tenant), before)
