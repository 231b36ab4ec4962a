#include "podnet/node/lan/subnets.h"

#include <net/if.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/testing.h"

namespace postern::podnet::lan {
namespace {

constexpr unsigned kEthernet = IFF_UP | IFF_RUNNING | IFF_BROADCAST | IFF_MULTICAST;

Subnet subnetOn(uint32_t interface, std::string_view text, unsigned flags = kEthernet) {
  return {interface, flags, ip(text.substr(0, text.find('/'))), cidr(text)};
}

Subnets subnetsAmong(const std::vector<Subnet>& all) {
  return {all, {cidr("10.42.0.0/16"), cidr("fd42::/48")}};
}

std::vector<std::string> announcedAmong(const std::vector<Subnet>& all) {
  std::vector<std::string> sources;
  for (const Subnet& one : subnetsAmong(all).toAnnounceOn())
    sources.push_back(one.ownAddress.text());
  return sources;
}

TEST(Subnets, EachOfIpv4GetsOneBeacon) {
  EXPECT_THAT(announcedAmong({subnetOn(2, "192.168.1.10/24"), subnetOn(2, "192.168.1.77/24"),
                              subnetOn(2, "172.16.0.5/16"), subnetOn(2, "fe80::2/64"),
                              subnetOn(3, "192.168.1.11/24")}),
              testing::ElementsAre("192.168.1.10", "172.16.0.5", "192.168.1.11"));
}

TEST(Subnets, WithoutIpv4TheLinkLocalAddressIsUsed) {
  EXPECT_THAT(announcedAmong({subnetOn(2, "2001:db8::2/64"), subnetOn(2, "fe80::2/64")}),
              testing::ElementsAre("fe80::2"));
}

TEST(Subnets, WhatIsNoLanIsLeftOut) {
  EXPECT_EQ(subnetsAmong({
                subnetOn(1, "127.0.0.1/8", IFF_UP | IFF_RUNNING | IFF_LOOPBACK),
                subnetOn(2, "100.64.0.7/10", IFF_UP | IFF_RUNNING | IFF_POINTOPOINT),
                subnetOn(3, "10.43.0.1/16", kEthernet | IFF_NOARP),
                subnetOn(4, "192.168.1.10/24", IFF_UP | IFF_BROADCAST),  // No cable.
                subnetOn(5, "203.0.113.5/32"),
                subnetOn(6, "169.254.3.3/16"),
            }),
            Subnets());
}

TEST(Subnets, PodsBridgesAndVethsAreLeftOut) {
  EXPECT_EQ(subnetsAmong({subnetOn(2, "10.42.1.1/24"), subnetOn(2, "fe80::2/64"),
                          subnetOn(3, "fd42:0:0:1::1/64"), subnetOn(3, "fe80::3/64"),
                          subnetOn(4, "fe80::4/64")}),
            Subnets());
}

TEST(Subnets, OnlyAnAddressOnTheWireThatItCameByIsOnLink) {
  const Subnets subnets = subnetsAmong({subnetOn(2, "192.168.1.10/24"), subnetOn(2, "fe80::2/64"),
                                        subnetOn(3, "10.42.1.1/24"), subnetOn(3, "fe80::3/64")});
  EXPECT_NE(subnets.holding(ip("192.168.1.11"), 2), nullptr);
  EXPECT_NE(subnets.holding(ip("192.168.1.11"), 0), nullptr);
  EXPECT_NE(subnets.holding(ip("fe80::9"), 2), nullptr);
  EXPECT_EQ(subnets.holding(ip("192.168.2.11"), 2), nullptr);
  EXPECT_EQ(subnets.holding(ip("192.168.1.11"), 3), nullptr);
  EXPECT_EQ(subnets.holding(ip("10.42.1.2"), 3), nullptr);
  EXPECT_EQ(subnets.holding(ip("fe80::9"), 3), nullptr);
}

}  // namespace
}  // namespace postern::podnet::lan
