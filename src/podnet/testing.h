#pragma once

// For tests and fuzz targets alone.

#include <netinet/in.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "podnet/capsule.h"
#include "podnet/packet.h"

namespace postern::podnet {

// A packet, with every field that a test may want to get wrong.
struct Datagram {
  // As a kernel hands over a TCP segment that is still to be split.
  static Datagram segment(std::string_view from, std::string_view to, size_t size) {
    const bool isV4 = !from.contains(':');
    return {.from = from,
            .to = to,
            .payload = std::string(size, 's'),
            .protocol = IPPROTO_TCP,
            .flags = 1,
            .segmentation = static_cast<uint8_t>(isV4 ? 1 : 4),
            .segmentSize = 1400,
            .checksumStart = isV4 ? 20U : 40U,
            .checksumOffset = 16};
  }

  [[nodiscard]] std::string bytes() const {
    const auto big = [](size_t number) { return std::string{char(number >> 8), char(number)}; };
    const auto little = [](size_t number) { return std::string{char(number), char(number >> 8)}; };
    const Ip source = Ip::parse(from).value();
    std::string all{Packet::kContext, char(flags), char(segmentation)};
    all += little(headersSize) + little(segmentSize) + little(checksumStart);
    all += little(checksumOffset);
    if (source.isV4()) {
      all += big(0x4500) + big(20 + payload.size()) + big(0) + big(fragment);
      all += std::string{64, char(protocol)} + big(0);
    } else {
      all += big(0x6000) + big(0) + big(payload.size()) + std::string{char(protocol), 64};
    }
    return all.append(source.bytes()).append(Ip::parse(to).value().bytes()).append(payload);
  }
  [[nodiscard]] std::string capsule() const {
    return std::string(Capsule::of(Capsule::kDatagram, bytes()).view());
  }

  std::string_view from;
  std::string_view to;
  std::string payload = "payload!";
  uint8_t protocol = IPPROTO_UDP;
  size_t fragment = 0;
  uint8_t flags = 0;
  uint8_t segmentation = 0;
  size_t headersSize = 0;
  size_t segmentSize = 0;
  size_t checksumStart = 0;
  size_t checksumOffset = 0;
};

// "SOURCE>DESTINATION PAYLOAD", with "unreachable" for that payload.
inline std::string describe(std::string_view datagram) {
  const Packet packet = Packet::in(datagram).value();
  const bool isError = packet.protocol == IPPROTO_ICMP || packet.protocol == IPPROTO_ICMPV6;
  return fmt::format("{}>{} {}", packet.source.text(), packet.destination.text(),
                     isError ? "unreachable" : packet.payload);
}

}  // namespace postern::podnet
