"""The version, the man page and completion, each held against `--help`."""

import re

from tests.e2e.support import LoopbackTest
from tests.harness.postern import REPOSITORY, postern
from tests.harness.process import run


def subcommands(*command):
    listing = postern(*command, "--help").stdout.partition("Subcommands:")[2]
    return set(re.findall(r"(?m)^  ([a-z][\w-]*)", listing))


def flags(*command):
    return set(re.findall(r"(?m)^  (?:-\w,)?(--[\w-]+)", postern(*command, "--help").stdout))


class Manual(LoopbackTest):
    def test_version_is_the_projects(self):
        version = re.search(r"postern VERSION (\S+)", (REPOSITORY / "CMakeLists.txt").read_text())
        self.assertEqual(postern("--version").stdout, f"postern {version[1]}\n")

    def test_man_page_formats_without_warning_and_has_each_command_with_its_flags(self):
        page = postern("man-page").stdout
        result = run("groff", "-man", "-Tascii", "-ww", "-P-cbou", "-rHY=0", stdin=page)
        self.assertEqual(result.stderr, "")
        sections = result.stdout.partition("\nCOMMANDS\n")[2].split("   postern ")[1:]
        self.assertEqual({section.split()[0] for section in sections}, subcommands())
        for command in "server", "node approve":
            (section,) = (each for each in sections if re.match(rf"{command}\s", each))
            listed = re.findall(r"(?m)^ {7}(?:-\w, )?(--[\w-]+)", section)
            self.assertLessEqual(flags(*command.split()) - {"--help"}, set(listed))

    def test_the_reference_is_what_make_docs_writes(self):
        page = postern("man-page", "--format", "markdown", prefix=("env", "-u", "HOME")).stdout
        self.assertEqual((REPOSITORY / "docs/reference/commands.md").read_text(), page)

    def test_help_groups_options_by_subject(self):
        groups = re.findall(r"(?m)^(\w.*):\n((?:  .*\n)+)", postern("server", "--help").stdout)
        by_subject = {subject: re.findall(r"(?m)^  (--[\w-]+)", text) for subject, text in groups}
        self.assertEqual(by_subject["Options"], ["--config", "--log-level"])
        self.assertIn("--ssh-user", by_subject["SSH"])

    def test_completion_offers_commands_and_flags_and_leaves_values_to_the_shell(self):
        for typed, offered in (
            ([""], subcommands() | {"--help", "--version"}),
            (["node", ""], subcommands("node") | {"--help"}),
            (["node", "li"], {"list"}),
            (["agent", "--"], flags("agent")),
            (["node", "show", "shop", "--data"], {"--data-dir"}),
            (["agent", "--token-file", ""], set()),
            (["agent", "--token-file="], set()),
            (["config", "show", "node", "li"], {"list"}),
            (["nonsense", "--d"], set()),
        ):
            with self.subTest(typed):
                result = postern("__complete", *typed)
                words = {line.split("\t")[0] for line in result.stdout.splitlines()[1:]}
                self.assertEqual((words, result.stderr), (offered, ""))

    def test_another_shell_is_refused(self):
        self.assert_refused(postern("completion", "csh", check=False), 'and fish, but not .*"csh"')
