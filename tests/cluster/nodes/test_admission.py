"""`postern node approve`, on real nodes with real pods and a real registry."""

import re
import signal
from ipaddress import IPv4Address

from tests.cluster.nodes import approval_refusals as refusals
from tests.cluster.nodes import approval_site as site
from tests.cluster.nodes.approval_support import RACK_A, RACK_B, ApprovalTest
from tests.cluster.nodes.approver import NODES, QUARANTINE, Approver
from tests.cluster.support import cluster_for_module
from tests.harness.postern import REPOSITORY, binary
from tests.harness.process import run
from tests.harness.scenarios import long_scenario
from tests.harness.wait import wait_until
from tests.lab import registry
from tests.lab.admission_cluster import CONTROLLER, AdmissionCluster
from tests.lab.network import POD_CIDR
from tests.lab.workloads import pod

DEFAULT_LABELS = {"postern.node-restriction.kubernetes.io/approved": "true"}


def setUpModule():
    global cluster, admin, nodes_as_they_joined
    cluster = ApprovalTest.lab = cluster_for_module(AdmissionCluster)
    cluster.start_postern()
    cluster.start_control_plane()
    cluster.kubectl.run("create", "namespace", site.NAMESPACE)
    admin = ApprovalTest.admin = Approver(cluster)
    before_any_node = admin.now()
    cluster.join_nodes()
    nodes_as_they_joined = admin.nodes_since(before_any_node)
    outcome = admin.approve(CONTROLLER, None)
    assert outcome.status == 0, outcome
    admin.call("PATCH", f"{NODES}/{CONTROLLER}", {"metadata": {"labels": site.CONTROLLER}})


def address_of(node):
    return cluster.nodes[node].host.address


def as_written(policy):
    """The ranges that the administrator put in it."""
    return site.closed_to_workloads(cluster) if policy == site.EGRESS else [site.OFFICE]


class Joining(ApprovalTest):
    def test_every_version_of_a_new_node_has_the_taint(self):
        names = {version["metadata"]["name"] for version in nodes_as_they_joined}
        self.assertEqual(names, set(cluster.nodes))
        for version in nodes_as_they_joined:
            self.assertIn(QUARANTINE, version["spec"]["taints"])


class ASoundNode(ApprovalTest):
    def test_is_approved_takes_a_pending_pod_and_is_not_changed_by_a_second_run(self):
        self.kubectl.create(pod("waiting", RACK_A, "sleep", "inf"))
        self.addCleanup(self.kubectl.run, "delete", "pod", "waiting", "--wait=false")
        why = ("get", "pod", "waiting", "-o", "jsonpath={.status.conditions[0].message}")
        wait_until("the taint to keep it off", lambda: "taint" in self.kubectl.output(*why))

        first = admin.approve(RACK_A, site.whole_profile(cluster))

        self.assert_approved(first)
        self.assert_checked_everything(first)
        self.assert_wrote_the_policies()
        labels = {key: value.format(node=RACK_A) for key, value in site.APPROVED.items()}
        self.assertEqual(admin.protected_labels(RACK_A), labels)
        wait_until("the pod to run", lambda: self.kubectl.is_ready("pod/waiting"))
        with self.assert_changes_nothing():
            second = admin.approve(RACK_A, site.whole_profile(cluster))
        self.assert_approved(second)
        self.assert_checked_everything(second)

    def assert_checked_everything(self, outcome):
        reached = [f"echo on {RACK_A}", f"echo on {CONTROLLER}", site.API, site.REGISTRY_SERVICE]
        kubelets = [f"{name} {address_of(name)}:{site.KUBELET_PORT}" for name in cluster.nodes]
        expected = {
            *("online", "role", "controller", "architecture", "version", "services"),
            *("host identity", f"absent {refusals.ADMIN_KUBECONFIG}", "link eth0"),
            *("node restriction", "image pull", "echo pods", "policy gate"),
            *("egress policy", "registry policy", "ingress policy", "approval", "clean-up"),
            *(f"reach {target}" for target in reached),
            *(f"block {target}" for target in (*reached, site.metadata(cluster), *kubelets)),
            *(f"from controller to {node}" for node in (RACK_A, CONTROLLER)),
        }
        self.assertLessEqual(expected, outcome.having("passed").keys(), outcome)
        unproved = [f"block {site.nothing_listening(cluster)}"]
        self.assertEqual(list(outcome.having("unproved")), unproved)

    def assert_wrote_the_policies(self):
        own_address, _, pods_gateway = admin.pull_sources(CONTROLLER)
        for policy, gained in (
            (site.EGRESS, [f"{address_of(node)}/32" for node in cluster.nodes]),
            (site.REGISTRY, admin.pull_sources(CONTROLLER) + admin.pull_sources(RACK_A)),
            # Its own pods see the controller's host at their bridge.
            (site.INGRESS, [own_address, pods_gateway]),
        ):
            self.assertCountEqual(admin.ranges(policy), as_written(policy) + gained, policy)

    def test_dry_run_gives_the_plan_and_changes_nothing(self):
        profile = site.whole_profile(cluster)
        profile["host"]["firewall"] = site.INSTALL
        with self.assert_changes_nothing():
            outcome = admin.approve(RACK_A, profile, "--dry-run")
        report = outcome.report
        self.assertEqual((outcome.status, report["dryRun"], report["approved"]), (0, True, False))
        planned = outcome.having("planned")
        self.assertLessEqual({"quarantine", "firewall", "policy gate", "approval"}, planned.keys())
        self.assertIn(f"{address_of(RACK_B)}/32", planned["egress policy"])
        self.assert_no_firewall_on(RACK_A)
        self.assert_quarantined(RACK_A)

    def test_default_profile_needs_no_root_and_says_that_it_did_not_probe(self):
        table = run(*cluster.on_controller("node", "approve", RACK_B)).stdout
        self.assertRegex(table, r"(?m)^node restriction +passed ")
        self.assertRegex(table, r"(?m)^echo pods +skipped +.*--image")
        self.assertEqual(admin.taints(RACK_B), [])
        self.assertEqual(admin.protected_labels(RACK_B), DEFAULT_LABELS)

    @long_scenario
    def test_default_profile_with_an_image_reports_the_gap_before_a_policy_applies(self):
        admin.delete_policies()
        with cluster.enforcer.delayed(seconds=3):
            outcome = admin.approve(RACK_A, None, "--image", registry.PROBE_IMAGE)
        self.assert_approved(outcome)
        gate = outcome.having("passed")["policy gate"]
        self.assertRegex(gate, r"ran for \d+ ms before its policy applied")
        self.assertGreater(int(re.search(r"\d+", gate)[0]), 1000)


class Firewall(ApprovalTest):
    def approve(self, node, action, *options, **sections):
        rules = {"action": action, "podRanges": [POD_CIDR], "peerTcpPorts": [site.KUBELET_PORT]}
        return admin.approve(node, self.profile_for_ssh(node, firewall=rules) | sections, *options)

    def reaches_rack_a(self, node):
        target = f"{address_of(RACK_A)}:{site.KUBELET_PORT}"
        dial = cluster.nodes[node].machine.run(binary(), "probe", "dial", "--closed", target)
        return '"connected":true' in dial.stdout

    def test_is_installed_by_agent_or_over_ssh_and_learns_of_each_new_peer(self):
        for machine in cluster.nodes[RACK_A].machine, cluster.nodes[RACK_B].machine:
            self.addCleanup(machine.run, binary(), "node", "firewall", "--remove")
        self.assert_turned_away(self.approve(RACK_A, "require"), "firewall", "not loaded")
        self.assertTrue(self.reaches_rack_a(RACK_B))

        probes = {"image": registry.PROBE_IMAGE, "betweenNodes": True, "fromController": True}
        probes["closedNodePorts"] = [site.KUBELET_PORT]
        workload = {"namespace": site.NAMESPACE, "labels": {"role": "workload"}}
        outcome = self.approve(RACK_A, "install", probes=probes, workload=workload)
        self.assert_approved(outcome)
        # No pod reaches it now, so only the controller's host can show that it is up.
        kubelet = f"{RACK_A} {address_of(RACK_A)}:{site.KUBELET_PORT}"
        self.assertIn(f"block {kubelet}", outcome.having("passed"))
        self.assertTrue(self.reaches_rack_a(CONTROLLER))
        self.assertFalse(self.reaches_rack_a(RACK_B))

        outcome = self.approve(RACK_B, "install", *cluster.ssh_to(RACK_B))
        self.assert_approved(outcome)
        self.assertIn(f"firewall on {RACK_A}", outcome.having("passed"))
        self.assertTrue(self.reaches_rack_a(RACK_B))
        # This needs both SSH and the tunnel again.
        self.assert_approved(self.approve(RACK_B, "require", *cluster.ssh_to(RACK_B)))


class CleaningUp(ApprovalTest):
    """Every other test, too, asserts that nothing is left after its successes and failures."""

    def test_ctrl_c(self):
        with self.held_among_its_probes(RACK_A) as approval:
            self.assert_locked_down(admin.temporary_objects()["Pod"])
            second = admin.approve(RACK_A, site.profile())
            self.assertRegex(second.having("failed")["lock"], "another .* is running")
            self.assertEqual(len(admin.temporary_objects()["Pod"]), 2)
            approval.send_signal(signal.SIGINT)
            self.assert_turned_away(approval.finish(), "approval", "interrupted")

    @long_scenario
    def test_hang_up_leaves_an_approved_node_as_it_was(self):
        self.assert_approved(admin.approve(RACK_A, site.profile()))
        with self.assert_changes_nothing(), self.held_among_its_probes(RACK_A) as approval:
            approval.send_signal(signal.SIGHUP)
            self.assertIn("interrupted", approval.finish().having("failed")["approval"])
        self.assertEqual(admin.temporary_objects(), {})

    def test_kill_and_then_a_run_for_another_node(self):
        with self.held_among_its_probes(RACK_A) as approval:
            approval.kill()
        self.assertIn("Pod", admin.temporary_objects())
        self.assert_approved(admin.approve(RACK_B, site.profile()))
        self.assert_quarantined(RACK_A)
        self.assertNotIn(f"{address_of(RACK_A)}/32", admin.ranges(site.REGISTRY))

    def assert_locked_down(self, pods):
        for spec in (each["spec"] for each in pods):
            self.assertNotIn("volumes", spec)  # So it has no token.
            self.assertEqual(spec["securityContext"]["runAsUser"], 1000)
            for container in spec["containers"]:
                self.assertTrue(container["securityContext"]["readOnlyRootFilesystem"])
                self.assertEqual(container["securityContext"]["capabilities"], {"drop": ["ALL"]})


class ManagedPolicies(ApprovalTest):
    @long_scenario
    def test_two_approvals_at_once_lose_no_entry(self):
        profile = site.profile(
            policies={"ingress": site.INGRESS},
            probes={"image": registry.PROBE_IMAGE, "fromController": True},
        )
        with admin.approving(RACK_A, profile) as one, admin.approving(RACK_B, profile) as other:
            outcomes = [one.finish(), other.finish()]
        for outcome in outcomes:
            self.assert_approved(outcome)
        for policy, gained in (
            (site.EGRESS, [f"{address_of(node)}/32" for node in cluster.nodes]),
            (site.REGISTRY, [each for node in cluster.nodes for each in admin.pull_sources(node)]),
            (site.INGRESS, [f"{address_of(CONTROLLER)}/32"]),
        ):
            self.assertCountEqual(admin.ranges(policy), as_written(policy) + gained, policy)

    def test_a_run_by_another_profile_keeps_the_first_ones_nodes(self):
        self.assert_approved(admin.approve(RACK_A, site.profile()))
        other = site.profile(approval={"labels": DEFAULT_LABELS})
        self.assert_approved(admin.approve(RACK_B, other))
        self.assertIn(f"{address_of(RACK_A)}/32", admin.ranges(site.REGISTRY))
        with self.file_on(RACK_A, refusals.ADMIN_KUBECONFIG):
            self.assert_turned_away(
                admin.approve(RACK_A, other), f"absent {refusals.ADMIN_KUBECONFIG}", "exists"
            )

    def test_edits_made_while_a_run_reads_and_writes_a_policy_stay(self):
        # Two runs seldom meet between one's read and its write. These edits are sure to.
        own = [site.OFFICE]

        def edit():
            own.append(f"{IPv4Address('172.16.0.0') + len(own)}/32")
            admin.allow(site.REGISTRY, own[-1])

        with admin.approving(RACK_A, site.profile()) as approval:
            while approval.running and "... registry policy" not in approval.log():
                edit()
            for _ in range(10):
                edit()
            self.assert_approved(approval.finish())
        gained = admin.pull_sources(CONTROLLER) + admin.pull_sources(RACK_A)
        self.assertCountEqual(admin.ranges(site.REGISTRY), own + gained)

    def test_deleted_nodes_entries_go_and_the_administrators_stay(self):
        # One of its addresses is an entry that the administrator had written already.
        addresses = ["203.0.113.99", site.OFFICE.removesuffix("/32")]
        labels = {key: value.format(node="retired") for key, value in site.APPROVED.items()}
        status = {"addresses": [{"type": "InternalIP", "address": each} for each in addresses]}
        about = {"name": "retired", "labels": labels}
        admin.call("POST", NODES, {"metadata": about, "status": status})
        self.addCleanup(self.kubectl.run, "delete", "node", "retired", "--ignore-not-found")
        self.assert_approved(admin.approve(RACK_A, site.profile()))
        for policy in site.EGRESS, site.REGISTRY:
            self.assertIn("203.0.113.99/32", admin.ranges(policy))

        admin.call("DELETE", f"{NODES}/retired")
        self.assert_approved(admin.approve(RACK_A, site.profile()))

        for policy, gained in (
            (site.EGRESS, [f"{address_of(node)}/32" for node in cluster.nodes]),
            (site.REGISTRY, admin.pull_sources(CONTROLLER) + admin.pull_sources(RACK_A)),
        ):
            self.assertCountEqual(admin.ranges(policy), as_written(policy) + gained, policy)


class ShellCharacters(ApprovalTest):
    def setUp(self):
        super().setUp()
        # Every machine sees this folder. A shell that read the text would make the file.
        witness = cluster.directory / "witness"
        touch = f"touch {witness}"
        self.text = f"x'; {touch}; '\"$({touch})\" `{touch}` | {touch} & * \\ ${{HOME}}"
        self.addCleanup(lambda: self.assertFalse(witness.exists()))

    def test_in_a_node_name(self):
        outcome = admin.approve(self.text, site.profile())
        self.assertEqual((outcome.status, outcome.report), (1, {}), outcome)
        self.assertRegex(outcome.progress, r"x'; touch .* is not a node name")

    @long_scenario
    def test_in_an_image(self):
        profile = self.profile_for_ssh(RACK_A, pull=True) | {"probes": {"wait": "1s"}}
        outcome = admin.approve(RACK_A, profile, "--image", self.text, *cluster.ssh_to(RACK_A))
        self.assert_turned_away(outcome, "image pull", re.escape(self.text))
        outcome = admin.approve(RACK_A, site.profile(), "--image", self.text)
        self.assert_turned_away(outcome, "echo pods", "InvalidImageName")

    def test_in_a_profile_by_agent_and_by_ssh(self):
        program = cluster.directory / self.text / "postern"
        program.parent.mkdir(parents=True)
        program.symlink_to(binary())
        host = {
            "activeServices": [self.text],
            "absentFiles": [str(program)],
            "links": {self.text: self.text},
        }
        profile = self.profile_for_ssh(RACK_A, program=str(program), **host)
        for way in [], cluster.ssh_to(RACK_A):
            outcome = admin.approve(RACK_A, profile, *way)
            self.assert_turned_away(outcome, f"service {self.text}", "not a unit's name")
            failed = outcome.having("failed")
            self.assertEqual(failed[f"absent {program}"], f"{program} exists")
            self.assertIn(f'no link named "{self.text}"', failed[f"link {self.text}"])


class ExampleProfile(ApprovalTest):
    def test_felis_procedure_is_planned_in_full(self):
        site.imitate_felis(cluster.kubectl)
        role = "felis.node-restriction.kubernetes.io/role"
        self.kubectl.run("label", "node", CONTROLLER, f"{role}=controller")
        self.addCleanup(self.kubectl.run, "label", "node", CONTROLLER, f"{role}-")
        profile = ("--profile", REPOSITORY / "deploy/admission/felis.yaml")
        outcome = admin.approve(RACK_A, None, *profile, "--image", "probe:1", "--dry-run")
        self.assertEqual(outcome.status, 0, outcome)
        self.assertEqual(outcome.having("skipped"), {})
        expected = {
            *("quarantine", "egress policy", "registry policy", "ingress policy", "approval"),
            *("service k3s-agent", "service k3s", "absent /etc/rancher/k3s/k3s.yaml"),
            *("link flannel-wg", "node restriction", "firewall", "image pull", "policy gate"),
            *(f"{verb} echo on {CONTROLLER}" for verb in ("reach", "block")),
            *(f"{verb} {name}" for verb in ("reach", "block") for name in site.FELIS_SERVICES),
            *(f"block {RACK_B} {address_of(RACK_B)}:{port}" for port in (6443, 10250, 5000, 30443)),
            *(f"from controller to {node}" for node in (RACK_A, CONTROLLER)),
        }
        self.assertLessEqual(expected, outcome.having("planned").keys(), outcome)

    def test_source_has_nothing_of_felis(self):
        found = run("grep", "-rliE", "felis|minecraft|25565", REPOSITORY / "src", check=False)
        self.assertEqual((found.returncode, found.stdout), (1, ""))


class Ineligible(refusals.Ineligible):
    pass


class UnsoundHost(refusals.UnsoundHost):
    pass


class UnsoundNetwork(refusals.UnsoundNetwork):
    pass


class LostDuringTheRun(refusals.LostDuringTheRun):
    pass


class DeletedNode(refusals.DeletedNode):
    pass


class WithoutNodeRestriction(refusals.WithoutNodeRestriction):
    """Last by its name, since Kubernetes' controllers are slow to find a restarted API server."""
