#include "nodes/join/server/node_registration.h"

#include <protozero/pbf_writer.hpp>

#include "base/testing.h"

namespace postern::join {
namespace {

std::string protobufOf(std::initializer_list<std::pair<uint32_t, std::string>> fields) {
  std::string message;
  protozero::pbf_writer writer(message);
  for (const auto& [number, bytes] : fields) writer.add_string(number, bytes);
  return message;
}

std::string nodeInProtobuf() {
  const std::string metadata = protobufOf({{1, "shop"}, {11, protobufOf({{1, "a"}, {2, "b"}})}});
  const std::string taint = protobufOf({{1, "c"}, {2, "d"}, {3, "NoSchedule"}});
  const std::string spec = protobufOf({{3, "farm://shop"}, {5, taint}}) + "\x20\x01";
  return std::string("k8s\0", 4) + protobufOf({{1, protobufOf({{1, "v1"}, {2, "Node"}})},
                                               {2, protobufOf({{1, metadata}, {2, spec}})}});
}

TEST(NodeRegistration, IsTheSameInBothEncodings) {
  const std::string inJson = R"({"metadata": {"name": "shop", "labels": {"a": "b"}},
    "spec": {"providerID": "farm://shop", "unschedulable": true,
             "taints": [{"key": "c", "value": "d", "effect": "NoSchedule"}]}})";
  for (const std::string& body : {inJson, nodeInProtobuf()}) {
    const auto found = NodeRegistration::parse(body);
    ASSERT_THAT(found, Succeeds());
    EXPECT_EQ(found->name, "shop");
    EXPECT_EQ(found->providerId, "farm://shop");
    EXPECT_TRUE(found->isUnschedulable);
    EXPECT_EQ(found->labelsAndTaints, kube::LabelsAndTaints::parse({"a=b"}, {"c=d:NoSchedule"}));
  }
}

TEST(NodeRegistration, RefusesDamageAndWhatAKubeletMayNotSet) {
  const std::string whole = nodeInProtobuf();
  EXPECT_THAT(NodeRegistration::parse(whole.substr(0, whole.size() - 3)),
              Fails(Fault::Invalid, "damaged"));
  EXPECT_THAT(
      NodeRegistration::parse(R"({"metadata": {"labels": {"node-role.kubernetes.io/a": ""}}})"),
      Fails(Fault::Forbidden, "may not give itself"));
}

}  // namespace
}  // namespace postern::join
