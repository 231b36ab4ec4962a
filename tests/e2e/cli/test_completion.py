"""Completion in real shells, from the scripts that the package installs."""

import os

from tests.e2e.applicant import Applicant
from tests.e2e.cli.terminal import at_terminal
from tests.e2e.support import LoopbackTest
from tests.harness.postern import postern, release_binary
from tests.harness.process import run
from tests.harness.wait import wait_until


class Completion(LoopbackTest):
    def setUp(self):
        super().setUp()
        self.server = self.start_server()
        for name in "shop", "depot":
            Applicant(self.server, self.directory, name).obtain()
        # Names that take over 2 s are not offered. So the tests use the quicker build, and retry.
        (self.directory / "postern").symlink_to(release_binary())
        self.env = {
            "PATH": f"{self.directory}:{os.environ['PATH']}",
            "HOME": str(self.directory),
            "TERM": "xterm",
        }
        where = f"--data-dir {self.server.data_dir}"
        token = self.write("token-of-shop", b"")
        # What is typed, and what Tab adds to it.
        self.cases = {
            "postern no": "de ",
            "postern node del": "ete ",
            "postern node list --sor": "t-by ",
            "postern completion z": "sh ",
            f"postern node show {where} sh": "op ",
            f"postern doctor {where.replace(' ', '=')} --server {self.server.url} d": "epot ",
            f"postern forward {where} 8080 sh": "op:",
            f"postern agent --token-file {token.parent}/tok": "en-of-shop ",
            f"postern agent --token-file={token.parent}/tok": "en-of-shop ",
            f"postern node show --data-dir /nowhere {token.parent}/tok": "",
        }

    def script(self, shell, name):
        return self.write(name, postern("completion", shell).stdout.encode())

    def assert_tab_completes(self, *shell, setup):
        # Ctrl-A and Ctrl-E put the completed line inside an `echo`.
        lines = [setup, *(f"{typed}\tX\x01echo \x05 >>~/lines" for typed in self.cases), "exit\n"]
        expected = [f"{typed}{added}X" for typed, added in self.cases.items()]

        def completes():
            completed = self.write("lines", b"")
            shown = at_terminal(*shell, typed="\n".join(lines), env=self.env)
            self.assertEqual(completed.read_text().splitlines(), expected, shown)
            return True

        wait_until("the lines to be completed", completes)

    def test_bash(self):
        self.assert_tab_completes("bash", "--norc", setup=f"source {self.script('bash', 'script')}")

    def test_zsh(self):
        self.script("zsh", "_postern")
        setup = "bindkey -e; fpath=(~ $fpath); autoload compinit; compinit -u -D"
        self.assert_tab_completes("zsh", "-f", setup=setup)

    def test_fish(self):
        script = f"source {self.script('fish', 'script')}; for it in $argv; complete -C $it; end"
        expected = [(typed + added).split()[-1] for typed, added in self.cases.items() if added]

        def completes():
            result = run("fish", "--no-config", "-c", script, "--", *self.cases, env=self.env)
            offered = [line.partition("\t")[0] for line in result.stdout.splitlines()]
            # Fish also offers what merely resembles the word.
            wanted = [word for word in offered if word in expected]
            self.assertEqual((wanted, result.stderr), (expected, ""), offered)
            return True

        wait_until("the words to be offered", completes)

    def test_a_server_that_does_not_answer_gives_no_names_and_no_complaint(self):
        typed = "__complete", "node", "revoke", "--data-dir", self.server.data_dir, ""
        wait_until("names", lambda: run(release_binary(), *typed).stdout == "words\ndepot\nshop\n")
        with self.server.paused():
            silent = run(release_binary(), *typed, timeout=25)  # A call's own limit is 30 s.
        self.server.stop()
        for result in silent, postern(*typed):
            self.assertEqual((result.stdout, result.stderr), ("words\n", ""))
