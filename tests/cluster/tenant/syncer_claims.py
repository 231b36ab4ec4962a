"""What becomes of a claim's data, between real API servers. The tests play the volume binder."""

import json
from typing import Any

from tests.cluster.tenant.syncer_kinds import STORAGE
from tests.cluster.tenant.syncer_support import SyncerTest, host_path, named
from tests.harness.postern import postern
from tests.harness.process import Completed
from tests.harness.wait import wait_until

CLAIMS = "persistentvolumeclaims"


def kept(copy: Any) -> Any:
    return copy["metadata"]["annotations"].get("postern/kept")


def reclaiming(policy: str) -> Any:
    return {"spec": {"persistentVolumeReclaimPolicy": policy}}


class ClaimTests(SyncerTest):
    def bind(self, name: str) -> str:
        """Makes a bound claim, and gives the path of its volume in the tenant."""
        volume = f"{name}-{self.namespace}"
        self.create(CLAIMS, named(name, spec=STORAGE))
        path = host_path(CLAIMS, self.copy(CLAIMS, name))
        self.host.patch(path, {"spec": {"volumeName": volume}})
        status = {"phase": "Bound", "capacity": {"storage": "2Gi"}}
        self.host.patch(f"{path}/status", {"status": status})
        self.wait_until_bound(name)
        return f"/api/v1/persistentvolumes/{volume}"

    def wait_until_bound(self, name: str) -> Any:
        return self.own(CLAIMS, name, lambda it: it["status"]["phase"] == "Bound")

    def remove(self, name: str) -> None:
        self.api.delete(self.path(CLAIMS, name))
        self.wait_until_gone(CLAIMS, name)

    def command(self, *words: str) -> Completed:
        host = ("--kubeconfig", self.lab.host_kubeconfig)
        return postern("tenant", words[0], self.tenant.name, *words[1:], *host, check=False)

    def test_a_claim_is_bound_on_the_host_and_goes_when_the_tenant_deletes_it(self) -> None:
        volume = self.bind("data")
        claim, shown = self.api.get(self.path(CLAIMS, "data")), self.api.get(volume)
        self.assertEqual(claim["spec"]["volumeName"], shown["metadata"]["name"])
        self.assertEqual(shown["spec"]["claimRef"]["uid"], claim["metadata"]["uid"])
        first = self.find_copy(CLAIMS, "data")["metadata"]["uid"]

        self.remove("data")
        self.create(CLAIMS, named("data", spec=STORAGE))
        self.copy(CLAIMS, "data", lambda it: it["metadata"]["uid"] != first)
        wait_until("the volume to go", lambda: not self.api.find(volume))

    def test_a_claim_that_goes_unseen_is_kept_until_it_comes_back_or_is_deleted(self) -> None:
        self.api.patch(self.bind("back"), reclaiming("Retain"))
        self.copy(CLAIMS, "back", lambda it: "Retain" in it["metadata"]["annotations"].values())
        self.bind("lost")
        self.tenant.postern.kill()
        for name in "back", "lost":
            self.remove(name)
        volume = f"/api/v1/persistentvolumes/back-{self.namespace}"
        self.api.patch(f"{volume}/status", {"status": {"phase": "Available"}})
        self.api.delete(volume)
        wait_until("the volume to go", lambda: not self.api.find(volume))
        self.create(CLAIMS, named("back", spec=STORAGE))
        self.tenant.run()

        claim = self.wait_until_bound("back")
        self.assertEqual(claim["spec"]["volumeName"], f"back-{self.namespace}")
        self.assertEqual(self.api.get(volume)["spec"]["persistentVolumeReclaimPolicy"], "Retain")
        self.event("back", "VolumeReused")
        self.copy(CLAIMS, "lost", kept)
        back, lost = (f"{self.namespace}/{name}" for name in ("back", "lost"))
        listed = json.loads(self.command("claims", "-o", "json").stdout)["items"]
        reasons = {it["claim"]: it["kept"] for it in listed}
        self.assertEqual((reasons[back], reasons[lost]), ("", "missing"))

        self.assertIn("still has the claim", self.command("delete-claim", back, "--yes").stderr)
        self.assertIn("has no claim", self.command("delete-claim", "lost", "--yes").stderr)
        self.assertIn("give --yes", self.command("delete-claim", lost).stderr)
        self.assertNotIn("deletionTimestamp", self.find_copy(CLAIMS, "lost")["metadata"])
        self.assertEqual(self.command("delete-claim", lost, "--yes").returncode, 0)
        self.wait_for_no_copy(CLAIMS, "lost")

    def test_a_retained_volume_outlasts_its_claim_until_it_is_set_to_delete(self) -> None:
        volume = self.bind("data")
        self.api.patch(volume, reclaiming("Retain"))
        self.remove("data")
        self.copy(CLAIMS, "data", lambda it: kept(it) == "retained")
        self.assertEqual(self.api.get(volume)["status"]["phase"], "Released")

        by_name = {"volumeName": f"data-{self.namespace}"}
        self.create(CLAIMS, named("data", spec=STORAGE | by_name | {"volumeMode": "Block"}))
        self.event("data", "SyncRefused", "spec.volumeMode")
        self.remove("data")
        for path, change in (
            (self.path(CLAIMS, "data"), by_name),
            (volume, {"claimRef": {"uid": None}}),
        ):
            self.make_waiting_claim("data")
            self.api.patch(path, {"spec": change})
            claim = self.wait_until_bound("data")
            self.assertEqual(claim["spec"]["volumeName"], by_name["volumeName"])
            self.assertIsNone(kept(self.find_copy(CLAIMS, "data")))
            self.remove("data")
            self.copy(CLAIMS, "data", kept)

        self.make_waiting_claim("data")
        self.api.patch(volume, reclaiming("Delete"))
        self.copy(CLAIMS, "data", lambda it: "volumeName" not in it["spec"])

    def make_waiting_claim(self, name: str) -> None:
        """Makes a claim with a retained one's name, and sees that it does not get that volume."""
        uid = self.create(CLAIMS, named(name, spec=STORAGE))["metadata"]["uid"]

        def refusals() -> list[Any]:
            events = self.api.items(self.path("events"))
            own = [it for it in events if it["involvedObject"].get("uid") == uid]
            return [it for it in own if "the retained volume" in it["message"]]

        wait_until("the claim to be refused", refusals)
        self.assertEqual(self.api.get(self.path(CLAIMS, name))["status"]["phase"], "Pending")
        self.assertEqual(kept(self.find_copy(CLAIMS, name)), "retained")

    def test_a_change_of_a_volumes_attributes_goes_down(self) -> None:
        self.bind("data")
        change = {"volumeAttributesClassName": "fast"}
        # Before Kubernetes 1.34, the tenant's own API server drops the field.
        wanted = self.api.patch(self.path(CLAIMS, "data"), {"spec": change})["spec"]
        self.copy(CLAIMS, "data", lambda it: it["spec"] == wanted)
