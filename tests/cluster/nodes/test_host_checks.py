"""The host checks that ask another program: a real API server, and a real containerd."""

import tempfile
import unittest
from contextlib import ExitStack
from pathlib import Path

from tests.cluster.module_lab import api_lab_for_module
from tests.cluster.support import require_lab
from tests.e2e.host_checks import assert_results, directly, identity, pull, restriction
from tests.harness.netns import Namespace
from tests.harness.wait import wait_until
from tests.lab.image import IMAGE, write_image
from tests.lab.machine import Machine
from tests.lab.rbac import rule

NODE = "shop"
REGISTRY = "127.0.0.1:5000"


def setUpModule():
    require_lab()


class RestrictionTest(unittest.TestCase):
    def test_only_node_restrictions_own_refusal_passes(self):
        lab = api_lab_for_module("HostChecks")
        users = ("blind", "reader", "writer")
        tokens = lab.static_tokens(*(f"{user}-token,{user},{user}" for user in users))
        (apiserver,) = lab.start_apiservers(tokens, "--enable-admission-plugins=NodeRestriction")
        node = lab.api("POST", "/api/v1/nodes", {"metadata": {"name": NODE}})
        # NodeRestriction lets by whoever is not a node, as it would everyone if it were off.
        lab.grant("reader", rule("get", "nodes"))
        lab.grant("writer", rule("get patch", "nodes"))
        kubelet = lab.certificate(f"system:node:{NODE}", "system:nodes")
        credentials = (kubelet, lab.admin, "wrong", *(f"{user}-token" for user in users))
        checks = [restriction(NODE, lab.kubeconfig(apiserver, each)) for each in credentials]

        def judged():
            assert_results(
                self,
                directly(*checks),
                "passed: NodeRestriction refuses",
                "failed: the kubeconfig is that of admin",
                "failed: reading the Node as its kubelet: Unauthorized",
                "failed: reading the Node as its kubelet: .*forbidden",
                "failed: .* but not through NodeRestriction: .*cannot patch",
                "failed: the kubelet may set the protected label",
            )
            return True

        wait_until("the grants to apply", judged, timeout=20)
        self.assertEqual(lab.api("GET", f"/api/v1/nodes/{NODE}"), node)


class PullTest(unittest.TestCase):
    def setUp(self):
        cleanup = self.enterContext(ExitStack())
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="postern-")))
        self.machine = Machine("puller", cleanup.enter_context(Namespace()), folder, cleanup)
        storage = {"filesystem": {"rootdirectory": "/var/lib/registry"}}
        registry = {"version": "0.1", "storage": storage, "http": {"addr": REGISTRY}}
        self.machine.start("docker-registry", "serve", self.machine.write("serve.json", registry))
        config = 'version = 2\ndisabled_plugins = ["io.containerd.internal.v1.opt"]\n'
        self.machine.start("containerd", f"--config={self.machine.write('config.toml', config)}")
        write_image(folder / "image.tar")
        self.images("import", folder / "image.tar", namespace="publisher")

    def images(self, *arguments, namespace="k8s.io"):
        ctr = ("ctr", "--timeout=1m", f"--namespace={namespace}", "images")
        return self.machine.run(*ctr, *arguments).stdout

    def pull(self, image, endpoint=""):
        prefix = self.machine.prefix
        return directly(identity(prefix), pull(image, endpoint), prefix=prefix)[1:]

    def test_no_cache_stands_in_for_the_registry(self):
        image = f"{REGISTRY}/busybox:1"
        self.images("tag", IMAGE, image, namespace="publisher")
        push = ("push", "--plain-http", image)
        wait_until("the push", lambda: [self.images(*push, namespace="publisher")])
        wait_until("CRI to start", lambda: "not initialized" not in self.pull(image)[0][1])

        for endpoint in "", "unix:///run/containerd/containerd.sock":
            assert_results(self, self.pull(image, endpoint), "passed: .* pulled it as sha256:")
        self.assertIn(image, self.images("list"))
        assert_results(self, self.pull(f"{REGISTRY}/missing:1"), "failed: pulling .*not found")
        assert_results(self, self.pull("a; $(false)"), r"failed: .*a; \$\(false\).*reference")

        self.machine.kill("docker-registry")
        assert_results(self, self.pull(image), "failed: pulling .*connection refused")
        self.assertNotIn(image, self.images("list"))
