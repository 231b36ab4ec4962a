"""`postern join`, and the guide to a new cluster as it is written, on machines with systemd."""

import json
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from tests.cluster.support import ClusterTest, require_lab
from tests.e2e.cli.status_page import copy_join_command
from tests.harness.browser import Chromium
from tests.harness.postern import REPOSITORY
from tests.harness.process import Daemon
from tests.harness.scenarios import long_scenario
from tests.harness.wait import wait_until
from tests.lab import tools
from tests.lab.fresh_machine import FreshMachine
from tests.lab.image import write_image_of
from tests.lab.network import CONTROL_ADDRESS, Network
from tests.lab.workloads import WEB_PORT, greeting, service, web_pod

UNITS = "postern-agent kubelet kube-proxy"
FILES = "find /etc/postern /etc/systemd/system /etc/cni /var/lib/postern ! -type d 2>/dev/null"


def setUpModule():
    require_lab()


def commands_under(heading):
    """The guide's commands in that section, with the lab's address in place of the example's."""
    guide = (REPOSITORY / "docs/guides/new-cluster.md").read_text()
    section = guide.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    script = "".join(re.findall(r"(?s)```sh\n(.*?)```", section))
    commands = re.findall(r"(?m)^.*<<EOF\n(?:.*\n)*?EOF$|^.+$", script)
    assert not re.search(r";|&|\|\|", script), "one line must not hide several commands"
    return [command.replace("192.0.2.1", CONTROL_ADDRESS) for command in commands]


def failed_checks(result):
    return re.search(r"these checks failed: (.*)", result.stderr)[1].split(", ")


class JoinTest(ClusterTest):
    def setUp(self):
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="postern-")))
        self.cleanup = self.enterContext(ExitStack())
        self.network = Network(self.cleanup)

    def machine(self, name):
        host = self.network.add_host_behind_nat()
        return FreshMachine(name, host.namespace, self.directory, self.cleanup)

    def start_control_plane(self, variables=""):
        """Returns the command for a node."""
        self.control = FreshMachine("control", self.network.control, self.directory, self.cleanup)
        self.control.install_control_plane()
        self.control.write("/etc/default/postern-server", variables)
        commands = commands_under("Start the control plane")
        self.assertLessEqual(len(commands), 5)
        printed = self.control.output("\n".join(commands)).splitlines()[-1]
        self.token = printed.split()[-1]
        (command,) = commands_under("Add a node")
        self.assertEqual(command.replace("TOKEN", self.token), printed)
        return printed

    def kubectl(self, arguments, stdin=""):
        kubeconfig = "/var/lib/postern/server/cred/admin.kubeconfig"
        command = f"kubectl --kubeconfig {kubeconfig} {arguments}"
        return self.control.run(command, stdin=stdin).stdout

    def state_of(self, node):
        return node.output(f"({FILES} || true) | sort | xargs -r sha256sum")

    def test_a_bare_machine_hears_of_all_that_it_lacks_and_is_left_as_it_was(self):
        node = self.machine("bare")
        node.write("/etc/postern/kubelet.yaml", "mine\n")
        before = self.state_of(node)
        token = f"K10{'0' * 64}::node:hush"
        result = node.run(f"postern join https://127.0.0.1:6443 --token {token}", check=False)
        lacks = {"kubelet", "kube-proxy", "runtime", "overwrite", "tcp"}
        self.assertLessEqual(lacks, set(failed_checks(result)))
        self.assertIn("kubelet.yaml is there already", result.stdout)
        self.assertNotIn("hush", result.stdout + result.stderr)
        self.assertIn("nothing to undo", node.output("postern join --undo"))
        self.assertEqual(self.state_of(node), before)
        self.assert_refused(node.run("postern join", check=False), "URL, or else --undo")

    def test_a_node_waits_for_approval_joins_again_and_leaves(self):
        join = self.start_control_plane("POSTERN_ADMISSION=manual\n")
        node = self.machine("shop")
        node.install_package()
        node.install_node()
        before = self.state_of(node)

        mistyped = join[:-1] + ("1" if join.endswith("0") else "0")
        self.assertEqual(failed_checks(node.run(mistyped, check=False)), ["token"])
        planned = node.output(join + " --dry-run")
        self.assertIn("--hostname-override=shop", planned)
        self.assertEqual(self.state_of(node), before)

        joining = Daemon(join.split(), self.directory / "join.log", prefix=node.prefix)
        self.background(joining).wait_for_log("waiting for approval", timeout=120)
        secret = self.token.rpartition(".")[2]
        holders = node.output(f"grep -rl {secret} /etc /var/lib/postern | xargs stat -c %a")
        self.assertEqual(holders, "600\n")
        self.control.run("postern node approve shop")
        self.assertEqual(joining.wait_for_exit(330), 0, joining.log())
        self.assertIn("node shop is Ready", joining.log())
        for line in re.findall(r"(?m)^  (?:write|run|remove|make) .*$", joining.log()):
            self.assertIn(line, planned)
        traces = node.output("journalctl; cat /etc/postern/*.yaml; grep -rh . /var/lib/postern")
        self.assertNotIn(secret, planned + joining.log() + traces)

        processes = f"systemctl show --property=MainPID {UNITS}"
        running = node.output(processes)
        again = node.output(join.partition(" --token")[0])
        self.assertNotRegex(again, r"(?m)^  (write|run|remove) ")
        self.assertEqual(node.output(processes), running)

        node.run("postern join --undo")
        self.assertEqual(self.state_of(node), before)
        self.assertEqual(set(node.output(processes).split()), {"MainPID=0"})
        self.assertNotRegex(node.output("ip link; nft list tables"), "postern|kube-proxy")

    @long_scenario
    def test_the_status_pages_command_joins_a_machine_as_it_is_copied(self):
        self.start_control_plane()
        node = self.machine("fresh")
        node.install_package()
        node.install_node()
        ui = Daemon(["postern", "ui"], self.directory / "ui.log", prefix=self.control.prefix)
        address = self.background(ui).wait_for_log(r"http://\S+")[0]
        with self.network.control.entered(), Chromium(self.directory) as page:
            page.open(address)
            page.wait_for("#freshness", "Live")
            self.assertIn("node kiosk is Ready", node.output(copy_join_command(page, "kiosk")))
            page.wait_for("#arrival", "The machine has joined kiosk: It is connected.")
            page.click("#arrival a")
            page.click("#examine")
            # Its DNS step fails, since this node has no image of CoreDNS.
            page.wait_for("#steps li", "the kubelet shook hands")

    @long_scenario
    def test_the_guide_gives_a_cluster_whose_pods_reach_each_other_across_nat(self):
        join = self.start_control_plane()
        archive = self.directory / "coredns.tar"
        ours = write_image_of(tools.coredns(), archive)
        theirs = self.kubectl("get -n kube-system daemonset -o jsonpath={..image}")
        nodes = [self.machine("shop-a"), self.machine("shop-b")]
        nodes[0].install_package()  # The other has only the program.
        for node in nodes:
            node.install_node()
            node.import_image(archive)
            node.run(f"ctr -n k8s.io images tag {ours} {theirs}")
        with ThreadPoolExecutor() as pool:
            commands = join, f"{join} --api-cache disk"
            for node, said in zip(nodes, pool.map(FreshMachine.output, nodes, commands)):
                self.assertIn(f"node {node.name} is Ready", said)

        for node in nodes:
            for manifest in web_pod(node.name, node.name), service(node.name, WEB_PORT):
                wait_until("its objects", lambda: self.kubectl("apply -f -", json.dumps(manifest)))
        for caller, called in ("shop-a", "shop-b"), ("shop-b", "shop-a"):
            fetch = f"exec {caller} -- timeout 10 wget -qO- http://{called}:{WEB_PORT}"
            page = wait_until(f"{caller} to reach {called}", lambda: self.kubectl(fetch), 180)
            self.assertEqual(page, greeting(called))
        wait_until("figures", lambda: self.kubectl("top node shop-b"), 180)
        for command in commands_under("Check it"):
            self.control.run(f"{commands_under('Start the control plane')[2]}\n{command}")

        leaver = nodes[1]
        leaver.run("postern join --undo")
        self.assertEqual(leaver.output("ctr -n k8s.io containers list --quiet"), "")
        self.kubectl("delete node shop-b")
        self.assertIn("node shop-b is Ready", leaver.output(join))
