"""What is stored in Kubernetes: format 1 opens, a newer one is left alone, and a backup restores.

The cluster is made of the sample, which is a backup: one `server/`, and what etcd held.
"""

import json
import shutil

from tests.cluster.joining_support import LEASES, SECRETS
from tests.cluster.module_lab import group_for_module
from tests.e2e.applicant import Applicant
from tests.e2e.joining import id_of
from tests.e2e.rotating import shared_files
from tests.e2e.stored import SampleTest
from tests.fixtures.sample import Sample
from tests.harness.wait import wait_until
from tests.lab.raw_etcd import RawEtcd

NEWER = "newer Postern"


def setUpModule():
    global group, first
    group = group_for_module("Formats")
    SampleTest.sample = sample = Sample("format-1")
    sample.restore(RawEtcd(group.etcd_url))
    first = group.new_member()
    sample.unpack("server", first.data_dir)
    shutil.rmtree(first.data_dir / "server/db")  # It has the same records.
    group.admit(first)


def annotation(stored, key):
    return json.loads(stored["metadata"]["annotations"][key])


class FormatOne(SampleTest):
    def test_the_records_the_tokens_and_the_agent_work_as_they_did(self):
        self.assert_whole(first, self.sample.facts["cluster"])
        secret = f"{SECRETS}/waiting.node-password.k3s"
        wait_until("the claim to leave its Lease", lambda: group.api("GET", secret))
        Applicant(first, self.directory, "waiting", password="waiting" * 8).obtain()

    def test_the_api_server_takes_the_encryption_file(self):
        now = first.admin_json("secrets-encrypt", "status")
        self.assertEqual(now["activekey"], self.sample.facts["encryption"])
        loaded = {each["server"]: each["hash"] for each in now["apiServers"]}
        self.assertEqual(loaded[first.address], now["hash"])

    def test_the_lost_servers_are_replaced_and_the_generations_go_on(self):
        objects = self.sample.objects()
        lost = {
            annotation(each, "postern/server")["address"]
            for name, each in objects.items() if name.startswith("Lease/postern-server-")
        }
        self.assertEqual(len(lost), 2)
        self.assertEqual(set(first.peers()), {first.address, *lost})
        second = group.add()
        group.wait_until_linked()
        for address in lost:
            first.admin("peer", "remove", address)
        second.admin("token", "rotate")
        self.assertEqual(shared_files(first.data_dir), shared_files(second.data_dir))
        last = annotation(objects["Lease/postern-secrets"], "postern/secrets")["generation"]
        self.assertEqual(first.peers()[first.address]["generation"], last + 1)
        group.remove(second)


class NewerFormats(SampleTest):
    def make_newer(self, path, key):
        """Checks at the test's end that nobody has written the object, and then puts it back."""
        stored = group.api("GET", path)
        original = stored["metadata"]["annotations"][key]
        newer = json.loads(original) | {"format": 2, "novelty": True}
        stored["metadata"]["annotations"][key] = json.dumps(newer)
        stored = group.api("PUT", path, stored)

        def check_and_undo():
            self.assertEqual(group.api("GET", path), stored)
            stored["metadata"]["annotations"][key] = original
            group.api("PUT", path, stored)

        self.addCleanup(check_and_undo)

    def test_of_a_record(self):
        node = Applicant(first, self.directory, "novel")
        kubelet = first.https(node.obtain())
        self.make_newer(f"{SECRETS}/novel.node-password.k3s", "postern/node-record")
        first.wait_for_log(f"node novel .*{NEWER}")
        self.assertEqual(kubelet.request("GET", "/version").status, 401)
        self.assertNotEqual(node.ask().status, 200)
        for action in "revoke", "replace":
            self.assert_refused(first.admin("node", action, "novel", check=False), NEWER)

    def test_of_a_token(self):
        token = first.admin("token", "create", "--single-use").stdout.strip()
        self.make_newer(f"{SECRETS}/bootstrap-token-{id_of(token)}", "postern/token")
        first.wait_for_log(f"{id_of(token)}.*{NEWER}")
        self.assertEqual(Applicant(first, self.directory, "hopeful", token=token).ask().status, 401)

    def test_of_the_last_generation(self):
        self.make_newer(f"{LEASES}/postern-secrets", "postern/secrets")
        before = shared_files(first.data_dir)
        refused = first.admin("token", "rotate", check=False)
        self.assert_refused(refused, f"postern-secrets.*{NEWER}")
        self.assertEqual(shared_files(first.data_dir), before)

    def test_of_a_servers_lease(self):
        second = group.add()
        second.stop()
        (name,) = (
            each["metadata"]["name"] for each in group.api("GET", LEASES)["items"]
            if second.address in each["metadata"].get("annotations", {}).get("postern/server", "")
        )
        self.make_newer(f"{LEASES}/{name}", "postern/server")
        first.wait_for_log(f"{name}.*{NEWER}")
        second.start().wait_for_log(f"{name}.*{NEWER}")
        second.stop()
