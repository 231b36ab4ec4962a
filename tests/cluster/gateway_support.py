"""What the tests of the gateway's filters have in common: one API server for them all."""

import functools
import secrets
import shutil
import signal
import unittest
from pathlib import Path

from tests.e2e.calls import Call, completed
from tests.e2e.observe import Metrics
from tests.e2e.support import LoopbackTest
from tests.harness.https import Client
from tests.harness.postern import Server
from tests.harness.process import Argument
from tests.harness.wait import wait_until
from tests.lab import api_lab, tools
from tests.lab.api_lab import ApiLab
from tests.lab.kubectl import Manifest
from tests.lab.rbac import rule

CONFIGMAPS = "/api/v1/namespaces/default/configmaps"
# A write that anyone may make, and that leaves nothing behind.
WHOAMI = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
# The API server knows each of these users by a token.
TOKENS = {user: secrets.token_hex(16) for user in ("tess", "old-door", "new-door")}


@functools.cache
def shared_lab() -> ApiLab:
    """It lasts until the program ends. The group "staff" may use ConfigMaps and Secrets."""
    if obstacle := api_lab.obstacle():
        raise unittest.SkipTest(obstacle)
    if not shutil.which("promtool"):
        raise unittest.SkipTest("the gateway's tests need the package prometheus")
    lab = ApiLab("Gateway")
    groups = {"tess": "staff", "old-door": "system:masters", "new-door": "system:masters"}
    rows = (f"{token},{user},uid-of-{user},{groups[user]}" for user, token in TOKENS.items())
    # Patient, so that only Postern ever ends a request that a test holds open.
    flags = ["--request-timeout=1h", lab.static_tokens(*rows)]
    if not tools.kubernetes_since(31):
        flags.append("--feature-gates=ServiceAccountTokenNodeBinding=true")
    (apiserver,) = lab.start_apiservers(*flags, audit=True)
    lab.grant("staff", rule("*", "configmaps secrets"), kind="Group")
    staff = lab.https(apiserver, lab.certificate("probe", "staff"))
    wait_until("the staff's rights", lambda: staff.request("GET", CONFIGMAPS).status == 200)
    return lab


@functools.cache
def certificate(user: str, group: str = "staff") -> Path:
    return shared_lab().certificate(user, group)


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


def configmap(text: str = "") -> Manifest:
    """One with a new name."""
    metadata = {"name": f"map-{secrets.token_hex(4)}"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"text": text}}


def watch_of(manifest: Manifest) -> str:
    name = manifest["metadata"]["name"]
    return f"{CONFIGMAPS}?watch=1&fieldSelector=metadata.name={name}"


def whoami(client: Client, headers: dict[str, str] | None = None) -> Call:
    return completed(client, "POST", WHOAMI, headers, {})


class GatewayTest(LoopbackTest):
    """Each test has a Postern of its own, with the options that it gives to `serve`."""

    def setUp(self) -> None:
        super().setUp()
        self.lab = shared_lab()
        self.apiserver = self.lab.apiservers[0]

    def serve(self, *options: Argument, impersonating: bool = False, user: str = "") -> Server:
        # Seats and caches are a loop's own, so only with one loop can a test count them.
        self.server = self.lab.start_postern(
            "--threads", 1, *options, impersonating=impersonating, user=user
        )
        self.addCleanup(self._assert_stops, self.server)
        self.anonymous = self.lab.https(self.server)
        self.admin = self.lab.https(self.server, self.lab.admin)
        self.alice = self.user("alice")
        self.metrics = Metrics(self.admin)
        return self.server

    def user(self, name: str, group: str = "staff") -> Client:
        return self.lab.https(self.server, certificate(name, group))

    def upload(self, client: Client, path: str = WHOAMI) -> Call:
        """A write that stays under way until it is told to `finish`."""
        return self.enterContext(Call(client, "POST", path, body={}, unfinished=True))

    def watch(self, client: Client, manifest: Manifest | None = None) -> Call:
        """A watch that has started, of a ConfigMap that need not exist yet."""
        call = self.enterContext(Call(client, "GET", watch_of(manifest or configmap())))
        self.assertEqual(call.status, 200)
        return call

    def assert_delivers(self, watch: Call, manifest: Manifest) -> None:
        created = self.lab.api("POST", CONFIGMAPS, manifest)
        self.assertEqual(watch.next_event(), {"type": "ADDED", "object": created})

    def reached_apiserver(self, call: Call) -> bool:
        return self.apiserver.has_received(call.audit_id)

    def _assert_stops(self, server: Server) -> None:
        # A server that a test has begun to stop dies of this second signal.
        self.assertIn(server.stop(), (0, -signal.SIGTERM), server.log_tail())
