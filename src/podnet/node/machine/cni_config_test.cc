#include "podnet/node/machine/cni_config.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/file.h"
#include "base/json.h"
#include "base/testing.h"

namespace postern::podnet {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class CniConfig : public ::testing::Test {
 protected:
  Result<> write(const char* range) { return writeCniConfig(folder_, {*Cidr::parse(range)}); }
  json::Value written() { return json::parse(readFile(ours_).value()).value(); }

  TemporaryFolder parent_;
  std::string folder_ = parent_ / "net.d";
  std::string ours_ = folder_ + "/10-postern.conflist";
};

TEST_F(CniConfig, EachRangeIsAPoolWithADefaultRoute) {
  ASSERT_TRUE(writeCniConfig(folder_, {*Cidr::parse("10.42.1.0/24"), *Cidr::parse("fd42::/64")}));
  const json::Value config = written();
  EXPECT_EQ(json::serialize(json::at(config, "/plugins/0/ipam/ranges")),
            R"([[{"subnet":"10.42.1.0/24"}],[{"subnet":"fd42::/64"}]])");
  EXPECT_EQ(json::serialize(json::at(config, "/plugins/0/ipam/routes")),
            R"([{"dst":"0.0.0.0/0"},{"dst":"::/0"}])");
  EXPECT_EQ(json::text(config, "/plugins/1/type"), "portmap");
}

TEST_F(CniConfig, ANewRangeKeepsThePluginsThatTheUserChained) {
  ASSERT_TRUE(write("10.42.1.0/24"));
  json::Value edited = written();
  edited.at("plugins").as_array().emplace_back(json::Object{{"type", "bandwidth"}});
  const std::string text = "  " + json::serialize(edited);
  ASSERT_TRUE(writeFile(ours_, text));
  ASSERT_TRUE(write("10.42.1.0/24"));
  EXPECT_EQ(readFile(ours_), text);

  ASSERT_TRUE(write("10.42.2.0/24"));
  EXPECT_EQ(json::text(written(), "/plugins/0/ipam/ranges/0/0/subnet"), "10.42.2.0/24");
  EXPECT_EQ(json::text(written(), "/plugins/2/type"), "bandwidth");
}

TEST_F(CniConfig, AnotherNetworkIsNamedAndNotOutranked) {
  ASSERT_TRUE(writeFile(folder_ + "/99-loopback.conf", R"({"type":"loopback"})"));
  ASSERT_TRUE(writeFile(folder_ + "/calico-kubeconfig", "apiVersion: v1"));
  ASSERT_TRUE(writeFile(folder_ + "/20-flannel.conflist", R"({"name":"cbr0","plugins":[{}]})"));
  EXPECT_THAT(otherNetworksIn(folder_).value(), ElementsAre(folder_ + "/20-flannel.conflist"));
  EXPECT_THAT(write("10.42.1.0/24").error().message, HasSubstr("20-flannel.conflist"));
  EXPECT_FALSE(pathExists(ours_));
}

TEST_F(CniConfig, AFileOfOurNameThatIsNotOursIsNeitherReplacedNorRemoved) {
  for (const char* text : {R"({"name":"mine","plugins":[{}]})", R"({"name":"postern")"}) {
    ASSERT_TRUE(writeFile(ours_, text));
    EXPECT_THAT(write("10.42.1.0/24").error().message, HasSubstr(ours_));
    EXPECT_TRUE(removeCniConfig(folder_));
    EXPECT_EQ(readFile(ours_), text);
  }
}

}  // namespace
}  // namespace postern::podnet
