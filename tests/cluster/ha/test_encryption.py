"""`postern secrets-encrypt`, judged by what etcd holds.

Each change of the file costs a start of every API server, so the tests are steps of one story,
in the order of their names. The servers have no more rights than `postern rbac` prints.
"""

import base64
import hashlib
import json
import random
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timezone
from functools import partial
from http.client import HTTPSConnection

from tests.cluster.joining_support import LEASES, SECRETS
from tests.cluster.module_lab import group_for_module
from tests.cluster.unwritable import REFUSAL, unwritable_secrets
from tests.e2e.rotating import leaks, secrets_in, shared_files, with_token
from tests.e2e.support import LoopbackTest, client_ca
from tests.harness.certificates import write_kubeconfig
from tests.harness.postern import binary, postern
from tests.harness.process import Daemon
from tests.harness.scenarios import long_scenario
from tests.harness.wait import wait_until
from tests.lab.raw_etcd import RawEtcd

CONFIG = "/v1-k3s/encrypt/config"
# A key's name may end in a time, which has colons of its own.
ENCRYPTED = re.compile(rb"k8s:enc:aescbc:v1:([^:]+T\d\d:\d\d:[^:]+|[^:]+):")
PLAIN = "not encrypted"
COUNT = 450  # They are rewritten in pages of 200.
FROZEN = ("default", "secret-300")

written = {}
secrets = set()


def setUpModule():
    global group, first
    group = group_for_module("Encryption", apiserver_each=True)
    (first,) = group.start(1)
    shares = [range(start, COUNT, 4) for start in range(4)]
    with ThreadPoolExecutor(len(shares)) as pool:
        for made in pool.map(partial(create_secrets, group.direct()), shares):
            written.update(made)
    printed = postern("rbac", "--secrets-encryption", "--user", "door").stdout
    group.kubectl(first).run("create", "--validate=false", "-f", "-", stdin=printed)
    restart_as(first, "door")


def create_secrets(client, numbers):
    """On one connection, since a handshake costs more than a Secret."""
    made = {}
    with closing(HTTPSConnection(*client.address, context=client.context())) as connection:
        for number in numbers:
            namespace, name = ("default", "kube-public")[number % 2], f"secret-{number}"
            value = base64.b64encode(random.randbytes(900_000 if number == 7 else 40)).decode()
            secret = {
                "metadata": {"name": name, "labels": {"story": name}, "annotations": {"note": "é"}},
                "immutable": number % 3 == 0,
                "data": {"value": value},
            }
            path, kind = f"/api/v1/namespaces/{namespace}/secrets", "application/json"
            connection.request("POST", path, json.dumps(secret).encode(), {"Content-Type": kind})
            response = connection.getresponse()
            assert response.status == 201, response.read()
            made[name] = essence(json.load(response))
    return made


def essence(secret):
    """All that a rewrite must leave alone, in short."""
    kept = [secret["metadata"][key] for key in ("uid", "labels", "annotations")]
    kept += [secret[key] for key in ("type", "immutable", "data")]
    return hashlib.sha256(json.dumps(kept).encode()).hexdigest()


def restart_as(server, user):
    credential = client_ca(server).issue(group.path(user, ".pem"), f"/CN={user}")
    apiserver = server.apiserver
    kubeconfig = write_kubeconfig(group.path("kubeconfig"), apiserver.url, apiserver.ca, credential)
    server.command[server.command.index("--kubeconfig") + 1] = str(kubeconfig)
    group.restart(server)


def crash(server):
    server.kill()
    group.restart(server)


def config_of(server):
    return shared_files(server.data_dir)["cred/encryption-config.json"]


def keys_of(server):
    """Their names, the one that encrypts first."""
    providers = json.loads(config_of(server))["resources"][0]["providers"]
    return [key["name"] for each in providers for key in each.get("aescbc", {}).get("keys", [])]


def status(server=None):
    return (server or first).admin_json("secrets-encrypt", "status")


def wait_for_status(what, condition, server=None):
    def reached():
        now = status(server)
        assert condition(now), now
        return now

    return wait_until(what, reached)


def wait_for_stage(stage):
    """On every server, which then has the same file."""
    for server in group.running():
        wait_for_status(stage, lambda now: now["stage"] == stage, server)
    assert len({config_of(server) for server in group.running()}) == 1
    secrets.update(secrets_in(first.data_dir))


def keys_in_etcd(prefix=""):
    """How many Secrets each key encrypts."""
    values = RawEtcd(group.etcd_url).values(f"/registry/secrets/{prefix}").values()
    return Counter(match[1].decode() if match else PLAIN for match in map(ENCRYPTED.match, values))


class Encryption(LoopbackTest):
    def tearDown(self):
        self.assertEqual(leaks(secrets, group.directory.glob("*.log")), [])

    def begin(self, *arguments, server=None):
        """Starts a command that may wait for the API servers."""
        place = ("--data-dir", (server or first).data_dir)
        log = group.path(arguments[0], ".log")
        command = Daemon([binary(), "secrets-encrypt", *arguments, *place], log)
        self.addCleanup(command.kill)
        return command.start()

    def assert_succeeds(self, command, timeout=120):
        self.assertEqual(command.wait_for_exit(timeout), 0, command.log())

    def assert_gives_up(self, cause, *arguments):
        before = config_of(first)
        result = first.admin("secrets-encrypt", *arguments, "--timeout", "1s", check=False)
        self.assertEqual(result.returncode, 1, result)
        self.assertRegex(result.stderr, cause)
        self.assertEqual(config_of(first), before)

    def assert_all_read_back(self):
        for apiserver in group.apiservers:
            listing = group.direct(apiserver).request("GET", "/api/v1/secrets?labelSelector=story")
            items = listing.json()["items"]
            self.assertEqual({each["metadata"]["name"]: essence(each) for each in items}, written)

    def test_1_a_running_cluster_is_encrypted_by_the_documented_steps(self):
        self.assertEqual(keys_in_etcd(), {PLAIN: COUNT})
        self.assertFalse(status().get("enable"))
        self.assert_status(with_token(first, "PUT", CONFIG, {"stage": "prepare"}), 400, "enable")

        self.assertRegex(first.admin("secrets-encrypt", "enable").stdout, "apiserver-flags")
        self.assertIs(status()["enable"], False)
        self.assert_gives_up(first.apiserver.url, "enable")
        group.restart_apiservers()
        enabling = self.begin("enable")
        wait_for_status("encryption", lambda now: now["enable"])
        rewriting = self.begin("reencrypt", "--force", "--skip")
        group.restart_apiservers()
        self.assert_succeeds(enabling)
        self.assert_succeeds(rewriting)

        wait_for_stage("reencrypt_finished")
        (key,) = keys_of(first)
        self.assertEqual(keys_in_etcd(), {key: COUNT})
        self.assert_all_read_back()
        now = with_token(first, "GET", "/v1-k3s/encrypt/status").json()
        self.assertEqual((now["activekey"], now["hashmatch"]), (f"AES-CBC {key}", True))
        digest = hashlib.sha256(config_of(first)).hexdigest()
        self.assertEqual([now["hash"], *(each["hash"] for each in now["apiServers"])], [digest] * 2)
        state = shared_files(first.data_dir)["cred/encryption-state.json"].decode()
        self.assertEqual(state, f"reencrypt_finished-{digest}")
        self.assertIn(key, first.admin("secrets-encrypt", "status").stdout)

    def test_2_a_stage_out_of_its_order_and_a_bad_request_change_nothing(self):
        before = shared_files(first.data_dir)
        self.assert_gives_up("rotate does not follow", "rotate")
        for body in (
            *(b"", b"rubbish", b"[]", {}, {"enable": "yes"}, {"stage": 7}),
            *({"stage": stage} for stage in ("rotate", "start", "unknown")),
            {"stage": "reencrypt_finished", "force": True},
        ):
            with self.subTest(body):
                self.assert_status(with_token(first, "PUT", CONFIG, body), 400, ".")
        self.assertEqual(with_token(first, "POST", CONFIG, {"stage": "prepare"}).status, 405)
        self.assertEqual(shared_files(first.data_dir), before)

    def test_3_an_api_server_that_only_its_lease_tells_of_holds_up_a_stage(self):
        name = "elsewhere"
        labels = {"apiserver.kubernetes.io/identity": "kube-apiserver"}
        metadata = {"name": name, "labels": labels | {"kubernetes.io/hostname": name}}
        now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"holderIdentity": name, "leaseDurationSeconds": 3600, "renewTime": now}
        lease = group.api("POST", LEASES, {"metadata": metadata, "spec": spec})
        try:
            self.assert_gives_up(name, "prepare", "--force")
        finally:
            lease["spec"]["renewTime"] = "2020-01-01T00:00:00.000000Z"
            group.api("PUT", f"{LEASES}/{name}", lease)
        wait_for_status("the Lease not to count", lambda now: now["hashmatch"])

    def test_4_rotate_keys_goes_on_after_each_kill_and_keeps_a_key_that_is_needed(self):
        (old,) = keys_of(first)
        with unwritable_secrets(group, *FROZEN):
            self.assertEqual(with_token(first, "PUT", CONFIG, {"stage": "rotate_keys"}).status, 200)
            for stage in "prepare", "rotate":
                wait_for_stage(stage)
                crash(first)
                self.assertEqual((status()["stage"], status()["hashmatch"]), (stage, False))
                group.restart_apiservers()
            new = keys_of(first)[0]
            wait_until("the others to be rewritten", lambda: keys_in_etcd()[new] == COUNT - 1)
            now = wait_for_status("the trouble", lambda now: REFUSAL in now["trouble"])
            self.assertIn(FROZEN[1], now["trouble"])
            self.assertEqual((now["stage"], now["total"]), ("reencrypt_active", COUNT))
            self.assertEqual(keys_of(first), [new, old])
            self.assertEqual(keys_in_etcd("/".join(FROZEN)), {old: 1})
            self.assert_all_read_back()
            # Run again, it takes up the same rotation.
            watching = self.begin("rotate-keys")
            watching.wait_for_log(REFUSAL)

        wait_for_stage("reencrypt_finished")
        self.assertEqual((keys_of(first), keys_in_etcd()), ([new], {new: COUNT}))
        group.restart_apiservers()
        self.assert_succeeds(watching)
        self.assertRegex(watching.log(), rf"\d+ of {COUNT}")
        self.assert_all_read_back()

    @long_scenario
    def test_5_with_two_servers_each_stage_waits_for_both_and_outlasts_a_kill(self):
        second = group.add()
        restart_as(second, "door")
        (old,) = keys_of(second)

        self.begin("prepare")
        wait_for_stage("prepare")
        new = keys_of(first)[1]
        self.assertEqual(keys_of(first), [old, new])
        crash(first)
        group.restart_apiservers(first.apiserver)
        wait_for_status("one to lag", lambda now: second.apiserver.url in now["hasherror"])
        self.assert_gives_up(second.apiserver.url, "rotate", "--force")
        self.assert_status(with_token(second, "PUT", CONFIG, {"stage": "rotate"}), 503, ".")

        # Nothing is known of the API server of a server that is off.
        second.kill()
        group.restart_apiservers(second.apiserver)
        self.assert_gives_up(second.address, "rotate")
        group.restart(second)

        self.begin("rotate", server=second)
        wait_for_stage("rotate")
        self.assertEqual(keys_of(first), [new, old])
        crash(second)
        self.assert_gives_up("API server", "reencrypt")
        self.assertEqual(keys_in_etcd(), {old: COUNT})
        group.restart_apiservers()

        # The frozen Secret keeps the end away, however late the kill comes.
        with unwritable_secrets(group, *FROZEN):
            asking = self.begin("reencrypt", "--skip")
            wait_until("the first rewrites", lambda: keys_in_etcd()[new])
            first.kill()
            asking.kill()
            self.assertEqual(set(keys_in_etcd()), {old, new})
            self.assert_all_read_back()
        group.restart(first)
        wait_for_stage("reencrypt_finished")
        self.assertEqual((keys_of(first), keys_in_etcd()), ([new, old], {new: COUNT}))

        self.begin("reencrypt", "--force", server=second)
        wait_until("the old key to go", lambda: keys_of(first) == keys_of(second) == [new])
        crash(second)
        group.restart_apiservers()
        wait_for_stage("reencrypt_finished")
        self.assertEqual(keys_in_etcd(), {new: COUNT})
        self.assert_all_read_back()

    def test_6_disabling_reaches_api_servers_that_are_not_restarted(self):
        (key,) = keys_of(first)
        self.assert_succeeds(self.begin("disable"))
        wait_until("the reloads", lambda: status()["hashmatch"], timeout=120)
        self.assertIs(status()["enable"], False)
        for apiserver in group.apiservers:
            secret = {"metadata": {"name": apiserver.name}}
            group.direct(apiserver).request("POST", SECRETS, body=secret)
        self.assertEqual(keys_in_etcd(), {key: COUNT, PLAIN: len(group.apiservers)})
        self.assert_all_read_back()

    def test_7_a_file_of_another_shape_or_that_only_an_api_server_has_is_left_alone(self):
        path = first.data_dir / "server/cred/encryption-config.json"
        path.write_text(f"# Now it is YAML.\n{path.read_text()}")
        self.assert_gives_up("not of k3s's shape", "prepare", "--force")

        for each in path.parent.glob("encryption-*.json"):
            each.unlink()
        self.assert_refused(first.admin("secrets-encrypt", "enable", check=False), "copy")
        self.assertFalse(path.exists())

    def test_8_the_rights_come_only_with_the_option(self):
        kubectl = group.kubectl(first)

        def may(verb):
            question = ("auth", "can-i", "--as=door", "--namespace=default", verb, "secrets")
            return kubectl.run(*question, check=False).stdout.strip() == "yes"

        self.assertEqual(list(filter(may, ("list", "create", "delete"))), ["list"])
        plain = postern("rbac", "--user", "door").stdout
        kubectl.run("replace", "--validate=false", "-f", "-", stdin=plain)
        wait_until("the rights to go", lambda: not may("list"))
