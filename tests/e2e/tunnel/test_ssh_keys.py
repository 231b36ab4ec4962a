"""SSH: the server's own key, how it is installed, and nodes' host keys."""

import re
import stat
import sys
from pathlib import Path

from tests.e2e.ssh_support import SshTest
from tests.e2e.stream_support import descriptors
from tests.harness.json_lines import read_json_lines
from tests.harness.process import run, with_descendants
from tests.harness.wait import wait_until
from tests.peers.sshd import USER, fingerprint, new_ssh_key, public_key

AGE = "postern_ssh_key_sync_age_seconds"

# It notes its arguments. It fails for as long as there is a file named as itself plus ".fail".
INSTALLER = """
import json, os, sys
with open(sys.argv[0] + ".calls", "a") as calls:
    print(json.dumps(sys.argv[1:]), file=calls)
if os.path.exists(sys.argv[0] + ".fail"):
    sys.exit("the cloud is closed")
"""


class KeyTest(SshTest):
    def test_a_missing_key_is_made_once(self):
        del self.options["--ssh-keyfile"]
        self.serve()
        key = self.server.data_dir / "server/ssh/id_ed25519"
        self.assertEqual(stat.S_IMODE(key.stat().st_mode), 0o600)
        self.assertEqual(set(key.parent.iterdir()), {key, key.with_suffix(".pub")})
        self.assertRegex(public_key(key), "^ssh-ed25519 ")
        self.assertEqual(Path(f"{key}.pub").read_text().split()[:2], public_key(key).split())

        self.assert_fails_at("login")
        self.sshd.authorize(public_key(key))
        with self.assert_unchanged(key.parent):
            self.server.restart()
            self.assert_comes_up()

    def test_the_public_half_that_a_crash_left_alone_is_replaced(self):
        old = public_key(self.key)
        self.key.unlink()
        self.serve()
        self.assertNotEqual(public_key(self.key), old)
        self.assertEqual(Path(f"{self.key}.pub").read_text().strip(), public_key(self.key))

    def test_a_link_to_a_key_that_is_away_is_not_taken_for_a_missing_key(self):
        self.key.unlink()
        self.key.symlink_to(self.directory / "unmounted")
        self.assert_refused(run(*self.new_server().command, check=False), str(self.key))
        self.assertTrue(self.key.is_symlink() and not self.key.exists())

    def test_a_supplied_key_is_used_as_it_is_and_gets_its_public_half(self):
        public = Path(f"{self.key}.pub")
        for kind in "-t rsa -b 2048 -m PEM", "-t rsa -b 2048", "-t ecdsa", "-t ed25519":
            with self.subTest(kind):
                before = new_ssh_key(self.key, *kind.split()).read_bytes(), self.key.stat().st_ino
                public.unlink()
                self.sshd.authorize(public_key(self.key))
                with self.new_server() as self.server:
                    self.assert_comes_up()
                self.assertEqual((self.key.read_bytes(), self.key.stat().st_ino), before)
                self.assertEqual(public.read_text().split()[:2], public_key(self.key).split())

    def test_a_key_that_cannot_be_used_stops_the_server_and_is_left_alone(self):
        folder = self.directory / "supplied"
        folder.mkdir()
        (folder / "empty").touch()
        (folder / "torn").write_bytes(self.key.read_bytes()[:150])
        locked = new_ssh_key(folder / "locked", "-N", "open sesame")
        weak = new_ssh_key(folder / "weak", "-t", "rsa", "-b", 1024)
        for key in folder / "empty", folder / "torn", locked, weak, Path(f"{weak}.pub"):
            self.options["--ssh-keyfile"] = key
            with self.subTest(key.name), self.assert_unchanged(folder):
                self.assert_refused(run(*self.new_server().command, check=False), str(key))


class InstallTest(SshTest):
    def serve(self, *options, words=""):
        script = self.write("install.py", INSTALLER.encode())
        super().serve("--ssh-install-command", f"{sys.executable} {script} {words}", *options)

    def calls(self, count):
        def made():
            calls = read_json_lines(self.directory / "install.py.calls")
            return calls[:count] if len(calls) >= count else None

        return wait_until(f"{count} runs of the command", made)

    def readiness(self):
        return self.admin.request("GET", "/postern/readyz?verbose")

    def test_the_command_gets_the_user_and_the_key_at_each_interval_with_no_shell(self):
        words = ["$HOME", "*", "'a", "b'", ";", "`true`", f">{self.directory}/redirected"]
        self.serve("--ssh-sync-interval", "200ms", words="  ".join(words))
        self.assertEqual(self.calls(3), [[*words, USER, public_key(self.key)]] * 3)
        self.assertFalse((self.directory / "redirected").exists())

    def test_a_long_user_is_cut_to_32_characters_with_a_warning(self):
        self.options["--ssh-user"] = user = "postern-" + "0123456789" * 4
        self.serve()
        self.assertEqual(self.calls(1)[0][0], user[:32])
        self.server.wait_for_log(f"(?i)warn.*{user[:32]}")
        self.sshd.wait_for_log(f"Invalid user {user[:32]} from")

    def test_a_command_that_keeps_failing_makes_the_server_unready_and_closes_nothing(self):
        failing = self.write("install.py.fail", b"")
        self.serve("--ssh-sync-interval", "300ms")
        self.server.wait_for_log("the cloud is closed")
        self.assert_comes_up()
        stream = self.open_stream(self.server, self.target)

        wait_until("it to be unready", lambda: self.readiness().status == 503)
        self.assertEqual(re.findall(r"\[-\](\S+) failed", self.readiness().text), ["ssh-key"])
        self.assertGreaterEqual(self.metrics.total(AGE), 0.9)
        self.assert_carries(*stream)

        failing.unlink()
        wait_until("it to be ready", lambda: self.readiness().status == 200)
        wait_until("a new age", lambda: self.metrics.total(AGE) < 0.9)

    def test_a_command_that_is_missing_is_reported(self):
        missing = self.directory / "missing"
        SshTest.serve(self, "--ssh-install-command", missing)
        self.server.wait_for_log(f"{missing}.*[Nn]o such file")
        self.assert_comes_up()

    def test_a_command_that_hangs_holds_up_neither_streams_nor_a_stop(self):
        script = self.write("hang.py", b"import signal; signal.pause()")
        SshTest.serve(self, "--ssh-install-command", f"{sys.executable} {script}")
        self.assert_comes_up()
        command = wait_until("the command", lambda: list(with_descendants([self.server.pid]))[1])
        wait_until("it to hold none of the server's files", lambda: descriptors(command) == 3)
        self.assertEqual(self.server.stop(timeout=30), 0)
        wait_until("the command to end", lambda: not Path(f"/proc/{command}/cwd").exists())


class HostKeyTest(SshTest):
    def assert_key_is_refused(self):
        self.assert_fails_at(f"host key.*{re.escape(fingerprint(self.sshd.host_key))}")
        self.assertNotIn("userauth-request", self.sshd.log())

    def change_host_key(self, *kind):
        new_ssh_key(self.sshd.host_key, *kind)
        self.sshd.restart()

    def test_an_unknown_host_is_refused_until_the_file_has_it(self):
        # The same key, but for port 22.
        self.known_hosts.write_text(f"{self.sshd.host} {public_key(self.sshd.host_key)}\n")
        before = self.known_hosts.read_text()
        self.serve()
        self.assert_key_is_refused()
        self.assertEqual(self.known_hosts.read_text(), before)
        self.known_hosts.write_text(self.sshd.known_hosts_line())
        self.assert_comes_up()

    def test_a_changed_key_is_refused_until_the_file_is_corrected(self):
        self.serve()
        self.assert_comes_up()
        self.change_host_key()
        self.assert_key_is_refused()
        self.known_hosts.write_text(self.sshd.known_hosts_line())
        self.assert_comes_up()

    def test_hashed_names_patterns_and_other_kinds_of_key_are_understood(self):
        def hashed():
            self.known_hosts.write_text(self.sshd.known_hosts_line())
            run("ssh-keygen", "-H", "-f", self.known_hosts)
            return self.known_hosts.read_text()

        def pattern():
            return f"# Racks.\n\nrack,[127.0.?.*]:{self.sshd.port} {public_key(self.sshd.host_key)}"

        for kind, text in ("ecdsa", hashed), ("rsa -b 2048", pattern):
            with self.subTest(kind):
                self.change_host_key("-t", *kind.split())
                self.known_hosts.write_text(text())
                with self.new_server() as self.server:
                    self.assert_comes_up()

    def test_of_a_hosts_keys_the_one_in_the_file_is_asked_for(self):
        other = new_ssh_key(self.directory / "other-host-key", "-t", "ecdsa")
        self.sshd.command += ["-h", str(other)]
        self.sshd.restart()
        self.known_hosts.write_text(f"{self.sshd.known_as} {public_key(other)}\n")
        self.serve()
        self.assert_comes_up()

    def test_a_revoked_key_is_refused_even_on_first_use(self):
        revoked = f"@revoked * {public_key(self.sshd.host_key)}\n"
        for text in self.sshd.known_hosts_line() + revoked, revoked:
            self.known_hosts.write_text(text)
            with self.subTest(text), self.new_server("--ssh-trust-on-first-use") as self.server:
                self.assert_key_is_refused()

    def test_an_authoritys_key_and_an_excluded_host_do_not_count(self):
        key = public_key(self.sshd.host_key)
        self.known_hosts.write_text(f"@cert-authority * {key}\n*,!{self.sshd.known_as} {key}\n")
        self.serve()
        self.assert_key_is_refused()

    def test_first_use_adds_a_key_that_openssh_finds_and_never_replaces_it(self):
        del self.options["--ssh-known-hosts"]
        self.serve("--ssh-trust-on-first-use")
        self.assert_comes_up()
        known_hosts = self.server.data_dir / "server/ssh/known_hosts"
        found = run("ssh-keygen", "-F", self.sshd.known_as, "-f", known_hosts).stdout
        self.assertIn(public_key(self.sshd.host_key), found)
        with self.assert_unchanged(known_hosts.parent):
            self.change_host_key()
            self.assert_key_is_refused()

    def test_first_use_does_not_take_another_kind_of_key_from_a_known_host(self):
        before = self.known_hosts.read_text()
        self.change_host_key("-t", "ecdsa")
        self.serve("--ssh-trust-on-first-use")
        self.assert_key_is_refused()
        self.assertEqual(self.known_hosts.read_text(), before)

    def test_first_use_keeps_the_files_other_lines(self):
        others = f"# Racks.\nrack {public_key(self.key)}"  # With no newline at its end.
        self.known_hosts.write_text(others)
        self.serve("--ssh-trust-on-first-use")
        self.assert_comes_up()
        self.assertEqual(self.known_hosts.read_text(), f"{others}\n{self.sshd.known_hosts_line()}")
