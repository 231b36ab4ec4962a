"""What the tests of joining a real API server have in common: one for them all, and no kubelet."""

import base64
import functools
import shutil
import unittest
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tests.e2e.joining import JoiningTest
from tests.harness.postern import Server
from tests.harness.process import Argument
from tests.harness.wait import wait_until
from tests.lab import api_lab
from tests.lab.api_lab import ApiLab

DOOR = "door"  # Postern's user, with no more rights than `postern rbac` prints.
NODES = "/api/v1/nodes"
SECRETS = "/api/v1/namespaces/kube-system/secrets"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
_WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
COMPLETE = "NodePasswordValidationComplete"
FAILED = "NodePasswordValidationFailed"

# At k3s's cost, and not computed by Postern.
K3S_PASSWORD = "password"
K3S_HASH = (
    "$1:0001020304050607:15:8:1:"
    "odM8mXOAHikTB2q/wldVA+yV7sZb43wkmCwQSgml9PJZ7UXEDTxgxOfStXyzQ/pe8heI2fnMSCOx2XktlwTblA"
)


@functools.cache
def joining_lab() -> ApiLab:
    """It lasts until the program ends."""
    if obstacle := api_lab.obstacle():
        raise unittest.SkipTest(obstacle)
    lab = ApiLab("Joining")
    lab.start_apiservers("--enable-bootstrap-token-auth")
    lab.create(*lab.printed_rbac(DOOR))
    return lab


class ClusterJoiningTest(JoiningTest):
    """Each test has a Postern of its own. Its helpers default to the test's own node."""

    def setUp(self) -> None:
        self.lab = joining_lab()
        self.apiserver = self.lab.apiservers[0]
        super().setUp()

    def serve(self, *options: Argument) -> Server:
        self.serve_alone(*self.cluster_options(), *options)
        return self.lab.wait_until_ready(self.server)

    def serve_alone(self, *options: Argument) -> Server:
        """With the cluster's CAs, and no API server unless the options name one."""
        shutil.copytree(self.lab.tls_dir, self.directory / "control/server/tls")
        return JoiningTest.serve(self, *options)

    def cluster_options(self) -> list[str]:
        kubeconfig = self.lab.kubeconfig(self.apiserver, self.lab.certificate(DOOR))
        return ["--kubeconfig", str(kubeconfig)]

    def crash_and_restart(self) -> None:
        super().crash_and_restart()
        self.lab.wait_until_ready(self.server)

    def find(self, path: str) -> Any:
        """The object, or None."""
        answer = self.lab.https(self.apiserver, self.lab.admin).request("GET", path)
        assert answer.status in (200, 404), answer
        return answer.json() if answer.status == 200 else None

    def claim_name(self, name: str = "") -> str:
        return f"{name or self.name}.node-password.{self.program}"

    def secret(self, name: str = "") -> Any:
        return self.find(f"{SECRETS}/{self.claim_name(name)}")

    def lease(self, name: str = "") -> Any:
        return self.find(f"{LEASES}/{self.claim_name(name)}")

    def stored_hash(self) -> str:
        return base64.b64decode(self.secret()["data"]["hash"]).decode()

    def create_node(self, name: str = "") -> Any:
        return self.lab.api("POST", NODES, {"metadata": {"name": name or self.name}})

    def delete_node(self) -> None:
        self.lab.api("DELETE", f"{NODES}/{self.name}")

    def create_k3s_secret(self, stored: str = K3S_HASH) -> None:
        secret = {
            "metadata": {"name": self.claim_name()},
            "type": f"{self.program}.cattle.io/node-password",
            "immutable": True,
            "stringData": {"hash": stored},
        }
        self.lab.api("POST", SECRETS, secret)

    def clusters_kubelet(self, name: str = "") -> Path:
        """A kubelet's certificate that Postern did not sign."""
        return self.lab.certificate(f"system:node:{name or self.name}", "system:nodes")

    def events(self, reason: str, name: str = "") -> list[Any]:
        about = f"involvedObject.kind=Node,involvedObject.name={name or self.name},reason={reason}"
        return list(self.find(f"/api/v1/namespaces/default/events?fieldSelector={about}")["items"])

    def wait_for_event(self, reason: str, name: str = "") -> Any:
        wait_until(f"the Event {reason}", lambda: self.events(reason, name))
        return self.events(reason, name)[0]

    @contextmanager
    def broken_webhook(self, *resources: str, silent: bool = False) -> Iterator[None]:
        """Postern cannot write these, since their webhook's port is shut, or else `silent`.

        Others are exempt, so that a test can still write behind Postern's back.
        """
        port = self.new_target(listening=silent).port
        everything = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"]}
        webhook: dict[str, object] = {
            "name": "broken.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{port}"},
            "failurePolicy": "Fail",
            "timeoutSeconds": 30,
            "rules": [{**everything, "resources": list(resources)}],
            "matchConditions": [
                {"name": "postern", "expression": f"request.userInfo.username == '{DOOR}'"}
            ],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        # The API server applies a configuration whole, so a second webhook shows when it has.
        probe: dict[str, object] = {
            **webhook,
            "name": "probe.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{self.new_target(listening=False).port}"},
            "rules": [{**everything, "resources": ["limitranges"]}],
            "matchConditions": [],
        }
        admin = self.lab.https(self.apiserver, self.lab.admin)

        def is_in_force() -> bool:
            path = "/api/v1/namespaces/default/limitranges?dryRun=All"
            return admin.request("POST", path, body={"metadata": {"name": "probe"}}).status == 500

        configuration = {"metadata": {"name": "broken"}, "webhooks": [webhook, probe]}
        self.lab.api("POST", _WEBHOOKS, configuration)
        try:
            wait_until("the webhook to count", is_in_force)
            yield
        finally:
            self.lab.api("DELETE", f"{_WEBHOOKS}/broken")
            wait_until("the webhook to go", lambda: not is_in_force())
