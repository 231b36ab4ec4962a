// What any machine on a node's LAN can send to its agent.

#include "podnet/node/lan/beacon.h"

#include "base/text.h"
#include "target.h"

namespace postern::fuzz {
namespace {

using podnet::lan::beaconOf;
using podnet::lan::senderOfBeacon;
using podnet::lan::sizeOfBeacon;

Ip beaconsSource() { return Ip::parse("192.0.2.7").value(); }

bool checkBeacon(std::string_view input) {
  const size_t size = sizeOfBeacon(input);
  require(size <= podnet::lan::kLargestBeacon);
  // On a stream, what follows it changes nothing.
  require(sizeOfBeacon(input.substr(0, size)) == size);
  // The fuzzer cannot sign, so its input is also tried as a name.
  if (input.size() <= 255) {
    const auto named = senderOfBeacon(beaconOf(input, beaconsSource(), "s"), beaconsSource(), "s");
    require(accepted(named) == isDnsName(input));
  }
  const auto node = senderOfBeacon(input, beaconsSource(), "s");
  if (!accepted(node)) return false;
  require(isDnsName(*node) && input == beaconOf(*node, beaconsSource(), "s"));
  require(!senderOfBeacon(input, Ip::parse("192.0.2.8").value(), "s"));
  require(!senderOfBeacon(input, beaconsSource(), "t"));
  return true;
}

const Target kLanBeacon("lan-beacon", checkBeacon,
                        {beaconOf("a", beaconsSource(), "s"),
                         beaconOf("till-2.shop.example", beaconsSource(), "s")});

}  // namespace
}  // namespace postern::fuzz
