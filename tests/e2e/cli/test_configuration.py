"""Options, files and tokens as people write and save them."""

import json
import textwrap

from tests.e2e.support import LoopbackTest, secret_of
from tests.harness.postern import Agent, postern

SAMPLE = """\
# The shop's door
listen: ":7443"
tls-san:
  - door.example  # It's public
  - 'café.example'
direct-name: [a.example, "b.example"]
data-dir: /srv/my door
"""
VALUES = {
    "listen": ":7443",
    "tls-san": ["door.example", "café.example"],
    "direct-name": ["a.example", "b.example"],
    "data-dir": "/srv/my door",
}
NBSP = "\N{NO-BREAK SPACE}"


def as_saved(text):
    """The ways of saving that any text may meet."""
    return {
        "CRLF": text.replace("\n", "\r\n").encode(),
        "CR": text.replace("\n", "\r").encode(),
        "byte-order mark": text.encode("utf-8-sig"),
        "UTF-16": text.replace("\n", "\r\n").encode("utf-16"),
        "UTF-16, big-endian": f"\ufeff{text}".encode("utf-16-be"),
        "indented": textwrap.indent(text, "    ").encode(),
        "blanks at the ends": text.replace("\n", " \t\n").encode(),
    }


class ConfigShow(LoopbackTest):
    def show(self, *arguments, **how):
        return json.loads(postern("config", "show", *arguments, "-o", "json", **how).stdout)

    def values_in(self, content):
        shown = self.show("server", "--config", self.write("config.yaml", content))
        return {key: it["value"] for key, it in shown.items() if it["origin"].startswith("file")}

    def refusal_of(self, text):
        config = self.write("config.yaml", text.encode())
        result = postern("config", "show", "server", "--config", config, check=False)
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        return result.stderr

    def test_it_names_each_origin_and_starts_nothing(self):
        config = self.write("config.yaml", b"# Ours\nthreads: 3\nprogram: k3s\nlisten: ':1'\n")
        env = {"POSTERN_PROGRAM": "k8e\r", "POSTERN_LISTEN": ":2", "HOME": str(self.directory)}
        options = ("--config", config, "--listen", "127.0.0.1:3", "--data-dir=~/state")
        shown = self.show("server", *options, env=env)
        for key, value, origin in (
            ("threads", "3", f"file {config}:2"),
            ("program", "k8e", "variable POSTERN_PROGRAM"),
            ("listen", "127.0.0.1:3", "flag"),
            ("data-dir", f"{self.directory}/state", "flag"),
            ("log-level", "info", "default"),
        ):
            self.assertEqual(shown[key], {"value": value, "origin": origin})
        self.assertFalse((self.directory / "state").exists())
        table = postern("config", "show", "node", "revoke", "--context", "shop").stdout
        self.assertRegex(table, r"\ncontext +flag +shop\n")

    def test_it_prints_no_secret(self):
        token = f"K10{'a' * 64}::node:hunter2"
        for arguments in (
            ("agent", "--token", "hunter2"),
            ("agent", "--token-file", token),
            ("agent", "--server", "https://me:hunter2@door.example"),
            ("token", "rotate", "--new-token", "hunter2"),
        ):
            for output in ("table", "json"):
                shown = postern("config", "show", *arguments, "-o", output).stdout
                self.assertIn("[hidden]", shown)
                self.assertNotIn("hunter2", shown)

    def test_a_file_means_the_same_however_it_was_saved(self):
        forms = as_saved(SAMPLE) | {"JSON": json.dumps(VALUES, indent="\t").encode()}
        for name, content in forms.items():
            with self.subTest(name):
                self.assertEqual(self.values_in(content), VALUES)

    def test_what_is_inside_a_value_stays(self):
        for written, value in (
            (f"/a{NBSP}b", f"/a{NBSP}b"),
            (f'"{NBSP}a:{NBSP}“b”{NBSP}"', f"{NBSP}a:{NBSP}“b”{NBSP}"),
            (f"'it''s:{NBSP}'", f"it's:{NBSP}"),
            ("a “b” and “c”", "a “b” and “c”"),
            ("/ann’s – old", "/ann’s – old"),
            (f"|-\n  “a”\n  \tb:{NBSP}c", f"“a”\n\tb:{NBSP}c"),
        ):
            with self.subTest(written):
                content = f"data-dir: {written}\n".encode()
                self.assertEqual(self.values_in(content), {"data-dir": value})

    def test_an_unknown_key_has_its_line_and_the_nearest_known_one(self):
        for key, nearest in (
            ("tls-sans", "tls-san"),
            ("dataDir", "data-dir"),
            ("--node_name", "node-name"),
            ("lsiten", "listen"),
        ):
            self.assertRegex(
                self.refusal_of(f"---\rthreads: 1\r{key}: x\r"),
                f'config.yaml: line 3: "{key}" is not an option.*the nearest is "{nearest}"',
            )

    def test_an_unknown_flag_or_command_has_the_nearest_known_one(self):
        for typed, word, nearest in (
            (("server", "--tls-sans", "door"), "--tls-sans", "--tls-san"),
            (("agent", "--tokn=secret"), "--tokn", "--token"),
            (("node", "lst"), "lst", "list"),
            (("nodes", "list"), "nodes", "node"),
            (("config", "show", "server", "--lsiten", ":1"), "--lsiten", "--listen"),
        ):
            result = postern(*typed, check=False)
            self.assertEqual(result.returncode, 2)
            self.assertRegex(result.stderr, f'"{word}" is not .*; the nearest is "{nearest}"')

    def test_what_is_ambiguous_is_refused_with_its_line(self):
        for text, cause in (
            ("threads: 1\n\nthreads: 2", "line 3: this key was already given on line 1"),
            ("tls-san:\n\t- a", "line 2: YAML allows no tab as indentation"),
            (f"\n```yaml\n{SAMPLE}```\n", "line 2: .*no code fence"),
            ("threads: 1\ndata-dir: “/srv”", "line 2: .*curly quote"),
            ("\nthreads: [1, 2]", 'line 2: "threads" must be one value'),
            ("secrets-encryption: maybe", r"must be true or false \(file .*:1\)"),
            ("config: other.yaml", "line 1: a file cannot name another"),
        ):
            self.assertRegex(self.refusal_of(text), cause)


class OtherFiles(LoopbackTest):
    def test_an_unknown_key_in_a_policy_or_a_profile_has_its_line_and_the_nearest(self):
        policy = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n- level: None\n  verb: [get]\n"
        options = ("--data-dir", self.directory / "control", "--listen", "127.0.0.1:0")
        audit = ("--audit-log-path=-", "--audit-policy-file", self.write("p", policy.encode()))
        result = postern("server", *options, *audit, check=False)
        self.assert_refused(result, 'line 5: unknown key "verb"; the nearest is "verbs"')

        profile = self.write("profile.yaml", "timeout: 1m\nhost:\n  lnks: {}\n".encode("utf-16"))
        result = postern("node", "approve", "shop", "--profile", profile, *options[:2], check=False)
        self.assert_refused(result, "line 3: host.lnks: unknown key.*the nearest is links")

    def test_a_token_is_trimmed_and_anything_more_is_named(self):
        server = self.start_server()
        token = server.token
        forms = {name: it for name, it in as_saved(f"{token}\n").items() if "UTF-16" not in name}
        for number, (name, content) in enumerate(forms.items()):
            with self.subTest(name):
                node = f"shop{number}"
                options = ("--node-name", node, "--token-file", self.write("token", content))
                agent = self.start(Agent(self.directory / node, server.url, *options))
                agent.wait_until_connected().stop()
        for text, cause in (
            (f"{token}\n{token}", "a second one"),
            (f"{token} ours", "a space"),
            (f'"{token}"', "in quotes"),
        ):
            result = self.run_agent(server, "--token", text)
            self.assert_refused(result, cause)
            self.assertNotIn(secret_of(token), result.stderr)

    def test_the_server_token_is_not_sent_to_kubectls_current_cluster(self):
        server = self.start_server()
        options = ("--token-file", self.write("token", server.token.encode()))
        variables = {"KUBECONFIG": str(server.admin_kubeconfig)}
        result = postern("secrets-encrypt", "status", *options, env=variables, check=False)
        self.assert_refused(result, "give --data-dir or --kubeconfig")

    def test_a_kubeconfig_means_the_same_however_it_was_saved(self):
        text = self.start_server().admin_kubeconfig.read_text()
        for name, content in as_saved(text).items():
            with self.subTest(name):
                postern("node", "list", "--kubeconfig", self.write("kubeconfig", content))
