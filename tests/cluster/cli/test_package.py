"""The Debian package, installed by dpkg on a host with the real systemd; and the image."""

import io
import json
import re
import sys
import tarfile
import tempfile
import unittest
from contextlib import ExitStack
from pathlib import Path

from tests.cluster.support import require_lab
from tests.e2e.host_checks import absent, assert_results, firewall, identity, through_agent
from tests.harness.https import Client
from tests.harness.netns import Namespace
from tests.harness.postern import REPOSITORY, release_binary
from tests.harness.process import Daemon, run
from tests.harness.wait import wait_until
from tests.installed import main_job
from tests.lab.systemd_host import SystemdHost, add_unit
from tests.peers.sshd import Sshd, new_ssh_key, public_key

SERVER, AGENT = UNITS = ("postern-server", "postern-agent")
DATA = "/var/lib/postern"
CONNECTED = r"shop +admitted +connected"

# From here on, what dpkg writes stays on the host.
OWN_SYSTEM = """
mkdir -p /run/usr/changes /run/usr/work /var/lib/dpkg/info /var/lib/dpkg/updates
mount -t overlay -o lowerdir=/usr,upperdir=/run/usr/changes,workdir=/run/usr/work overlay /usr
mount -t tmpfs tmpfs /var/tmp
mkdir -p /dev/pts /dev/shm; ln -sf pts/ptmx /dev/ptmx  # PrivateDevices expects them.
rm -f /usr/sbin/policy-rc.d /etc/dpkg/dpkg.cfg.d/*
echo 127.0.0.1 localhost postern.example >/etc/hosts
cat >/var/lib/dpkg/status
"""


def setUpModule():
    global scratch, package
    require_lab()
    scratch = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory(prefix="postern-")))
    builder = (sys.executable, REPOSITORY / "scripts/deb_package.py")
    package = run(*builder, release_binary().parent, scratch).stdout.strip()


class Contents(unittest.TestCase):
    def test_package_depends_on_what_is_linked_and_what_is_opened(self):
        depends = run("dpkg-deb", "--field", package, "Depends").stdout
        for name in "libc6", "libssl3", "libnghttp2-14", "libsqlite3-0", "libssh-4":
            self.assertIn(f"{name} (>= ", depends)
        manual = (REPOSITORY / "docs/start/installing.md").read_text()
        glibc = re.search(r"needs glibc (\S+) or", manual)
        self.assertIn(f"libc6 (>= {glibc[1]})", depends)

    def test_units_are_sandboxed_by_systemds_own_measure(self):
        for unit in (REPOSITORY / "packaging/systemd").iterdir():
            run("systemd-analyze", "security", "--offline=true", "--threshold=30", unit)

    def test_makefile_has_each_target_that_the_readme_names(self):
        targets = set(re.findall(r"(?m)^make ([\w-]+)", (REPOSITORY / "README.md").read_text()))
        self.assertIn("package", targets)
        run("make", "--directory", REPOSITORY, "--dry-run", *targets)

    def test_image_alone_runs_a_server_an_agent_and_a_probe_as_its_user(self):
        archive, root = scratch / "image.tar", scratch / "root"
        run(sys.executable, REPOSITORY / "scripts/oci_image.py", release_binary(), archive)
        with tarfile.open(archive) as image:

            def blob(entry):
                return image.extractfile(f"blobs/{entry['digest'].replace(':', '/')}").read()

            manifest = json.loads(blob(json.load(image.extractfile("index.json"))["manifests"][0]))
            config = json.loads(blob(manifest["config"]))["config"]
            with tarfile.open(fileobj=io.BytesIO(blob(manifest["layers"][0]))) as layer:
                layer.extractall(root, numeric_owner=True)
        chroot = ("env", *config["Env"], "chroot", f"--userspec={config['User']}", root)
        main_job((*chroot, *config["Entrypoint"]), Path(DATA), scratch)
        self.assertTrue((root / "usr/lib/libssh.so.4").is_file())


class Installed(unittest.TestCase):
    def setUp(self):
        self.directory = Path(tempfile.mkdtemp(dir=scratch))
        image = self.directory / "host"
        for target in "sysinit.target", "basic.target":
            add_unit(image, target)
        units = image / "etc/systemd/system"
        for unit in UNITS:
            # This host reads no other folder of units, and has no journal.
            (units / f"{unit}.service").symlink_to(f"/usr/lib/systemd/system/{unit}.service")
            (units / f"{unit}.service.d").mkdir()
            (units / f"{unit}.service.d/lab.conf").write_text(
                "[Service]\nStandardOutput=append:/run/postern.log\n"
                "Environment=POSTERN_DRAIN_TIMEOUT=0s\n"
            )
        cleanup = self.enterContext(ExitStack())
        self.network = cleanup.enter_context(Namespace())
        self.host = SystemdHost(self.network, image, cleanup)
        self.shell(OWN_SYSTEM, stdin=Path("/var/lib/dpkg/status").read_text())
        self.host.run("dpkg", "--install", package)

    def shell(self, script, **options):
        return self.host.run("sh", "-ec", script, **options).stdout

    def write(self, path, text):
        self.host.run("tee", path, stdin=text)

    def show(self, unit, name):
        return self.shell(f"systemctl show --value --property={name} {unit}").strip()

    def systemctl(self, *arguments):
        result = self.host.run("systemctl", *arguments, check=False)
        if result.returncode != 0:
            self.fail(self.shell("cat /run/postern.log; systemctl status postern-* || true"))

    def wait_for_tunnel(self):
        wait_until("the tunnel", lambda: re.search(CONNECTED, self.shell("postern node list")))

    def inspect(self, *checks):
        tls, ca, pair = f"{DATA}/server/tls", self.directory / "ca", self.directory / "pair"
        ca.write_text(self.shell(f"cat {tls}/server-ca.crt"))
        pair.write_text(self.shell(f"cat {tls}/client-admin.crt {tls}/client-admin.key"))
        client = Client(("127.0.0.1", 6443), ca, pair, self.network)
        return through_agent(client, "shop", identity(self.host.prefix), *checks)

    def test_units_from_first_start_through_upgrade_to_purge(self):
        # Or a failure would leave PrivateTmp's folders in this machine's /tmp.
        self.shell(f"cp {package} /run/postern.deb; mount -t tmpfs tmpfs /tmp")
        self.assertEqual([self.show(unit, "ActiveState") for unit in UNITS], ["inactive"] * 2)
        self.shell("test -s /usr/share/man/man1/postern.1.gz")
        self.shell("test -s /usr/share/bash-completion/completions/postern")
        self.shell("test -s /usr/share/zsh/vendor-completions/_postern")
        self.shell("test -s /usr/share/fish/vendor_completions.d/postern.fish")
        self.configure_as_the_examples_say()
        self.check_first_join()
        self.check_host_checks()
        self.check_upgrade()
        self.check_removal()

    def configure_as_the_examples_say(self):
        keys = "tls-san|access-log|server|token-file|node-name|allow"
        self.shell(rf"sed -Ei 's/^#({keys}):/\1:/' /etc/postern/*.yaml")
        self.systemctl("enable", "--now", SERVER)
        self.assertEqual(self.show(SERVER, "StatusText"), "listening")

    def check_first_join(self):
        token = self.shell(f"cat {DATA}/server/agent-token").strip()
        self.write("/etc/postern/token", token + "0")
        self.assertNotEqual(self.host.run("systemctl", "start", AGENT, check=False).returncode, 0)
        self.systemctl("stop", AGENT)
        self.write("/etc/postern/token", token)
        self.systemctl("enable", "--now", AGENT)
        self.shell(f"test -s {DATA}/agent/kubelet.kubeconfig; rm /etc/postern/token")
        wait_until("its status", lambda: "tunnel connected" in self.show(AGENT, "StatusText"))
        for unit in UNITS:
            pid = self.show(unit, "MainPID")
            self.assertRegex(self.shell(f"cat /proc/{pid}/status"), r"NoNewPrivs:\t1\nSeccomp:\t2")
            inside = f"nsenter --mount --target {pid} touch /etc/postern/new 2>&1 || true"
            self.assertIn("Read-only", self.shell(inside))

    def check_host_checks(self):
        checks = (absent("/etc/nothing"), firewall("install", controllers=["192.0.2.1"]))
        assert_results(self, self.inspect(*checks), "passed", "passed", "failed: .*privileged")
        example = "/usr/share/doc/postern/examples/privileged-checks.conf"
        self.shell(f"cp {example} /etc/systemd/system/{AGENT}.service.d; systemctl daemon-reload")
        self.systemctl("restart", AGENT)
        self.wait_for_tunnel()
        assert_results(self, self.inspect(*checks), "passed", "passed", "passed: installed")
        closing = firewall("install", controllers=["192.0.2.1"], closedTcpPorts=[6443])
        assert_results(self, self.inspect(closing), "passed", "failed: .*would close port 6443")

    def check_upgrade(self):
        kept = f"cat /etc/postern/*.yaml {DATA}/server/tls/server-ca.key {DATA}/agent/node-password"
        before, pids = self.shell(kept), {self.show(unit, "MainPID") for unit in UNITS}
        self.shell("dpkg --install /run/postern.deb")  # dpkg takes it for an upgrade.
        self.wait_for_tunnel()
        self.assertFalse(pids & {self.show(unit, "MainPID") for unit in UNITS})
        self.assertEqual(self.shell(kept), before)

    def check_removal(self):
        self.shell("dpkg --remove postern; test -s /etc/postern/agent.yaml")
        self.assertEqual([self.show(unit, "MainPID") for unit in UNITS], ["0"] * 2)
        self.assertIn(f"{DATA} has been kept", self.shell("dpkg --purge postern"))
        left = self.shell("find /etc/postern /etc/systemd/*/*.wants /run/usr/changes ! -type d")
        self.assertNotRegex(left, r"\.yaml|postern-(server|agent)|/usr/.*postern")
        self.shell(f"test -s {DATA}/server/tls/server-ca.key")

    def test_quick_start_of_the_readme_as_it_is_written(self):
        blocks = re.findall(r"(?s)```sh\n(.*?)```", (REPOSITORY / "README.md").read_text())
        (block,) = (each for each in blocks if each.startswith("postern server"))
        server, agent, listing, ssh = block.replace("\\\n", "").splitlines()
        self.shell("mkdir /run/sshd")
        sshd = self.enterContext(Sshd(self.directory / "sshd", port=22, prefix=self.network.prefix))
        key = new_ssh_key(self.directory / "key")
        sshd.authorized_keys.write_text(public_key(key))
        self.write("/etc/ssh/ssh_known_hosts", f"shop {public_key(sshd.host_key)}\n")
        self.write("/etc/ssh/ssh_config", f"IdentityFile {key}\nUpdateHostKeys no\n")

        def start(name, line):
            command = ("sh", "-c", f"cd /run; exec {line}")
            daemon = Daemon(command, self.directory / f"{name}.log", prefix=self.host.prefix)
            self.addCleanup(daemon.kill)
            return daemon.start()

        start("server", server).wait_for_log("postern agent --server")
        self.shell(f"cp {DATA}/server/agent-token /run/token")
        start("agent", agent).wait_for_log("tunnel connected")
        self.assertRegex(self.shell(listing), CONNECTED)
        self.assertIn("on the node", self.shell(ssh, stdin="echo on the node\n"))
