"""Kubeconfigs in their ordinary forms. Real kubectl reads each one too, and must agree."""

import base64
import json
import os
import pty
import secrets
import shutil
import socket
import subprocess
from datetime import datetime, timedelta, timezone

from tests.cluster.module_lab import api_lab_for_module
from tests.e2e.support import NODE, LoopbackTest
from tests.e2e.web_proxy import WebProxy
from tests.harness.certificates import write_kubeconfig
from tests.harness.ports import free_port
from tests.harness.postern import Server, binary, postern
from tests.harness.process import Daemon, clean_environment, run, words
from tests.harness.wait import DEFAULT_TIMEOUT, wait_until
from tests.lab import tools

V1 = "client.authentication.k8s.io/v1"
# No administrators, so that Postern's refusal says whom it took the caller for.
TOKENS = {user: secrets.token_hex(12) for user in ("ann", "bob")}
MASTERS = {user: secrets.token_hex(12) for user in ("first", "second")}


def setUpModule():
    global lab, apiserver, door
    lab = api_lab_for_module("Kubeconfigs")
    rows = [f"{token},{user},{user}" for user, token in TOKENS.items()]
    rows += [f"{token},{user},{user},system:masters" for user, token in MASTERS.items()]
    (apiserver,) = lab.start_apiservers(lab.static_tokens(*rows), audit=True)
    door = lab.start_postern()


def embedded(path):
    return base64.b64encode(path.read_bytes()).decode()


def named(kind, **entries):
    return {f"{kind}s": [{"name": name, kind: body} for name, body in entries.items()]}


class KubeconfigTest(LoopbackTest):
    def setUp(self):
        super().setUp()
        shutil.copy(lab.server_ca.certificate, self.directory / "ca.crt")
        self.cluster = {"server": door.url, "certificate-authority": "ca.crt"}
        self.env = {"HOME": str(self.directory), "KUBECONFIG": ""}

    def save(self, name, content):
        """At once, since it may be being read."""
        path = self.directory / name
        path.parent.mkdir(exist_ok=True)
        self.write("next", (content if isinstance(content, str) else json.dumps(content)).encode())
        return (self.directory / "next").replace(path)

    def kubeconfig(self, user, **cluster):
        parts = named("cluster", c=self.cluster | cluster) | named("user", u=user)
        parts |= named("context", here={"cluster": "c", "user": "u"})
        return self.save("config", parts | {"current-context": "here"})

    def plugin(self, script='cat "$(dirname "$0")/answer"', **more):
        self.save("plugin", f"#!/bin/sh\n{script}\n").chmod(0o755)
        exec_ = {"apiVersion": V1, "command": "./plugin", "interactiveMode": "IfAvailable"}
        return {"exec": exec_ | more}

    def answer(self, version=V1, lasting=None, **status):
        if lasting is not None:
            end = datetime.now(timezone.utc) + timedelta(seconds=lasting)
            status["expirationTimestamp"] = end.strftime("%Y-%m-%dT%H:%M:%SZ")
        self.save("answer", {"apiVersion": version, "kind": "ExecCredential", "status": status})

    def both(self, *options, **env):
        whoami = ("auth", "whoami", "-o", "jsonpath={.status.userInfo.username}")
        env = self.env | env
        return (
            run(tools.kubernetes("kubectl"), *whoami, *options, env=env, check=False),
            postern("node", "list", *options, env=env, check=False),
        )

    def assert_both_are(self, user, *options, **env):
        theirs, ours = self.both(*options, **env)
        self.assertEqual(theirs.stdout, user, theirs.stderr)
        self.assert_refused(ours, rf"\b{user}\b")

    def assert_both_refuse(self, cause, kubeconfig, *options):
        theirs, ours = self.both("--kubeconfig", kubeconfig, *options)
        self.assertNotEqual(theirs.returncode, 0)
        self.assert_refused(ours, cause)
        self.assertNotIn(TOKENS["ann"], ours.stderr)


class Forms(KubeconfigTest):
    def test_certificates_and_tokens_embedded_or_in_files(self):
        pem = lab.certificate("cat")
        shutil.copy(pem, self.directory / "cat.pem")
        self.save("token", TOKENS["bob"] + "\n")
        for user, entry in (
            ("cat", {"client-certificate": "cat.pem", "client-key": "./cat.pem"}),
            ("cat", {"client-certificate-data": embedded(pem), "client-key-data": embedded(pem)}),
            ("ann", {"token": TOKENS["ann"]}),
            ("bob", {"tokenFile": "token"}),
            ("ann", {"token": TOKENS["ann"]} | self.plugin("exit 1")),
        ):
            with self.subTest(list(entry)):
                self.assert_both_are(user, "--kubeconfig", self.kubeconfig(entry))

    def test_contexts_and_lists_of_files(self):
        contexts = named("context", **{who: {"cluster": "c", "user": who} for who in TOKENS})
        ann = named("user", ann={"token": TOKENS["ann"]})
        first = self.save("first", contexts | ann | {"current-context": "ann"})
        self.save("sub/token", TOKENS["bob"])
        users = named("user", ann={"token": "loses"}, bob={"tokenFile": "token"})
        cluster = named("cluster", c=self.cluster | {"certificate-authority": "../ca.crt"})
        second = self.save("sub/second", users | cluster | {"current-context": "bob"})
        listed = f"{first}:{self.directory}/missing::{second}"
        self.assert_both_are("ann", KUBECONFIG=listed)
        self.assert_both_are("bob", "--context", "bob", KUBECONFIG=listed)
        self.assert_both_refuse(r'named "eve" \(it has: ann, bob\)', first, "--context", "eve")
        twice = self.save("twice", {"users": ann["users"] * 2})
        self.assert_both_refuse('two users are named "ann"', twice)

    def test_the_usual_file_with_anchors_and_merges(self):
        text = (
            f"clusters:\n- name: base\n  cluster: &base\n    server: {door.url}\n"
            "- name: c\n  cluster:\n    <<: *base\n    certificate-authority: ../ca.crt\n"
            f"users:\n- name: u\n  user:\n    token: >-\n      {TOKENS['ann']}\n"
            "contexts: [{name: x, context: {cluster: c, user: u, namespace: shop}}]\n"
            "current-context: x\npreferences: {}\n"
        )
        self.save(".kube/config", text)
        self.assert_both_are("ann")

    def test_a_server_name_and_a_proxy(self):
        ann = {"token": TOKENS["ann"]}
        with WebProxy(door.port, "me:secret") as proxy:
            far = {"server": "https://door.invalid"}
            far["proxy-url"] = f"http://me:secret@{proxy.address}"
            self.assert_both_refuse("door.invalid", self.kubeconfig(ann, **far))
            far["tls-server-name"] = "kubernetes"
            self.assert_both_are("ann", "--kubeconfig", self.kubeconfig(ann, **far))


class Plugins(KubeconfigTest):
    def test_tokens_and_certificates(self):
        pem = lab.certificate("cat").read_text()
        for user, version, status in (
            ("ann", V1, {"token": TOKENS["ann"], "lasting": 600}),
            ("bob", f"{V1}beta1", {"token": TOKENS["bob"]}),
            ("cat", V1, {"clientCertificateData": pem, "clientKeyData": pem}),
        ):
            self.answer(version, **status)
            kubeconfig = self.kubeconfig(self.plugin(apiVersion=version))
            self.assert_both_are(user, "--kubeconfig", kubeconfig)

    def test_it_is_told_what_kubectl_tells_it(self):
        self.answer(token=TOKENS["ann"])
        script = 'cd "$HOME"; echo "$1|$2|$SITE|$POSTERN_TOKEN|$KUBERNETES_EXEC_INFO" >>told'
        more = {"args": ["a b", 'c"'], "env": [{"name": "SITE", "value": "shop"}]}
        user = self.plugin(f"{script}; cat answer", provideClusterInfo=True, **more)
        kubeconfig = self.kubeconfig(user, **{"tls-server-name": "kubernetes"})
        self.assert_both_are("ann", "--kubeconfig", kubeconfig, SITE="no", POSTERN_TOKEN="ours")
        told = [line.split("|") for line in (self.directory / "told").read_text().splitlines()]
        self.assertEqual(told[-1][:4], ["a b", 'c"', "shop", ""])
        theirs, ours = json.loads(told[0][4]), json.loads(told[-1][4])
        theirs["spec"]["cluster"].pop("config", None)
        self.assertEqual(ours, theirs)

    def test_a_failure_says_why(self):
        self.answer(f"{V1}beta1", token=TOKENS["ann"])
        for cause, script, more in (
            ("no such file.*Run: get it", "", {"command": "./gone", "installHint": "Run:\nget it"}),
            ("status 3: log in first", "echo log in first >&2; exit 3", {}),
            ("did not print an ExecCredential", f"echo {TOKENS['ann']}", {}),
            ("did not print an ExecCredential", 'cat "$HOME/answer"', {}),
            ("more than 1 MiB", "head -c 2000000 /dev/zero", {}),
            ("no terminal", "", {"interactiveMode": "Always"}),
        ):
            with self.subTest(cause):
                self.assert_both_refuse(cause, self.kubeconfig(self.plugin(script, **more)))

    def test_it_may_ask_on_the_terminal(self):
        self.answer(token=MASTERS["first"])
        user = self.plugin('read -r word; echo "heard $word" >&2; cat "$HOME/answer"')
        command = words(binary(), "node", "list", "--kubeconfig", self.kubeconfig(user))
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        os.write(ours, b"sesame\n")
        streams = {"stdin": theirs, "stdout": subprocess.DEVNULL, "stderr": theirs}
        env = clean_environment(self.env)
        subprocess.run(command, **streams, env=env, timeout=DEFAULT_TIMEOUT, check=True)
        self.assertIn(b"heard sesame", os.read(ours, 4096))


class LongRuns(KubeconfigTest):
    def test_a_server_renews_its_plugins_token_and_serves_while_that_hangs(self):
        self.answer(token=MASTERS["first"], lasting=2)
        script = 'cd "$(dirname "$0")"; while [ -e hold ]; do touch held; sleep .1; done;cat answer'
        kubeconfig = self.kubeconfig(self.plugin(script), server=apiserver.url)
        self.save("config", json.loads(kubeconfig.read_text()) | {"current-context": "other"})
        shutil.copytree(lab.tls_dir, self.directory / "control/server/tls")
        options = ("--kubeconfig", kubeconfig, "--context", "here")
        impersonating = ("--forward-identity", "impersonation")
        server = self.start(Server(self.directory / "control", *options, *impersonating))
        admin = lab.https(lab.wait_until_ready(server), lab.admin)

        def is_forwarded_by(user):
            answer = admin.request("GET", f"/api/v1/namespaces?timeout=9s&by={user}")
            self.assertEqual(answer.status, 200)
            events = [it for it in apiserver.audit_events() if f"by={user}" in it["requestURI"]]
            return any(each["user"]["username"] == user for each in events)

        wait_until("the first token", lambda: is_forwarded_by("first"))
        hold = self.save("hold", "")
        wait_until("the plugin to hang", (self.directory / "held").exists)
        self.assertTrue(is_forwarded_by("first"))
        self.answer()
        hold.unlink()
        server.wait_for_log("the last good one stays in use.*neither a token nor a certificate")
        self.answer(token=MASTERS["second"], lasting=600)
        wait_until("the second token", lambda: is_forwarded_by("second"))
        self.assertNotRegex(server.log(), "|".join(MASTERS.values()))

    def test_forward_follows_a_token_file_and_a_plugin(self):
        cat = lab.certificate("cat").read_text()
        self.save("token", TOKENS["ann"])
        self.answer(clientCertificateData=cat, clientKeyData=cat, lasting=2)
        command = [binary(), "forward", 0, f"{NODE}:22", "--kubeconfig"]
        command.append(self.kubeconfig({"tokenFile": "token"}))
        forward = self.start(Daemon(command, self.directory / "log"))
        port = int(forward.wait_for_log(r"Forwarding from 127\.0\.0\.1:(\d+)")[1])

        def is_taken_for(user):
            with socket.create_connection(("127.0.0.1", port)):
                return f'"{user}"' in forward.log()

        wait_until("the first token", lambda: is_taken_for("ann"))
        self.save("token", TOKENS["bob"])
        wait_until("the second token", lambda: is_taken_for("bob"))
        self.kubeconfig(self.plugin())
        wait_until("the first certificate", lambda: is_taken_for("cat"))
        dog = lab.certificate("dog").read_text()
        self.answer(clientCertificateData=dog, clientKeyData=dog)
        wait_until("the second certificate", lambda: is_taken_for("dog"))


class BehindAProxy(LoopbackTest):
    """One that speaks only HTTP/1.1, and logs in to the API server as an administrator."""

    def setUp(self):
        super().setUp()
        port = free_port()
        pem = lab.server_ca.issue(self.directory / "proxy.pem", "/CN=proxy", dns_name="localhost")
        config = f"""
            listen proxy
              mode http
              timeout connect 1m
              timeout client 1m
              timeout server 1m
              bind 127.0.0.1:{port} ssl crt {pem} alpn http/1.1
              server api 127.0.0.1:{apiserver.port} ssl verify none crt {lab.admin}
        """
        command = ["haproxy", "-db", "-f", self.write("proxy.cfg", config.rstrip(" ").encode())]
        self.enterContext(Daemon(command, self.directory / "proxy.log"))
        self.kubeconfig = write_kubeconfig(
            self.directory / "kubeconfig",
            f"https://localhost:{port}",
            lab.server_ca.certificate,
            lab.admin,
        )

    def who(self, *options):
        """The answers that ann, and then a caller with no credentials, get through a new server."""
        server = lab.wait_until_ready(self.start_server("--kubeconfig", self.kubeconfig, *options))
        review = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
        callers = ({"Authorization": f"Bearer {TOKENS['ann']}"}, {})
        return [lab.https(server).request("POST", review, headers, {}) for headers in callers]

    def test_no_caller_gets_the_rights_of_the_proxy(self):
        for answer in self.who():
            self.assert_status(answer, 503, "logs in for every caller")

    def test_impersonation_works_through_it(self):
        ann, stranger = self.who("--forward-identity", "impersonation")
        self.assertEqual(ann.json()["status"]["userInfo"]["username"], "ann")
        self.assert_status(stranger, 503, "logs in for every caller")
