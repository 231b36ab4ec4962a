#include "podnet/node/lan/beacon.h"

#include <string>

#include "base/encoding.h"
#include "base/testing.h"

namespace postern::podnet::lan {
namespace {

TEST(Beacon, NamesItsNode) {
  for (const std::string& node : {std::string("a"), std::string("till-2.shop.example")}) {
    for (const Ip& source : {ip("192.168.1.10"), ip("fe80::1")})
      EXPECT_EQ(senderOfBeacon(beaconOf(node, source, "secret"), source, "secret").value(), node);
  }
}

// Agents of different releases share a LAN.
TEST(Beacon, IsAsTheManualSays) {
  EXPECT_EQ(beaconOf("till", ip("192.168.1.10"), "secret"),
            "postern1\x04till" + fromHex("6585462c17ed538c7cfefe6f79c665af").value());
}

TEST(Beacon, IsWorthNothingInAnotherClusterOrFromAnotherAddress) {
  const std::string beacon = beaconOf("till", ip("192.168.1.10"), "secret");
  EXPECT_THAT(senderOfBeacon(beacon, ip("192.168.1.10"), "other"),
              Fails(Fault::Unauthenticated, "another cluster"));
  EXPECT_THAT(senderOfBeacon(beacon, ip("192.168.1.11"), "secret"),
              Fails(Fault::Unauthenticated, "another address"));
}

TEST(Beacon, IsRefusedIfAnyByteIsChangedMissingOrAdded) {
  const Ip source = ip("192.168.1.10");
  const std::string beacon = beaconOf("till", source, "secret");
  for (size_t at = 0; at < beacon.size(); ++at) {
    std::string changed = beacon;
    changed[at] ^= 1;
    EXPECT_FALSE(senderOfBeacon(changed, source, "secret")) << at;
    EXPECT_FALSE(senderOfBeacon(beacon.substr(0, at), source, "secret")) << at;
    EXPECT_GT(sizeOfBeacon(beacon.substr(0, at)), at);
  }
  EXPECT_FALSE(senderOfBeacon(beacon + "x", source, "secret"));
  EXPECT_EQ(sizeOfBeacon(beacon + "x"), beacon.size());
}

TEST(Beacon, MustNameANode) {
  const Ip source = ip("192.168.1.10");
  EXPECT_THAT(senderOfBeacon(beaconOf("a\nb", source, "secret"), source, "secret"),
              Fails(Fault::Invalid, "names no node"));
}

}  // namespace
}  // namespace postern::podnet::lan
