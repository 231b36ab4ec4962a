"""`postern probe echo` and `postern probe dial` on loopback, and the script for their image."""

import json
import shutil
import socket
import sys

from tests.e2e.support import LoopbackTest
from tests.harness.ports import free_port
from tests.harness.postern import REPOSITORY, binary, postern
from tests.harness.process import Daemon, run

DONE = {"kind": "done"}


def dial(*options):
    return [json.loads(line) for line in postern("probe", "dial", *options).stdout.splitlines()]


def ask(host, port, source=None):
    with socket.create_connection((host, port), source_address=source) as caller:
        return caller.makefile().read()


def target_of(listener):
    return "%s:%d" % listener.getsockname()


class ProbeTest(LoopbackTest):
    def start_echo(self, name="shop", port=0):
        port = port or free_port()
        command = [binary(), "probe", "echo", "--port", port, "--name", name]
        self.start(Daemon(command, self.directory / f"{port}.log")).wait_for_log("listening")
        return port

    def start_dial(self, *options):
        dialer = Daemon([binary(), "probe", "dial", *options], self.directory / "dial.log")
        self.addCleanup(dialer.kill)
        return dialer.start()

    def findings_of(self, dialer):
        self.assertEqual(dialer.wait_for_exit(), 0, dialer.log())
        return [json.loads(line) for line in dialer.log().splitlines()]

    def listener(self):
        listener = self.enterContext(socket.create_server(("127.0.0.1", free_port())))
        listener.settimeout(60)
        return listener

    def silent_target(self):
        """With its queue full, a listener drops each SYN, as a policy does."""
        listener = self.listener()
        listener.listen(0)
        self.enterContext(socket.create_connection(listener.getsockname()))
        return target_of(listener)


class Echo(ProbeTest):
    def test_answers_one_line_with_its_name_and_the_callers_address(self):
        name = "a \"name\"; $(with)\n`marks`"
        answer = ask("127.0.0.1", self.start_echo(name), source=("127.0.0.9", 0))
        self.assertEqual(json.loads(answer), {"name": name, "source": "127.0.0.9"})
        self.assertEqual(answer.index("\n"), len(answer) - 1)

    def test_answers_over_ipv6(self):
        self.assertEqual(json.loads(ask("::1", self.start_echo()))["source"], "::1")

    def test_callers_that_stay_or_reset_hold_up_nobody(self):
        port = self.start_echo()
        self.enterContext(socket.create_connection(("127.0.0.1", port)))
        dial("--open", ",".join([f"127.0.0.1:{port}"] * 50))
        self.assertEqual(json.loads(ask("127.0.0.1", port))["name"], "shop")

    def test_bad_options_are_refused(self):
        taken = self.listener().getsockname()[1]
        for options, cause in (
            (("--port", 0), "not a number from 1 to 65535"),
            (("--port", taken), "already in use"),
            (("--name", "n" * 254), "at most 253"),
        ):
            self.assert_refused(postern("probe", "echo", *options, check=False), cause)


class Dial(ProbeTest):
    def test_says_what_connected_and_why_the_rest_did_not(self):
        up, down = f"127.0.0.1:{self.start_echo()}", f"127.0.0.1:{free_port()}"
        *findings, last = dial(
            *("--closed", f"{down},{up}", "--control", up, "--open", up, "--open", down),
            *("--wait", "100ms"),
        )
        connected = {"target": up, "connected": True, "error": ""}
        refused = {"target": down, "connected": False, "error": f"dial {down}: connection refused"}
        expected = [
            {"kind": "open", **connected},
            {"kind": "open", **refused},
            {"kind": "control", **connected},
            {"kind": "closed", **refused},
            {"kind": "closed", **connected},
        ]
        self.assertEqual((findings, last), (expected, DONE))

    def test_open_target_is_retried_until_it_is_up(self):
        port, witness = free_port(), self.listener()
        dialer = self.start_dial("--open", f"127.0.0.1:{port},{target_of(witness)}")
        witness.accept()[0].close()  # So the first has had a try.
        self.start_echo(port=port)
        self.assertTrue(self.findings_of(dialer)[0]["connected"])

    def test_silent_targets_time_out_side_by_side(self):
        # One after another, these would outlast the harness's limit many times.
        *findings, _ = dial("--closed", ",".join([self.silent_target()] * 250))
        self.assertEqual(len(findings), 250)
        self.assertEqual({each["error"] for each in findings}, {"the dial timed out after 1s"})

    def test_nothing_is_dialled_until_the_gate_closes(self):
        gate, behind = self.listener(), self.listener()
        dialer = self.start_dial("--gate", target_of(gate), "--closed", target_of(behind))
        for _ in range(3):
            gate.accept()[0].close()
        behind.setblocking(False)
        self.assertRaises(BlockingIOError, behind.accept)
        gate.close()
        found, closed, last = self.findings_of(dialer)
        self.assertEqual((found["closed"], closed["connected"], last), (True, True, DONE))
        self.assertGreaterEqual(found["openMilliseconds"], 200)

    def test_gate_that_stays_open_ends_the_run(self):
        up = f"127.0.0.1:{self.start_echo()}"
        found, last = dial("--gate", up, "--open", up, "--closed", up, "--wait", "200ms")
        self.assertEqual((found["kind"], found["closed"], last), ("gate", False, DONE))

    def test_gate_that_never_connects_is_closed_however_short_the_wait(self):
        gate = self.silent_target()
        expected = {"kind": "gate", "target": gate, "closed": True, "openMilliseconds": 0}
        self.assertEqual(dial("--gate", gate, "--wait", "100ms"), [expected, DONE])

    def test_interrupted_run_does_not_say_done(self):
        gate = self.listener()
        dialer = self.start_dial("--gate", target_of(gate))
        gate.accept()[0].close()
        self.assertEqual((dialer.stop(), dialer.log()), (1, "postern: interrupted\n"))

    def test_takes_4096_targets(self):
        down = f"127.0.0.1:{free_port()}"
        self.assertEqual(len(dial("--closed", ",".join([down] * 4096))), 4096 + 1)

    def test_bad_options_are_refused(self):
        down = f"127.0.0.1:{free_port()}"
        for options, cause in (
            (("--open", "localhost:80"), '--open: "localhost:80" is not IP:PORT'),
            (("--gate", "127.0.0.1"), "--gate: .* is not IP:PORT"),
            (("--closed", "127.0.0.1:0"), "--closed: .* is not IP:PORT"),
            (("--wait", "soon"), "--wait"),
            (("--open", down, "--closed", ",".join([down] * 4096)), "at most 4096"),
        ):
            self.assert_refused(postern("probe", "dial", *options, check=False), cause)


class Image(LoopbackTest):
    """The admission cluster imports, pushes, pulls and runs the real one."""

    def build(self, program, *options):
        script, archive = REPOSITORY / "scripts/probe_image.py", self.directory / "image.tar"
        return run(sys.executable, script, program, archive, *options, check=False), archive

    def test_same_program_gives_the_same_archive_whatever_its_path_and_time(self):
        original = shutil.which("true")
        first = self.build(original)[1].read_bytes()
        result, second = self.build(shutil.copy(original, self.directory / "another name"))
        self.assertEqual((result.returncode, second.read_bytes()), (0, first))

    def test_bad_input_is_refused(self):
        for arguments, cause in (
            ([__file__], "is not a Linux program"),
            ([self.directory / "missing"], "No such file"),
            ([binary(), "--name", "registry.test:5000/probe"], "is not a name with a tag"),
        ):
            result, archive = self.build(*arguments)
            self.assertEqual((result.returncode, archive.exists()), (1, False))
            self.assertIn(cause, result.stderr)
