"""What `postern addons` prints. The lab's pod network runs on the same manifests."""

import json

from tests.e2e.support import LoopbackTest
from tests.harness.postern import postern


class AddonsTest(LoopbackTest):
    def test_dns_is_where_nodes_are_told_it_is(self):
        told = self.write("agent.json", json.dumps({"ClusterDNS": "10.43.0.53"}).encode())
        for options, address in (
            ((), "10.43.0.10"),
            (("--service-cidr", "fd00:43::/112,10.96.0.0/12"), "fd00:43::a"),
            (("--agent-config", told), "10.43.0.53"),
        ):
            self.assertRegex(postern("addons", *options).stdout, f'clusterIP: "?{address}"?\n')

    def test_the_domain_image_and_resolvers_are_those_given(self):
        printed = postern(
            *("addons", "--cluster-domain", "shops.test", "--dns-image", "mirror.test/dns:1"),
            *("--dns-upstream", "192.0.2.53,[2001:db8::53]:5353"),
        ).stdout
        self.assertIn("kubernetes shops.test in-addr.arpa", printed)
        self.assertIn("image: mirror.test/dns:1\n", printed)
        self.assertIn("forward . 192.0.2.53:53 [2001:db8::53]:5353 {", printed)

    def test_the_metrics_api_is_registered_only_if_the_server_serves_it(self):
        self.assertNotIn("APIService", postern("addons").stdout)
        self.assertIn("name: v1beta1.metrics.k8s.io\n", postern("addons", "--metrics-api").stdout)

    def test_bad_options_are_refused(self):
        for options, cause in (
            (("--dns-upstream", "192.0.2.53 {\n}"), "not an IP address"),
            (("--dns-image", "a\nkind: Secret"), "not an image's name"),
            (("--service-cidr", "10.43.0.0/29"), "not in --service-cidr"),
        ):
            self.assert_refused(postern("addons", *options, check=False), cause)
