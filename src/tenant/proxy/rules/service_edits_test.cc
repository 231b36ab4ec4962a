#include "tenant/proxy/rules/service_edits.h"

#include "base/json_edit.h"
#include "base/testing.h"

namespace postern::tenant::proxy {
namespace {

json::Value serviceIn(std::string_view text) { return json::parse(text).value(); }

constexpr std::string_view kTried = R"({
  "metadata": {"managedFields": [{"fieldsV1": {"f:spec": {"f:ports": {
    "k:{\"port\":53,\"protocol\":\"UDP\"}": {"f:nodePort": {}}}}}}]},
  "spec": {"clusterIP": "10.0.0.0", "clusterIPs": ["10.0.0.0"], "healthCheckNodePort": 30002,
           "ports": [{"port": 53, "protocol": "TCP", "nodePort": 30000},
                     {"port": 53, "protocol": "UDP", "nodePort": 30053}]}})";

TEST(ServiceEdits, KeepsOnlyTheNodePortsThatTheUserChose) {
  EXPECT_EQ(wishedService(serviceIn(kTried), nullptr).value(), serviceIn(R"({"metadata": {},
    "spec": {"ports": [{"port": 53, "protocol": "TCP"},
                       {"port": 53, "protocol": "UDP", "nodePort": 30053}]}})"));
}

TEST(ServiceEdits, ReadsAnApplysChoicesFromItsBody) {
  const json::Value applied = serviceIn(R"({"spec": {"clusterIP": "", "ports": [
    {"port": 53, "protocol": "UDP", "nodePort": null}, {"port": 53, "nodePort": 30000}]}})");
  EXPECT_EQ(json::at(wishedService(serviceIn(kTried), applied).value(), "/spec"),
            serviceIn(R"({"ports": [{"port": 53, "protocol": "TCP", "nodePort": 30000},
                                    {"port": 53, "protocol": "UDP"}]})"));
  EXPECT_THAT(wishedService(serviceIn(kTried), serviceIn(R"({"spec": {"clusterIPs": ["::1"]}})")),
              Fails(Fault::Invalid, "the host allocates"));
}

TEST(ServiceEdits, AddsAllocationsByPortAndProtocol) {
  json::Value applied = serviceIn(R"({"spec": {"ports": [{"port": 53, "name": "tcp"}]}})");
  addAllocations(applied, serviceIn(kTried));
  EXPECT_EQ(applied, serviceIn(R"({"spec": {
    "clusterIP": "10.0.0.0", "clusterIPs": ["10.0.0.0"], "healthCheckNodePort": 30002,
    "ports": [{"port": 53, "name": "tcp", "nodePort": 30000}]}})"));
}

TEST(ServiceEdits, ReadsYamlWithAServicesTypes) {
  EXPECT_EQ(serviceInYaml(R"(
metadata: {labels: {tier: "1", live: "true"}}
spec:
  publishNotReadyAddresses: true
  ports:
  - {name: "80", port: 80, targetPort: 8080, nodePort: null}
  - {port: 443, targetPort: https}
)"),
            serviceIn(R"({"metadata": {"labels": {"tier": "1", "live": "true"}},
    "spec": {"publishNotReadyAddresses": true, "ports": [
      {"name": "80", "port": 80, "targetPort": 8080, "nodePort": null},
      {"port": 443, "targetPort": "https"}]}})"));
  for (const std::string& text :
       {std::string("[a"), std::string("word"), "kind: " + std::string(size_t{64} << 10, 'a')})
    EXPECT_TRUE(serviceInYaml(text).is_null());
}

TEST(ServiceEdits, TrialsDifferOnlyByWhatTheUserWrote) {
  json::Value other = serviceIn(kTried);
  json::put(other, "/metadata/uid", "2");
  EXPECT_TRUE(isSameTrial(serviceIn(kTried), other));
  json::put(other, "/spec/ports/0/port", 43);
  EXPECT_FALSE(isSameTrial(serviceIn(kTried), other));
}

TEST(ServiceEdits, MakesAMergePatch) {
  EXPECT_EQ(mergePatch(serviceIn(R"({"a": {"b": 1, "c": 2}, "d": [1], "e": 1})"),
                       serviceIn(R"({"a": {"b": 1, "f": 3}, "d": [2], "e": 1})")),
            serviceIn(R"({"a": {"c": null, "f": 3}, "d": [2]})"));
}

}  // namespace
}  // namespace postern::tenant::proxy
