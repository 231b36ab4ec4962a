#include "tenant/proxy/rules/node_diff.h"

#include "base/json_edit.h"
#include "base/testing.h"

namespace postern::tenant::proxy {
namespace {

json::Value nodeIn(std::string_view text) { return json::parse(text).value(); }

TEST(NodeDiff, LeavesAloneWhatTheWriteDoesNotChange) {
  const auto diff = NodeDiff::between(
      nodeIn(R"({"metadata": {"labels": {"kubernetes.io/os": "linux", "old": "1"}},
                 "spec": {"taints": [{"key": "a", "value": "1", "effect": "NoSchedule"},
                                     {"key": "b", "effect": "NoSchedule"}]}})"),
      nodeIn(R"({"metadata": {"labels": {"kubernetes.io/os": "linux", "new": "2"}},
                 "spec": {"taints": [{"key": "a", "value": "2", "effect": "NoSchedule"}]}})"),
      {});
  const json::Value onHost = nodeIn(R"({"spec": {"taints": [
    {"key": "a", "value": "1", "effect": "NoSchedule"}, {"key": "b", "effect": "NoSchedule"},
    {"key": "b", "effect": "NoExecute"}]}})");
  EXPECT_EQ(diff.value().patchFor(onHost), nodeIn(R"({
    "metadata": {"labels": {"old": null, "new": "2"}},
    "spec": {"taints": [{"key": "b", "effect": "NoExecute"},
                        {"key": "a", "value": "2", "effect": "NoSchedule"}]}})"));
  EXPECT_TRUE(diff->statusPatch().is_null());
  EXPECT_TRUE(NodeDiff::between(onHost, onHost, {"a"}).value().empty());
}

TEST(NodeDiff, RefusesToAddOrRemoveTheHostsMarks) {
  const auto expectRefused = [](std::string_view form, std::string_view key) {
    const json::Value node =
        json::filledIn(form, {{"key", key}, {"map", json::Object{{key, "1"}}}});
    EXPECT_THAT(NodeDiff::between({}, node, {"gpu"}), Fails(Fault::Forbidden, key));
    EXPECT_THAT(NodeDiff::between(node, {}, {"gpu"}), Fails(Fault::Forbidden, key));
  };
  for (const std::string_view key :
       {"node-role.kubernetes.io/master", "x.node-restriction.kubernetes.io/y", "postern/approved",
        "kubernetes.io/hostname", "vcluster.loft.sh/fake-node"}) {
    expectRefused(R"({"metadata": {"labels": "$map"}})", key);
  }
  for (const std::string_view key : {"postern/quarantine", "node-role.kubernetes.io/control-plane",
                                     "node.kubernetes.io/unschedulable", "gpu"}) {
    expectRefused(R"({"spec": {"taints": [{"key": "$key", "effect": "NoSchedule"}]}})", key);
  }
  expectRefused(R"({"status": {"capacity": "$map"}})", "cpu");
}

}  // namespace
}  // namespace postern::tenant::proxy
