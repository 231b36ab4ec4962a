#include "base/address.h"

#include "base/testing.h"
#include "base/url.h"

namespace postern {
namespace {

TEST(Ip, HasOneValueHoweverItIsSpelled) {
  EXPECT_EQ(ip("::ffff:127.0.0.1"), ip("127.0.0.1"));
  EXPECT_EQ(ip("::ffff:7f00:1").text(), "127.0.0.1");
  EXPECT_EQ(ip("2001:DB8:0::1").text(), "2001:db8::1");
}

TEST(Ip, RefusesSpellingsThatResolversReadDifferently) {
  for (const char* text : {"", "127.1", "0x7f.0.0.1", "010.0.0.1", "2130706433", "fe80::1%lo"}) {
    EXPECT_FALSE(Ip::parse(text)) << text;
  }
  EXPECT_FALSE(Ip::parse(std::string_view("1.2.3.4\0x", 9)));
}

TEST(Ip, KnowsWhatIsLocalToAMachine) {
  for (const char* text : {"127.9.9.9", "::1", "0.0.0.0", "::", "169.254.1.1", "fe80::1",
                           "::ffff:169.254.1.1", "224.0.0.1", "ff02::1"}) {
    EXPECT_TRUE(ip(text).isMachineLocal()) << text;
  }
  for (const char* text : {"10.0.0.1", "192.0.2.1", "2001:db8::1", "fd00::1"}) {
    EXPECT_FALSE(ip(text).isMachineLocal()) << text;
  }
}

TEST(Cidr, ContainsItsOwnFamilyUpToItsEdges) {
  EXPECT_TRUE(cidr("10.42.2.7/23").contains(ip("10.42.3.255")));
  EXPECT_FALSE(cidr("10.42.2.7/23").contains(ip("10.42.4.0")));
  EXPECT_EQ(cidr("10.42.3.7/23").text(), "10.42.2.0/23");
  EXPECT_EQ(cidr("fd00:43::/112").firstHost(), ip("fd00:43::1"));
  EXPECT_FALSE(cidr("::/0").contains(ip("10.0.0.1")));
  EXPECT_FALSE(cidr("0.0.0.0/0").contains(ip("::1")));
  EXPECT_THAT(Cidr::parse("10.0.0.0/33"), Fails(Fault::Invalid, "not a range"));
}

TEST(HostPort, NormalizesAndRoundTrips) {
  EXPECT_EQ(hostPort("Shop-1.Example.:80").text(), "shop-1.example:80");
  EXPECT_EQ(hostPort("[2001:DB8::1]:443").text(), "[2001:db8::1]:443");
  EXPECT_EQ(hostPort("[::ffff:10.0.0.1]:1").text(), "10.0.0.1:1");
}

TEST(HostPort, NamesWhatIsWrong) {
  EXPECT_THAT(HostPort::parse("shop"), Fails(Fault::Invalid, "no port"));
  EXPECT_THAT(HostPort::parse("[::1]"), Fails(Fault::Invalid, "no port"));
  EXPECT_THAT(HostPort::parse("::1:80"), Fails(Fault::Invalid, "brackets"));
  EXPECT_THAT(HostPort::parse("shop:65536"), Fails(Fault::Invalid, "65535"));
  EXPECT_THAT(HostPort::parse("a\r\nb:80"), Fails(Fault::Invalid, "a\\x0d\\x0ab"));
}

TEST(Url, TakesDefaultPortsPrefixesAndIpv6) {
  EXPECT_EQ(Url::parse("HTTPS://[::1]/").value().text(), "https://[::1]:443");
  EXPECT_EQ(Url::parse("https://a:6443/k8s/c1/").value().text(), "https://a:6443/k8s/c1");
}

TEST(Url, TakesWhatKubectlTakes) {
  EXPECT_EQ(Url::parse("https://192.0.2.1.example").value().authority.host, "192.0.2.1.example");
  EXPECT_EQ(Url::parse("http://me:p@ss@proxy").value().userinfo, "me:p@ss");
}

TEST(Url, NeverRepeatsItsPassword) {
  const Url url = Url::parse("http://me:p%40ss@proxy:3128").value();
  EXPECT_EQ(url.userinfo, "me:p@ss");
  EXPECT_EQ(url.text(), "http://proxy:3128");
  for (const char* text : {"me:hunter2@proxy", "http://me:hunter2", "http://me:hunter2/x@proxy"}) {
    EXPECT_THAT(Url::parse(text).error().message, testing::Not(testing::HasSubstr("hunter2")));
  }
}

}  // namespace
}  // namespace postern
