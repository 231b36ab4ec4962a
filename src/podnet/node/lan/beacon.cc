#include "podnet/node/lan/beacon.h"

#include <cstdint>

#include "base/crypto.h"
#include "base/text.h"

namespace postern::podnet::lan {
namespace {

// Then come the name's length in a byte, the name, and the signature.
constexpr std::string_view kBeaconMark = "postern1";
constexpr size_t kBeforeName = kBeaconMark.size() + 1;
constexpr size_t kSignatureSize = 16;
static_assert(kBeforeName + UINT8_MAX + kSignatureSize <= kLargestBeacon);

}  // namespace

std::string beaconOf(std::string_view node, const Ip& source, std::string_view secret) {
  std::string beacon(kBeaconMark);
  beacon.append(1, static_cast<char>(node.size())).append(node);
  const std::string signature = hmacBytes("SHA256", secret, beacon + std::string(source.bytes()));
  return beacon.append(signature, 0, kSignatureSize);
}

size_t sizeOfBeacon(std::string_view start) {
  if (start.size() < kBeforeName || !start.starts_with(kBeaconMark)) return kBeforeName;
  return kBeforeName + static_cast<uint8_t>(start[kBeaconMark.size()]) + kSignatureSize;
}

Result<std::string> senderOfBeacon(std::string_view beacon, const Ip& source,
                                   std::string_view secret) {
  if (!beacon.starts_with(kBeaconMark) || beacon.size() != sizeOfBeacon(beacon))
    return fail(Fault::Invalid, "it sent no beacon");
  std::string node(beacon.substr(kBeforeName, beacon.size() - kBeforeName - kSignatureSize));
  if (!isDnsName(node)) return fail(Fault::Invalid, "its beacon names no node");
  if (!secretsEqual(beacon, beaconOf(node, source, secret)))
    return fail(Fault::Unauthenticated, "its beacon is of another cluster, or another address");
  return node;
}

}  // namespace postern::podnet::lan
