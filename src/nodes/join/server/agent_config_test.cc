#include "nodes/join/server/agent_config.h"

#include "base/testing.h"
#include "nodes/join/protocol.h"

namespace postern::join {
namespace {

Result<json::Object> configGiven(std::string_view given) {
  const routing::Policy policy{.serviceRanges = {cidr("10.96.0.0/12"), cidr("fd43::/112")},
                               .podRanges = {cidr("10.42.0.0/16"), cidr("fd42::/56")}};
  return agentConfig(policy, {9345, 6443}, json::parse(given).value());
}

TEST(AgentConfig, HasRangesAsGoWritesThem) {
  const json::Value config = configGiven("null").value();
  EXPECT_EQ(json::serialize(json::at(config, "/ServiceIPRange")),
            R"({"IP":"10.96.0.0","Mask":"//AAAA=="})");
  EXPECT_EQ(rangesUnder(config, "ClusterIPRange"),
            (std::vector{cidr("10.42.0.0/16"), cidr("fd42::/56")}));
  EXPECT_EQ(json::text(config, "/ClusterDNS"), "10.96.0.10");
}

TEST(AgentConfig, KeepsTheUsersFieldsButForThePortsAndTheMode) {
  const json::Value config =
      configGiven(R"({"FlannelBackend":"vxlan","SupervisorPort":1,"EgressSelectorMode":"cluster"})")
          .value();
  EXPECT_EQ(json::text(config, "/FlannelBackend"), "vxlan");
  EXPECT_EQ(json::number(config, "/SupervisorPort"), 9345);
  EXPECT_EQ(json::text(config, "/EgressSelectorMode"), "pod");
}

TEST(AgentConfig, RefusesAFileThatDisagreesWithTheServer) {
  EXPECT_THAT(configGiven(R"({"ServiceIPRange":{"IP":"10.43.0.0","Mask":"//8AAA=="}})"),
              Fails(Fault::Invalid, "10.43.0.0/16; give the server that --service-cidr"));
  EXPECT_THAT(configGiven(R"({"ClusterDomain":"other"})"),
              Fails(Fault::Invalid, "--cluster-domain"));
}

TEST(AgentConfig, RefusesTheEmbeddedRegistry) {
  EXPECT_THAT(configGiven(R"({"EmbeddedRegistry":true})"),
              Fails(Fault::Invalid, "set EmbeddedRegistry to false"));
  EXPECT_THAT(configGiven(R"({"EmbeddedRegistry":false})"), Succeeds());
}

TEST(AgentConfig, RangesOfOtherFamiliesAreRefusedOnlyWithAFileForK3ssAgents) {
  const Cidr four = cidr("10.42.0.0/16");
  const Cidr six = cidr("fd42::/56");
  for (const std::vector<Cidr>& pods : {std::vector{four}, {six}, {six, four}}) {
    const routing::Policy policy{.serviceRanges = {cidr("10.96.0.0/12"), cidr("fd43::/112")},
                                 .podRanges = pods};
    EXPECT_THAT(agentConfig(policy, {}, json::Object()), Fails(Fault::Invalid, "IP families"));
    EXPECT_THAT(agentConfig(policy, {}, nullptr), Succeeds());
  }
}

}  // namespace
}  // namespace postern::join
