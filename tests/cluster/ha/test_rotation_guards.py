"""Encryption files that are not the cluster's, whose keys must not be lost.

Each start of the API server is slow, so the tests are steps of one story, in the order of their
names.
"""

import base64
import json
import secrets
import shutil
import tempfile
import unittest
from pathlib import Path

from tests.cluster.joining_support import SECRETS
from tests.e2e.rotating import BOOTSTRAP, server_token, shared_files, with_token
from tests.e2e.support import LoopbackTest
from tests.harness.wait import wait_until
from tests.lab import api_lab, tools
from tests.lab.server_group import ServerGroup

FILE = "server/cred/encryption-config.json"


def encryption_file(provider):
    """With a new key. Only `aescbc` is of k3s's shape."""
    key = {"name": "own", "secret": base64.b64encode(secrets.token_bytes(32)).decode()}
    providers = [{provider: {"keys": [key]}}, {"identity": {}}]
    resources = [{"resources": ["secrets"], "providers": providers}]
    kind = {"kind": "EncryptionConfiguration", "apiVersion": "apiserver.config.k8s.io/v1"}
    return json.dumps({**kind, "resources": resources})


def setUpModule():
    global group, first, second, own_file, own_flags
    if obstacle := api_lab.obstacle():
        raise unittest.SkipTest(obstacle)
    own_file = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory())) / "own.json"
    own_file.write_text(encryption_file("aescbc"))
    own_flags = [f"--encryption-provider-config={own_file}"]
    group = unittest.enterModuleContext(ServerGroup("RotationGuards", apiserver_flags=own_flags))
    first, second = group.start(2)


class ForeignFileTest(LoopbackTest):
    def move_away_and_catch_up(self):
        (second.data_dir / FILE).rename(self.directory / "moved.json")
        wait_until(
            "the servers to have the same secrets",
            lambda: shared_files(second.data_dir) == shared_files(first.data_dir),
        )
        second.wait_until_ready()

    def test_1_enable_refuses_while_the_api_server_has_a_file_of_its_own(self):
        for server in first, second:
            self.assert_refused(server.admin("secrets-encrypt", "enable", check=False), FILE)
            self.assertFalse((server.data_dir / FILE).exists())
            status = server.admin("secrets-encrypt", "status").stdout
            self.assertIn("has an encryption file that is not Postern's", status)
        self.assertEqual(group.api("GET", SECRETS)["items"], [])

    def test_2_a_copy_of_that_file_keeps_its_secrets_and_can_be_changed(self):
        written = group.api("POST", SECRETS, {"metadata": {"name": "s"}, "stringData": {"a": "b"}})
        for server in first, second:
            shutil.copy(own_file, server.data_dir / FILE)
        own_flags.clear()
        first.admin("secrets-encrypt", "enable")
        if not tools.kubernetes_since(34):
            # With no hash in its metrics, it must be seen to follow the copy.
            early = first.admin("secrets-encrypt", "prepare", "--timeout", "1s", check=False)
            self.assertRegex(early.stderr, "gave up .* restart it with the flags")
            group.restart_apiservers()
        self.assertEqual(first.admin_json("secrets-encrypt", "prepare")["stage"], "prepare")
        group.restart_apiservers()
        for server in first, second:
            server.wait_until_ready()
        self.assertEqual(group.api("GET", f"{SECRETS}/s")["data"], written["data"])
        status = second.admin_json("secrets-encrypt", "status")
        self.assertEqual((status["enable"], status["hashmatch"]), (True, True), status)
        self.assertIn("own", status["activekey"])

    def test_3_a_file_of_another_shape_is_kept_and_the_new_token_is_not_lost(self):
        foreign = encryption_file("aesgcm")
        (second.data_dir / FILE).write_text(foreign)
        result = first.admin("token", "rotate", check=False)
        self.assertEqual((result.returncode, result.stdout), (1, f"{server_token(first)}\n"))
        self.assertIn("keep both tokens", result.stderr)
        second.wait_for_log("not of k3s's shape")
        self.assertEqual((second.data_dir / FILE).read_text(), foreign)
        self.move_away_and_catch_up()

    def test_4_a_removed_server_with_no_key_in_common_is_unready_until_its_file_is_moved(self):
        old, outdated = server_token(second), encryption_file("aescbc")
        second.stop()
        wait_until("the removal", lambda: first.admin("peer", "remove", second.address))
        (second.data_dir / FILE).write_text(outdated)
        first.admin("token", "rotate")
        at = second.command.index("--server")
        del second.command[at:at + 4]

        second.start().wait_for_log("not ready.*has none of the cluster's keys.*move it away")
        self.assertEqual(second.https().request("GET", "/postern/readyz").status, 503)
        self.assertEqual(with_token(second, "GET", "/v1-k3s/encrypt/status", token=old).status, 503)
        self.assertEqual((second.data_dir / FILE).read_text(), outdated)
        self.move_away_and_catch_up()
        self.assertEqual(with_token(second, "GET", BOOTSTRAP, token=old).status, 401)
