"""Nodes that must stay in quarantine, each for its own reason."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tests.cluster.nodes import approval_site as site
from tests.cluster.nodes.approval_support import RACK_A, RACK_B, ApprovalTest
from tests.cluster.nodes.approver import NODES, QUARANTINE
from tests.harness.https import Client
from tests.harness.postern import REPOSITORY
from tests.harness.scenarios import long_scenario
from tests.harness.wait import wait_until
from tests.lab import registry, tools
from tests.lab.admission_cluster import CONTROLLER
from tests.lab.kubectl import Manifest
from tests.lab.network import APISERVER_PORT

# These tests wait it out, but it also bounds the start of each pod on a busy machine.
SHORT_WAIT = "12s"
ADMIN_KUBECONFIG = "/etc/kubernetes/admin.conf"


def probing(**probes: object) -> Manifest:
    return site.profile(probes={"image": registry.PROBE_IMAGE, "wait": SHORT_WAIT, **probes})


def pulling(wait: str) -> Manifest:
    return site.profile(host={"pull": True}, probes={"image": registry.PROBE_IMAGE, "wait": wait})


class Ineligible(ApprovalTest):
    @long_scenario
    def test_version_other_than_the_controllers(self) -> None:
        kubelet, other = self.lab.nodes[RACK_A], f"v{tools.VERSION}-other"

        def run_as(version: str) -> None:
            kubelet.start_kubelet(f"--version={version}")
            reported = ("get", "node", RACK_A, "-o", "jsonpath={.status.nodeInfo.kubeletVersion}")
            wait_until("the kubelet to report", lambda: self.kubectl.output(*reported) == version)
            self.wait_until_online(RACK_A)

        self.addCleanup(run_as, f"v{tools.VERSION}")
        run_as(other)
        with self.assert_changes_nothing():
            outcome = self.admin.approve(RACK_A, site.profile())
        self.assert_turned_away(outcome, "version", f"has {other}, and controller .* has v")

    def test_version_or_architecture_other_than_the_profiles(self) -> None:
        for check, wanted in ("version", "v1.2.3"), ("architecture", "s390x"):
            outcome = self.admin.approve(RACK_A, site.profile(eligibility={check: wanted}))
            self.assert_turned_away(outcome, check, f"the profile asks for {wanted}")

    def test_second_controller(self) -> None:
        self.admin.call("PATCH", f"{NODES}/{RACK_B}", {"metadata": {"labels": site.CONTROLLER}})
        outcome = self.admin.approve(RACK_A, site.profile())
        self.assert_turned_away(outcome, "controller", f"exactly one .* {CONTROLLER}, {RACK_B}")


class UnsoundHost(ApprovalTest):
    def test_admin_kubeconfig(self) -> None:
        with self.file_on(RACK_A, ADMIN_KUBECONFIG):
            outcome = self.admin.approve(RACK_A, site.profile())
        self.assert_turned_away(outcome, f"absent {ADMIN_KUBECONFIG}", "exists")
        self.assertEqual(self.admin.ranges(site.REGISTRY), [site.OFFICE])

    def test_approved_node_that_fails_a_later_run_goes_back_to_quarantine(self) -> None:
        self.assert_approved(self.admin.approve(RACK_A, site.profile()))
        with self.file_on(RACK_A, ADMIN_KUBECONFIG):
            outcome = self.admin.approve(RACK_A, site.profile())
        self.assert_turned_away(outcome, f"absent {ADMIN_KUBECONFIG}", "exists")
        self.assertIn(site.TAINT, self.admin.taints(RACK_A))
        self.assertNotIn(self.admin.pull_sources(RACK_A)[0], self.admin.ranges(site.REGISTRY))

    def test_ssh_to_another_machine(self) -> None:
        profile = self.profile_for_ssh(RACK_A, firewall=site.INSTALL)
        outcome = self.admin.approve(RACK_A, profile, *self.lab.ssh_to(RACK_B))
        self.assert_turned_away(outcome, "host identity", "not the Node's machine")
        self.assert_no_firewall_on(RACK_B)

    def test_checks_that_need_root_through_an_agent_that_has_not_opted_in(self) -> None:
        installing = site.profile(host={"firewall": site.INSTALL})
        for check, profile in ("image pull", pulling("1s")), ("firewall", installing):
            outcome = self.admin.approve(RACK_B, profile)
            self.assert_turned_away(outcome, check, "root.*--ssh.*--privileged-checks")

    def test_registry_out_of_reach_though_the_image_is_cached(self) -> None:
        images = ("ctr", "--namespace=k8s.io", "images")
        machine = self.lab.nodes[RACK_A].machine
        machine.run(*images, "import", self.lab.nodes[CONTROLLER].directory / registry.ARCHIVE)
        with self.lab.filtering(RACK_A, "output", f"tcp dport {registry.PORT} reject"):
            outcome = self.admin.approve(RACK_A, pulling("1s"))
        self.assert_turned_away(outcome, "image pull", f"{registry.ADDRESS}.*connection refused")
        self.assertNotIn(self.admin.pull_sources(RACK_A)[0], self.admin.ranges(site.REGISTRY))

    def test_registry_whose_policy_the_profile_does_not_manage(self) -> None:
        outcome = self.admin.approve(RACK_A, pulling("1s") | {"policies": {}})
        self.assert_turned_away(outcome, "image pull", "connection refused")


class UnsoundNetwork(ApprovalTest):
    def test_no_policy_enforcement(self) -> None:
        with self.lab.enforcer.switched_off():
            outcome = self.admin.approve(RACK_A, probing())
        self.assert_turned_away(outcome, "policy gate", "no NetworkPolicy is enforced")

    @long_scenario
    def test_broken_path_between_nodes(self) -> None:
        with self.lab.filtering(CONTROLLER, "forward", f"tcp dport {site.PORT} drop"):
            outcome = self.admin.approve(RACK_A, probing(betweenNodes=True))
        self.assert_turned_away(outcome, f"reach echo on {CONTROLLER}", "cannot connect.*timed out")
        self.assertIn(f"reach echo on {RACK_A}", outcome.having("passed"))

    def test_policy_that_leaves_a_target_open_and_a_target_that_proves_nothing(self) -> None:
        # Without the managed egress policy, nothing keeps workloads from the nodes.
        kubelet = f"{self.lab.nodes[CONTROLLER].host.address}:{site.KUBELET_PORT}"
        silent = site.nothing_listening(self.lab)
        profile = probing(closed=[kubelet, silent], unproved="fail", wait="2m")
        outcome = self.admin.approve(RACK_A, profile | {"policies": {"registry": site.REGISTRY}})
        self.assert_turned_away(outcome, f"block {kubelet}", "a workload's pod can connect")
        self.assertIn("unproved", outcome.having("failed")[f"block {silent}"])

    @long_scenario
    def test_closed_target_with_no_egress_policy_of_the_users(self) -> None:
        profile = probing(closed=[site.metadata(self.lab)], wait="2m")
        del profile["workload"]["labels"]
        outcome = self.admin.approve(RACK_A, profile)
        self.assert_turned_away(outcome, "policy gate", "no NetworkPolicy in tenants limits")

    def test_more_than_4000_targets(self) -> None:
        for node in range(4):
            addresses = [f"198.51.100.{16 * node + number}" for number in range(1, 17)]
            status = {"addresses": [{"type": "InternalIP", "address": it} for it in addresses]}
            self.admin.call("POST", NODES, {"metadata": {"name": f"wide-{node}"}, "status": status})
            self.addCleanup(self.admin.call, "DELETE", f"{NODES}/wide-{node}")
        outcome = self.admin.approve(RACK_A, probing(closedNodePorts=[*range(1, 65)], wait="2m"))
        self.assert_turned_away(outcome, f"reach echo on {RACK_A}", "more than 4000 targets")

    def test_service_that_would_send_its_users_to_the_probes(self) -> None:
        spec = {"selector": {"role": "workload"}, "publishNotReadyAddresses": True}
        services = f"/api/v1/namespaces/{site.NAMESPACE}/services"
        peers = {"metadata": {"name": "peers"}, "spec": spec | {"ports": [{"port": site.PORT}]}}
        self.admin.call("POST", services, peers)
        self.addCleanup(self.admin.call, "DELETE", f"{services}/peers")
        outcome = self.admin.approve(RACK_A, probing())
        self.assert_turned_away(outcome, "echo pods", "tenants/peers would send its traffic")

    def test_profile_that_describes_workloads_with_no_image_to_probe_them(self) -> None:
        with self.assert_changes_nothing():
            outcome = self.admin.approve(RACK_A, site.profile(workload={"labels": {"a": "b"}}))
        self.assertEqual(outcome.status, 1)
        self.assertIn("need --image", outcome.progress)


class LostDuringTheRun(ApprovalTest):
    @contextmanager
    def held_and_then_refused(self, reason: str) -> Iterator[None]:
        """The body runs while the pull hangs."""
        with ExitStack() as hold:
            hold.enter_context(
                self.lab.filtering(RACK_B, "output", f"tcp dport {registry.PORT} drop")
            )
            profile = self.profile_for_ssh(RACK_B, pull=True) | {"probes": pulling("2m")["probes"]}
            with self.admin.approving(RACK_B, profile, *self.lab.ssh_to(RACK_B)) as run:
                run.wait_for_check("image pull")
                yield
                hold.close()
                outcome = run.finish()
        # A check that needed the node may fail before the loss is seen.
        self.assert_failed(outcome, "online", reason)

    @long_scenario
    def test_node_that_goes_offline(self) -> None:
        self.addCleanup(self.wait_until_online, RACK_B)
        self.addCleanup(self.lab.nodes[RACK_B].start_kubelet)
        with self.held_and_then_refused("went offline during the run"):
            self.lab.nodes[RACK_B].machine.kill("kubelet")

    def test_machine_that_is_replaced(self) -> None:
        with self.held_and_then_refused("replaced during the run"):
            self.lab.server.admin("node", "replace", RACK_B, "--any")
            self.lab.reinstall(RACK_B)
            self.wait_until_online(RACK_B)

    def test_node_that_is_deleted_and_registers_again(self) -> None:
        with self.held_and_then_refused("replaced during the run"):
            self.kubectl.run("delete", "node", RACK_B)
            self.lab.nodes[RACK_B].start_kubelet()
            self.wait_until_online(RACK_B)


class DeletedNode(ApprovalTest):
    def setUp(self) -> None:
        super().setUp()
        policy = REPOSITORY / "deploy/admission/policy.yaml"
        self.kubectl.run("apply", "-f", policy)
        self.addCleanup(self.kubectl.run, "delete", "-f", policy)

    def test_comes_back_in_quarantine_by_either_way_to_the_api_server(self) -> None:
        folder = self.lab.agents[RACK_B].credentials_dir
        files = [folder / f"client-kubelet.{kind}" for kind in ("crt", "key")]
        credential = self.lab.directory / "kubelet.pem"
        credential.write_bytes(b"".join(file.read_bytes() for file in files))
        address, ca = ("127.0.0.1", APISERVER_PORT), self.lab.server_ca.certificate
        past_postern = Client(address, ca, credential, self.lab.control)
        untainted = {"metadata": {"name": RACK_B}}

        def is_refused(query: str = "") -> bool:
            answer = past_postern.request("POST", f"{NODES}{query}", body=untainted)
            return answer.status == 403 and "must start in quarantine" in answer.text

        wait_until("the policy to apply", lambda: is_refused("?dryRun=All"))
        moment, old = self.admin.now(), self.admin.node(RACK_B)["metadata"]["uid"]
        with self.lab.agents[RACK_B].paused():  # Or it would have the Node made again at once.
            self.kubectl.run("delete", "node", RACK_B)
            self.lab.nodes[RACK_B].start_kubelet()
            self.assertTrue(is_refused())
        self.wait_until_online(RACK_B)

        self.assertNotEqual(self.admin.node(RACK_B)["metadata"]["uid"], old)
        self.assert_quarantined(RACK_B)
        for version in self.admin.nodes_since(moment):
            if version["metadata"]["name"] == RACK_B:
                self.assertIn(QUARANTINE, version["spec"]["taints"])


class WithoutNodeRestriction(ApprovalTest):
    def test_is_refused_and_the_test_label_does_not_stay(self) -> None:
        self.addCleanup(self.lab.start_apiserver)
        self.lab.start_apiserver(node_restriction=False)
        self.wait_until_online(RACK_A)
        outcome = self.admin.approve(RACK_A, site.profile())
        self.assert_turned_away(outcome, "node restriction", "may set the protected label")
