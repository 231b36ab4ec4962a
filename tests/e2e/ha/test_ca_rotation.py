"""`postern certificate rotate-ca` and k3s's route for it, on one server with no Kubernetes."""

import dataclasses
import json
import shutil
import ssl

from tests.e2e.applicant import KUBE_PROXY, KUBELET, SERVING, Applicant
from tests.e2e.joining import hours_from_now
from tests.e2e.rotating import (
    BOOTSTRAP,
    PAYLOAD_FILES,
    RotationTest,
    ca_status,
    payload,
    rotate_ca,
    server_token,
    shared_files,
    wait_for_stragglers,
    with_token,
)
from tests.e2e.support import NODE, client_ca, client_of, secret_of
from tests.harness.ca_bundles import CA_NAMES, cross_signed, intermediate, pem_blocks, pin_of_root
from tests.harness.certificates import RSA, Authority, Certificate, new_key
from tests.harness.postern import Agent, Server, postern
from tests.harness.scenarios import long_scenario
from tests.harness.wait import wait_until

CACERTS = "/v1-k3s/cert/cacerts"
ADMIN = "/O=system:masters/CN=admin"


class CaRotationTest(RotationTest):
    def setUp(self):
        super().setUp()
        self.new = self.directory / "new"
        self.new.mkdir()

    def serve(self, *options):
        super().serve(*options)
        self.old = self.snapshot("old")
        self.old_admin = client_ca(self.server).issue(self.directory / "old-admin.pem", ADMIN)

    def snapshot(self, name):
        return shutil.copytree(self.server.tls_dir, self.directory / name)

    def rotate(self, *options):
        result = rotate_ca(self.server, *options)
        self.note_secrets()
        return result

    def finish(self):
        wait_for_stragglers(self.server)
        self.rotate("--finish")
        status = ca_status(self.server)
        self.assertEqual((status["state"], status["waitingFor"]), ("idle", []))

    def signer(self, name):
        """A file with the certificate that signs now, and no other."""
        first = pem_blocks(self.server.tls_dir / f"{name}.crt")[0]
        return self.write(f"{name}.signer", first.encode())

    def is_accepted(self, certificate):
        answer = client_of(self.server, certificate).request("GET", "/version")
        self.assertIn(answer.status, (401, 503), answer)
        return answer.status != 401

    def assert_trusted_by(self, tls_dir):
        client = dataclasses.replace(client_of(self.server), ca=tls_dir / "server-ca.crt")
        self.assertEqual(client.request("GET", "/ping").text, "pong")

    def assert_moved(self, agent):
        """It trusts what the server does, and that has signed its certificates."""
        folder = agent.credentials_dir
        for name in "server-ca.crt", "client-ca.crt":
            bundle = pem_blocks(self.server.tls_dir / name)
            wait_until(f"the agent's {name}", lambda: pem_blocks(folder / name) == bundle)
        for purpose, ca in (SERVING, "server"), (KUBELET, "client"), (KUBE_PROXY, "client"):
            leaf = Certificate(folder / f"{purpose}.crt")
            wait_until(purpose, lambda: leaf.is_signed_by(self.server.tls_dir / f"{ca}-ca.crt"))

    def join_for_good(self, target, name=NODE):
        """An agent that has no token at its later starts."""
        agent = self.join(self.server, "--allow", target.port, "--drain-timeout", "0s", name=name)
        at = agent.command.index("--token-file")
        del agent.command[at:at + 2]
        return agent.restart().wait_until_connected()

    def assert_nodes_move(self, start):
        """Through a whole rotation, which `start` begins, on one tunnel and one stream."""
        target = self.new_target()
        agent = self.join_for_good(target)
        stream = self.open_stream(self.server, target)
        start()
        self.assert_carries(*stream)
        wait_for_stragglers(self.server)
        self.assert_carries(*stream)
        self.assertTrue(self.is_accepted(self.old_admin))
        self.assert_trusted_by(self.old)

        self.finish()
        self.assert_moved(agent)
        self.assert_carries(*stream)
        self.assert_reachable(self.server, target)
        self.assert_trusted_by(self.old)
        self.assertEqual(agent.log().count("tunnel connected"), 1, agent.log())

        self.crash_and_restart()
        agent.restart().wait_until_connected()
        self.assert_reachable(self.server, target)
        self.assert_trusted_by(self.old)
        self.join(self.server, name="newcomer")
        self.assert_private(self.server.data_dir)


class GeneratedTest(CaRotationTest):
    def setUp(self):
        super().setUp()
        postern("apiserver-flags", "--data-dir", self.directory / "control")
        self.serve()

    def test_a_node_moves_with_its_stream_intact_and_the_old_ca_ends(self):
        self.assert_nodes_move(lambda: self.rotate("--generate"))
        self.assertFalse(self.is_accepted(self.old_admin))

    def test_the_control_plane_gets_new_keys_and_trusts_both_until_the_end(self):
        tls, secret = self.server.tls_dir, secret_of(server_token(self.server))
        old_kubeconfig = self.write("old.kubeconfig", self.server.admin_kubeconfig.read_bytes())
        self.rotate("--generate")
        signers = [self.signer(name) for name in CA_NAMES]
        for name in CA_NAMES:
            self.assertIn((self.old / f"{name}.crt").read_text(), pem_blocks(tls / f"{name}.crt"))
        for path in set(tls.glob("*.crt")) - set(tls.glob("*-ca.crt")):
            with self.subTest(path.name):
                leaf, key = Certificate(path), path.with_suffix(".key")
                self.assertEqual(sum(map(leaf.is_signed_by, signers)), 1)
                self.assertTrue(leaf.belongs_to(key))
                self.assertFalse(leaf.belongs_to(self.old / key.name))
        postern("node", "list", "--kubeconfig", old_kubeconfig)

        self.finish()
        for name, signer in zip(CA_NAMES, signers):
            self.assertEqual(set(pem_blocks(tls / f"{name}.crt")), {signer.read_text()})
        refused = postern("node", "list", "--kubeconfig", old_kubeconfig, check=False)
        self.assert_refused(refused, "not signed by")
        self.assertEqual(self.server.nodes(), {})
        self.assertEqual(secret_of(server_token(self.server)), secret)
        self.assertEqual((tls / "service.key").read_text(), (self.old / "service.key").read_text())
        postern("certificate", "check", "--data-dir", self.server.data_dir)

    def test_a_program_that_trusts_only_the_old_ca_takes_the_new_chains(self):
        node = Applicant(self.server, self.directory)
        self.rotate("--generate")
        self.rotate("--finish", "--force")
        for chain, ca in (
            (self.server.tls_dir / "client-kube-apiserver.crt", "client-ca"),
            (self.server.tls_dir / "client-auth-proxy.crt", "request-header-ca"),
            (self.server.tls_dir / "serving-kube-apiserver.crt", "server-ca"),
            (node.obtain(SERVING), "server-ca"),
            (node.obtain(KUBELET), "client-ca"),
        ):
            with self.subTest(chain.name):
                self.assertTrue(Certificate(chain).leads_to(self.old / f"{ca}.crt"))

    def test_the_status_names_who_has_not_moved_and_the_end_waits_for_them(self):
        self.assertEqual(ca_status(self.server)["state"], "idle")
        nodes = [Applicant(self.server, self.directory, name) for name in ("slow", "gone")]
        old_kubelet, _ = [node.obtain() for node in nodes]
        nodes[0].obtain(SERVING)
        self.rotate("--generate")
        self.crash_and_restart()
        wait_for_stragglers(self.server, ("node", "gone"), ("node", "slow"))
        self.assertTrue(all(each["reason"] for each in ca_status(self.server)["waitingFor"]))
        self.assertRegex(self.rotate("--status").stdout, r"(?s)gone.*slow")
        self.assert_refused(rotate_ca(self.server, "--finish", check=False), "gone")
        self.assertTrue(self.is_accepted(old_kubelet))

        self.server.admin("node", "revoke", "gone")
        new_kubelet = nodes[0].obtain()
        wait_for_stragglers(self.server, ("node", "slow"))
        nodes[0].obtain(SERVING)
        self.finish()
        self.assertTrue(self.is_accepted(new_kubelet))
        self.assertFalse(self.is_accepted(old_kubelet))

    def test_it_ends_by_itself_after_ten_minutes_but_not_before_all_have_moved(self):
        agent = self.join(self.server)
        agent.stop()
        self.rotate("--generate")
        self.server.stop()
        path = self.server.data_dir / "server/cred/cluster.json"
        state = json.loads(path.read_text())
        state["changeover"]["began"] = hours_from_now(-11 / 60)
        path.write_text(json.dumps(state))

        self.server.start()
        wait_for_stragglers(self.server, ("node", NODE))
        self.assertTrue(self.is_accepted(self.old_admin))
        agent.start()
        wait_until("the end", lambda: not self.is_accepted(self.old_admin))
        self.assert_moved(agent)

    @long_scenario
    def test_a_node_that_was_off_past_a_forced_end_gets_in_with_no_token(self):
        target = self.new_target()
        agents = [self.join_for_good(target, name) for name in ("late", "later", "revoked")]
        for agent in agents:
            agent.stop()
        self.server.admin("node", "revoke", "revoked")
        for agent in agents[:2]:
            self.rotate("--generate")
            self.rotate("--finish", "--force")
            agent.start().wait_until_connected()
            self.assert_moved(agent)
            self.assert_reachable(self.server, target, agent.name)
        agents[2].start().wait_for_log("no node has that name, key and password")

    def test_a_token_with_the_old_hash_joins_until_the_end_and_the_new_one_lasts(self):
        old_token = self.server.token
        self.rotate("--generate")
        new_token = self.server.token
        options = ("--token", old_token, "--node-name", NODE)
        self.start(Agent(self.directory / NODE, self.server.url, *options)).wait_until_connected()
        self.join(self.server, name="current")
        self.finish()
        self.assertEqual(self.server.token, new_token)
        self.join(self.server, name="later")
        self.assert_refused(self.run_agent(self.server, "--token", old_token), "hash")

    @long_scenario
    def test_a_client_of_any_of_the_last_three_cas_still_connects(self):
        target = self.new_target()
        agent = self.join_for_good(target)
        stream, times = self.open_stream(self.server, target), [self.old]
        for number in range(4):
            admin = client_ca(self.server).issue(self.directory / "admin.pem", ADMIN)
            self.rotate("--generate")
            self.finish()
            self.assertFalse(self.is_accepted(admin))
            self.assert_carries(*stream)
            for earlier in times[-3:]:
                self.assert_trusted_by(earlier)
            times.append(self.snapshot(f"after-{number}"))
        self.assert_moved(agent)
        with self.assertRaises(ssl.SSLCertVerificationError):
            self.assert_trusted_by(self.old)

    def test_each_step_may_be_run_again(self):
        for step in "--generate", "--finish":
            self.rotate(step)
            done = self.shared_files()
            self.rotate(step)
            self.crash_and_restart()
            self.rotate(step)
            self.assertEqual(self.shared_files(), done)

    def test_a_start_finishes_a_change_that_was_being_written(self):
        target = self.new_target()
        agent = self.join_for_good(target)
        self.server.stop()
        twin = self.start(Server(shutil.copytree(self.server.data_dir, self.directory / "twin")))
        twin.admin("token", "rotate")
        rotate_ca(twin, "--generate")
        incoming = self.server.data_dir / "server/cred/incoming.json"
        incoming.write_text(with_token(twin, "GET", BOOTSTRAP).text)
        # The crash came between a key and its certificate.
        shutil.copy(twin.tls_dir / "server-ca.key", self.server.tls_dir)

        self.server.start()
        self.assertFalse(incoming.exists())
        self.assertEqual(self.shared_files(), shared_files(twin.data_dir))
        self.finish()
        self.assert_moved(agent)
        self.assert_reachable(self.server, target)

    def test_a_damaged_change_is_named_and_nothing_of_it_is_written(self):
        whole = with_token(self.server, "GET", BOOTSTRAP).json()
        mismatched = json.dumps(whole | {"ServerCAKey": whole["ClientCAKey"]})
        self.server.stop()
        for damaged in json.dumps(whole)[:500], "{}", mismatched:
            (self.server.data_dir / "server/cred/incoming.json").write_text(damaged)
            with self.subTest(damaged[:9]), self.assert_unchanged(self.server.data_dir):
                refused = postern(*self.server.command[1:], check=False)
                self.assert_refused(refused, "incoming.json")


class OwnCasTest(CaRotationTest):
    def test_bundles_from_k3ss_script_move_a_node_and_end_the_old_ca(self):
        self.serve()
        for name in CA_NAMES:
            cross_signed(self.new / "tls", name, Authority.at(self.old, name))
        self.assert_nodes_move(lambda: self.rotate("--path", self.new))
        self.assertFalse(self.is_accepted(self.old_admin))
        for name in CA_NAMES:
            given = pem_blocks(self.new / f"tls/{name}.crt")
            self.assertEqual(pem_blocks(self.server.tls_dir / f"{name}.crt"), given[:2])
        root = pem_blocks(self.new / "tls/server-ca.crt")[1]
        self.assertEqual(self.server.token[3:67], pin_of_root(root))

        for name in CA_NAMES:
            root = Authority.at(self.new / "tls", f"{name}-root")
            cross_signed(self.directory / "newer", name, root)
        self.rotate("--path", self.directory / "newer")
        self.finish()
        self.assert_trusted_by(self.old)

    @long_scenario
    def test_under_a_shared_root_tokens_and_what_the_old_signer_signed_last(self):
        root = Authority.create(self.directory, "root")
        for name in CA_NAMES:
            for folder in self.directory / "control/server/tls", self.new:
                intermediate(folder, name, root)
        self.serve()
        token = self.server.token
        with self.old_admin.open("a") as chain:
            chain.write(pem_blocks(self.old / "client-ca.crt")[0])
        self.assert_nodes_move(lambda: self.rotate("--path", self.new))
        for name in CA_NAMES:
            given = pem_blocks(self.new / f"{name}.crt")
            self.assertEqual(pem_blocks(self.server.tls_dir / f"{name}.crt"), given)
        self.assertEqual(self.server.token, token)
        self.assertTrue(self.is_accepted(self.old_admin))

    def test_what_is_not_given_stays_and_giving_the_rest_again_changes_nothing(self):
        self.serve()
        before = self.shared_files()
        cross_signed(self.new, "client-ca", Authority.at(self.old, "client-ca"))
        self.rotate("--path", self.new)
        begun = self.shared_files()
        self.rotate("--path", self.new)
        other = self.directory / "other"
        cross_signed(other, "server-ca", Authority.at(self.old, "server-ca"))
        for how in ("--path", other), ("--generate",):
            self.assert_refused(rotate_ca(self.server, *how, check=False), "under way")
        self.assertEqual(self.shared_files(), begun)

        self.finish()
        ended = self.shared_files()
        changed = {name for name, _ in before.items() ^ ended.items() if "client-ca" not in name}
        self.assertEqual(changed, {"cred/cluster.json"})
        self.rotate("--path", self.new)
        self.assertEqual(self.shared_files(), ended)
        self.assertFalse(self.is_accepted(self.old_admin))

    def test_a_service_key_must_hold_the_present_one_and_the_status_says_what_to_restart(self):
        postern("apiserver-flags", "--data-dir", self.directory / "control")
        self.serve()
        stored = self.server.tls_dir / "service.key"
        present, given = stored.read_text(), new_key(self.new / "service.key", RSA)
        fresh = given.read_text()
        self.assert_refused(rotate_ca(self.server, "--path", self.new, check=False), "ServiceKey")
        self.assertEqual(stored.read_text(), present)

        given.write_text(fresh + present)
        self.assertRegex(self.rotate("--path", self.new).stdout, "kube-apiserver")
        self.assertEqual(pem_blocks(stored), [fresh, present])
        self.assertRegex(" ".join(ca_status(self.server)["restart"]), "kube-apiserver.*service")

        given.write_text(fresh)
        self.rotate("--path", self.new, "--force")
        self.assertEqual(pem_blocks(stored), [fresh])

    def test_borrowed_cas_are_not_rotated(self):
        pki = self.directory / "pki"
        for name in CA_NAMES:
            cross_signed(self.new, name, Authority.create(pki, name))
        self.serve("--pki-dir", pki)
        before = self.shared_files()
        with self.assert_unchanged(pki):
            for how in ("--generate",), ("--path", self.new), ("--path", self.new, "--force"):
                self.assert_refused(rotate_ca(self.server, *how, check=False), "--pki-dir")
            self.assertEqual(self.shared_files(), before)
            self.server.admin("token", "rotate")
        self.assertTrue((self.server.tls_dir / "server-ca.key").is_symlink())


class ValidationTest(CaRotationTest):
    def setUp(self):
        super().setUp()
        self.serve()
        self.before = self.shared_files()

    def assert_not_taken(self, cause, *options):
        result = rotate_ca(self.server, "--path", self.new, *options, check=False)
        self.assert_refused(result, cause)
        self.assertEqual(self.shared_files(), self.before)

    def assert_taken_by_force(self, made):
        self.rotate("--path", self.new, "--force")
        self.assertTrue(self.is_accepted(self.old_admin))
        self.finish()
        self.assertFalse(self.is_accepted(self.old_admin))
        self.assertTrue(self.is_accepted(made.issue(self.directory / "admin.pem", ADMIN)))

    def test_a_lone_certificate_takes_force(self):
        made = Authority.create(self.new, "client-ca", RSA)
        self.assert_not_taken("ClientCA.*single certificate")
        self.assert_taken_by_force(made)

    def test_a_bundle_that_leads_to_no_old_root_takes_force(self):
        made = intermediate(self.new, "client-ca", Authority.create(self.directory, "stranger"))
        self.assert_not_taken("ClientCA.*old root")
        # To hold the old root is not to lead to it.
        with made.certificate.open("a") as bundle:
            bundle.write((self.old / "client-ca.crt").read_text())
        self.assert_not_taken("ClientCA.*old root")
        self.assert_taken_by_force(made)

    @long_scenario
    def test_a_node_moves_even_to_cas_that_were_forced(self):
        for name in CA_NAMES:
            Authority.create(self.new, name)
        self.assert_nodes_move(lambda: self.rotate("--path", self.new, "--force"))

    def test_not_even_force_takes_what_cannot_sign(self):
        cross_signed(self.new, "server-ca", Authority.at(self.old, "server-ca"))
        old = Authority.at(self.old, "client-ca")
        made = cross_signed(self.new, "client-ca", old)
        bundle, key = made.certificate.read_text(), made.key.read_text()
        leaf, leaf_key = pem_blocks(self.old_admin)
        expired = intermediate(self.directory / "expired", "client-ca", old, days=-1)
        for fault, certificates, keys in (
            ("another's key", bundle, old.key.read_text()),
            ("no key", bundle, None),
            ("no certificate", None, key),
            ("a cut key", bundle, key[:99]),
            ("a cut certificate", bundle[:300], key),
            ("no CA", leaf + old.certificate.read_text(), leaf_key),
            ("expired", expired.certificate.read_text(), expired.key.read_text()),
        ):
            for path, text in (made.certificate, certificates), (made.key, keys):
                path.unlink() if text is None else path.write_text(text)
            with self.subTest(fault):
                self.assert_not_taken("ClientCA")
                self.assert_not_taken("ClientCA", "--force")

    def test_a_misused_command_says_so(self):
        self.assert_not_taken(str(self.new))
        self.new.rmdir()
        self.assert_not_taken(str(self.new))
        for options in (), ("--generate", "--finish"), ("--status", "--path", self.new):
            self.assertEqual(rotate_ca(self.server, *options, check=False).returncode, 2, options)
        self.assertEqual(self.shared_files(), self.before)

    def given(self):
        paths = {key: self.directory / "new" / name[4:] for key, name in PAYLOAD_FILES.items()}
        return {key: path.read_bytes() for key, path in paths.items() if path.exists()}

    def test_k3ss_route_takes_its_payload_and_only_the_cas_in_it_count(self):
        for name in CA_NAMES:
            cross_signed(self.new, name, Authority.at(self.old, name))
        secret = secret_of(server_token(self.server))
        others = {"PasswdFile": f"{'x' * 32},server,server,k3s:server\n".encode(), "IPSECKey": b"0"}
        body = payload(self.given() | others)
        answer = with_token(self.server, "PUT", f"{CACERTS}?force=false", body)
        self.assertEqual((answer.status, answer.text), (204, ""))
        self.assertEqual(ca_status(self.server)["state"], "rotating")
        self.assertEqual(secret_of(server_token(self.server)), secret)
        for name in CA_NAMES:
            self.assertEqual(self.signer(name).read_text(), pem_blocks(self.new / f"{name}.crt")[0])

    def test_k3ss_route_refuses_bad_bodies_and_takes_force(self):
        Authority.create(self.new, "client-ca")
        lone = payload(self.given())
        not_base64 = {key: {"Content": "?"} for key in lone}
        for body in b"", b"rubbish", b"[]", {"ClientCA": 7}, not_base64, lone:
            with self.subTest(body):
                self.assert_status(with_token(self.server, "PUT", CACERTS, body), 400, ".")
        forced, agents = f"{CACERTS}?force=true", self.server.token
        self.assertEqual(with_token(self.server, "POST", forced, lone).status, 405)
        self.assertEqual(with_token(self.server, "PUT", forced, lone, agents).status, 403)
        self.assertEqual(self.shared_files(), self.before)
        self.assertEqual(with_token(self.server, "PUT", forced, lone).status, 204)
