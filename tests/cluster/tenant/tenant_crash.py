"""kill -9 of the syncer, in the middle of 200 pod creations and as many deletions.

Import this module and not its classes, or unittest would run the classes themselves.
"""

from tests.cluster.tenant.tenant_support import TenantTest, original
from tests.harness.wait import wait_until
from tests.lab.kubectl import Manifest
from tests.lab.tenant_cluster import GREEN, NODE, TENANT_LABEL
from tests.lab.workloads import pod

_NAMESPACE = "churn"
_PODS = f"/api/v1/namespaces/{_NAMESPACE}/pods"
_STEPS = 200
_STANDING = 60  # So many pods at any time.
_KILL_AT, _RESTART_AT = 90, 130


def _name(number: int) -> str:
    """Every fifth takes the name of one that has just been deleted."""
    return f"pod-{number % _STANDING}" if number % 5 == 1 else f"pod-{number}"


def _runs(number: int) -> bool:
    """The rest are gated, which spares the node."""
    return number % 20 == 0


class Crash(TenantTest):
    acting = GREEN

    def setUp(self) -> None:
        super().setUp()
        self.api = self.lab.past_greens_proxy()
        self.enterContext(self.lab.enforcer.switched_off())  # It lists every pod at each change.
        self.own.kubectl.run("create", "namespace", _NAMESPACE)
        self.own.wait_for_account(_NAMESPACE)

    def test_both_sides_converge_with_no_duplicate_and_no_orphan(self) -> None:
        bystanders = self._bystanders()
        self.addCleanup(self.api.request, "DELETE", _PODS)
        for number in range(_STANDING):
            self._create(number)
        self._wait_for_agreement(_STANDING, running=3)

        for step in range(_STEPS):
            deleted = self.api.request("DELETE", f"{_PODS}/{_name(step)}")
            self.assertEqual(deleted.status, 200, deleted)
            self._create(step + _STANDING)
            if step == _KILL_AT:
                self.lab.green_postern.kill()
            if step == _RESTART_AT:
                wanted, copied = set(self._wanted()), set(map(original, self._copies()))
                self.assertTrue(wanted - copied and copied - wanted, "there is nothing to repair")
                self.lab.green_postern.start()
        self._wait_for_agreement(_STANDING, running=3)
        self.assertEqual(self._bystanders(), bystanders)

        self.assertEqual(self.api.request("DELETE", _PODS).status, 200)
        self._wait_for_agreement(0, running=0)

    def _create(self, number: int) -> None:
        manifest = pod(_name(number), NODE, "sleep", "inf")
        if not _runs(number):
            manifest["spec"]["schedulingGates"] = [{"name": "lab.test/held"}]
        created = self.api.request("POST", _PODS, body=manifest)
        self.assertEqual(created.status, 201, created)

    def _wanted(self) -> dict[tuple[str, str, str], Manifest]:
        pods = self.api.request("GET", _PODS).json()["items"]
        return {(_NAMESPACE, it["metadata"]["name"], it["metadata"]["uid"]): it for it in pods}

    def _copies(self) -> list[Manifest]:
        return [it for it in self.lab.copies(self.own, "pods") if original(it)[0] == _NAMESPACE]

    def _bystanders(self) -> set[str]:
        """The host's UIDs of the tenant's other pods, which a restart must not replace."""
        copies = self.lab.copies(self.own, "pods")
        return {it["metadata"]["uid"] for it in copies if original(it)[0] != _NAMESPACE}

    def _wait_for_agreement(self, count: int, running: int) -> None:
        def agreed() -> bool:
            wanted, copies = self._wanted(), self._copies()
            self.assertEqual(len(wanted), count)
            self.assertCountEqual(map(original, copies), wanted)
            for side in wanted.values(), copies:
                self.assertEqual(sum(it["status"]["phase"] == "Running" for it in side), running)
                self.assertFalse(any("deletionTimestamp" in it["metadata"] for it in side))
            secrets = (it["metadata"]["name"] for it in self.lab.items("/api/v1/secrets"))
            tokens = [name for name in secrets if name.startswith("postern-token-")]
            owners = map(original, self.lab.items(f"/api/v1/pods?labelSelector={TENANT_LABEL}"))
            self.assertCountEqual(tokens, [f"postern-token-{uid}" for _, _, uid in owners])
            return True

        wait_until(f"both sides to have the same {count} pods", agreed, timeout=180)
