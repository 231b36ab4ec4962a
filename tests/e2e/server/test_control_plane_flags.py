"""What the flags commands print for a new cluster. The lab's clusters run on the same flags."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.e2e.support import LoopbackTest
from tests.harness.certificates import Authority, Certificate
from tests.harness.postern import postern

PROGRAMS = ("apiserver", "controller-manager", "scheduler")
NEW = ("--new-cluster", "--advertise-address", "192.0.2.1")


class ControlPlaneFlagsTest(LoopbackTest):
    def printed(self, program, *options, check=True):
        where = ("--data-dir", self.directory / "control")
        release = {"POSTERN_KUBERNETES_VERSION": "1.34"}
        return postern(f"{program}-flags", *where, *options, env=release, check=check)

    def flags(self, program, *options):
        pairs = re.findall(r"--([a-z0-9-]+)=(.+)", self.printed(program, *options).stdout)
        self.assertEqual(len(pairs), len(dict(pairs)), "a list that is given twice grows")
        return dict(pairs)

    def test_all_three_may_run_first_and_at_once(self):
        with ThreadPoolExecutor() as pool:
            api, controller, scheduler = pool.map(lambda each: self.flags(each, *NEW), PROGRAMS)
        for value in (*api.values(), *controller.values(), *scheduler.values()):
            self.assertTrue(not value.startswith("/") or Path(value).exists(), value)
        self.assertEqual(api["authorization-mode"], "Node,RBAC")
        self.assertEqual(api["etcd-servers"], "http://127.0.0.1:2379")
        for flags in api, controller, scheduler:
            self.assertEqual(flags["bind-address"], "127.0.0.1")
        for flags in controller, scheduler:
            kubeconfig = Path(flags["kubeconfig"]).read_text()
            self.assertIn(f"https://127.0.0.1:{api['secure-port']}", kubeconfig)
            certificate = Certificate(Path(re.search(r"/[^\"\s]*client-\w+\.crt", kubeconfig)[0]))
            self.assertTrue(certificate.is_signed_by(Path(api["client-ca-file"])))

    def test_flags_that_cannot_be_given_twice_are_printed_only_if_asked_for(self):
        by_hand = {"authorization-mode", "etcd-servers", "service-account-issuer"}
        self.assertFalse(by_hand & self.flags("apiserver").keys())

    def test_etcd_and_the_api_servers_port_are_the_servers(self):
        etcd = "https://192.0.2.1:2379,https://192.0.2.2:2379"
        options = ("--etcd-servers", etcd, "--etcd-cafile", "/etcd/ca.crt")
        flags = self.flags("apiserver", *NEW, *options, "--apiserver-url", "https://[::1]:7443")
        self.assertEqual((flags["etcd-servers"], flags["etcd-cafile"]), (etcd, "/etcd/ca.crt"))
        self.assertEqual((flags["bind-address"], flags["secure-port"]), ("::1", "7443"))

    def test_each_pod_range_has_a_mask_that_divides_it(self):
        for ranges, options, masks in (
            ("10.42.0.0/16,fd00:42::/56", (), {"ipv4": "24", "ipv6": "64"}),
            ("fd00::/32", (), {"ipv6": "48"}),
            ("10.42.0.0/24", ("--node-cidr-mask-size-ipv4", "27"), {"ipv4": "27"}),
            ("any", (), {}),
        ):
            flags = self.flags("controller-manager", "--cluster-cidr", ranges, *options)
            self.assertEqual(flags.get("cluster-cidr", "any"), ranges)
            self.assertEqual({name[-4:]: flags[name] for name in flags if "mask" in name}, masks)

    def test_what_kubernetes_would_not_start_with_is_refused_before_anything_is_written(self):
        for name in "ca", "front-proxy-ca":
            Authority.create(self.directory / "pki", name)
        running = ("--pki-dir", self.directory / "pki")
        for program, options, cause in (
            ("apiserver", ("--new-cluster",), "needs --advertise-address"),
            ("apiserver", (*NEW, "--kubeadm"), "running cluster"),
            ("apiserver", (*NEW, *running), "running cluster"),
            ("apiserver", (*NEW, "--service-cidr", "10.1.0.0/16,10.2.0.0/16"), "each IP family"),
            ("apiserver", (*NEW, "--apiserver-url", "https://api.example"), "an IP address"),
            ("controller-manager", ("--cluster-cidr", "10.42.0.0/24"), "ipv4 from 25 to 30"),
            ("controller-manager", ("--cluster-cidr", "fd00::/64"), "ipv6 from 65 to 80"),
            ("scheduler", running, "running cluster"),
        ):
            with self.subTest(cause):
                self.assert_refused(self.printed(program, *options, check=False), cause)
        self.assertFalse((self.directory / "control").exists())

        self.printed("apiserver", *running)  # Which the data directory remembers.
        for program in PROGRAMS:
            self.assert_refused(self.printed(program, *NEW, check=False), "running cluster")
