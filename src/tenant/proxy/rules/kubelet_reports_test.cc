#include "tenant/proxy/rules/kubelet_reports.h"

#include "base/testing.h"
#include "base/text.h"

namespace postern::tenant::proxy {
namespace {

using testing::HasSubstr;
using testing::Not;

const tenant::Owner* ownerInReports(kube::Kind kind, const kube::ObjectName& onHost) {
  static const tenant::Owner kWeb{{"shop", "web"}, "own-uid"};
  static const tenant::Owner kData{{"shop", "data"}, "claim-uid"};
  if (kind == kube::kPods && onHost.text() == "tenant-a/web-x-shop-x-a") return &kWeb;
  if (kind == kube::kClaims && onHost.text() == "tenant-a/data-x-shop-x-a") return &kData;
  return nullptr;
}

std::string filtered(std::string_view text) {
  MetricsFilter filter(ownerInReports);
  for (const std::string_view line : splitAt(text, '\n')) filter.add(line);
  return filter.text();
}

TEST(KubeletReports, RenamesTheTenantsSamples) {
  EXPECT_EQ(filtered(R"(p{container="c",namespace="tenant-a",pod="web-x-shop-x-a",pod_uid="h"} 1 2
v{namespace="tenant-a",persistentvolumeclaim="data-x-shop-x-a",} 3)"),
            R"(p{container="c",namespace="shop",pod="web",pod_uid="own-uid"} 1 2
v{namespace="shop",persistentvolumeclaim="data"} 3
)");
}

TEST(KubeletReports, HidesOtherLabelsAndKeepsTheirSeriesApart) {
  const auto sampleIn = [](std::string_view cgroup) {
    return filtered(fmt::format(
        R"(m{{id="/kubepods/{}",name="k8s_web-x-shop-x-a",novel="tenant-a",)"
        R"(device="/var/lib/kubelet/pods/x",namespace="tenant-a",pod="web-x-shop-x-a"}} 1)",
        cgroup));
  };
  EXPECT_THAT(sampleIn("one"), HasSubstr(R"(pod="web")"));
  EXPECT_THAT(sampleIn("one"), Not(testing::ContainsRegex("kube|-x-|tenant-a")));
  EXPECT_NE(sampleIn("one"), sampleIn("two"));
}

TEST(KubeletReports, KeepsOnlyTotalsThatNameNothing) {
  for (const std::string line : {"cores 2", R"(m{id="/",pod="",device="/dev/sda1"} 1)",
                                 R"(b{operation_type="sync",le="+Inf"} 7)"}) {
    EXPECT_EQ(filtered(line), line + "\n");
  }
  for (const std::string_view line : {
           R"(m{namespace="tenant-b",pod="web-x-shop-x-a"} 1)",
           R"(m{namespace="tenant-a",pod="data-x-shop-x-a"} 1)",
           R"(m{id="/kubepods/pod123",pod=""} 1)",
           R"(m{id="/",device="/run/containerd/sandboxes/abc/shm"} 1)",
           R"(m{id="/",device="/dev/mapper/vg-pvc"} 1)",
           R"(m{namespace="tenant-b"} 1)",
           R"(m{host="10.0.0.1:6443"} 1)",
           R"(m{image="a\",namespace=\"tenant-a\",pod=\"web-x-shop-x-a",pod="b"} 1)",
           R"(m 1 # {pod="theirs"} 1)",
           R"(m {pod="theirs"} 1)",
           R"(m{pod="unended\)",
           "m{",
           R"(m{ }a="b=""} 1)",
           R"(m{pod='theirs',a=""} 1)",
           "pod=theirs 1",
           "# a remark about tenant-b",
       }) {
    EXPECT_EQ(filtered(line), "") << line;
  }
}

TEST(KubeletReports, DropsTheHeadingOfAnEmptyFamily) {
  EXPECT_EQ(filtered("# HELP a A.\n# TYPE a gauge\na{pod=\"b\"} 1\n# TYPE c gauge\nc 1\nc_sum 2"),
            "# TYPE c gauge\nc 1\nc_sum 2\n");
}

TEST(KubeletReports, CutsTheSummary) {
  const auto summary = json::parse(R"({
    "node": {"nodeName": "n", "cpu": {"usageNanoCores": 1}, "systemContainers": [], "network": {}},
    "pods": [
      {"podRef": {"name": "web-x-shop-x-a", "namespace": "tenant-b", "uid": "1"}},
      {"podRef": {"name": "web-x-shop-x-a", "namespace": "tenant-a", "uid": "2"}, "volume": [
        {"name": "d", "pvcRef": {"name": "data-x-shop-x-a", "namespace": "tenant-a"}},
        {"name": "e", "pvcRef": {"name": "unknown", "namespace": "tenant-a"}}]}]})");
  EXPECT_EQ(filterSummary(summary.value(), ownerInReports), json::parse(R"({
    "node": {"nodeName": "n", "cpu": {"usageNanoCores": 1}},
    "pods": [{"podRef": {"name": "web", "namespace": "shop", "uid": "own-uid"}, "volume": [
      {"name": "d", "pvcRef": {"name": "data", "namespace": "shop"}}, {"name": "e"}]}]})")
                                                                .value());
}

}  // namespace
}  // namespace postern::tenant::proxy
