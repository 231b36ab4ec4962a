#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/address.h"

// podnet/ carries pods' IP packets between nodes, after RFC 9484. Each node's agent reads them from
// a TUN device, in node/, and a server's workers pass them from tunnel to tunnel, in server/. A TCP
// segment of up to 64 KiB travels whole, and is split, if at all, by the kernel that delivers it.
namespace postern::podnet {

// A view of an IP packet whose headers have been checked.
struct Packet {
  // A datagram is this context id, a virtio-net header as a TUN device has it, and the packet.
  static constexpr char kContext = 2;
  static constexpr size_t kOffloadHeaderSize = 10;

  // Nothing unless a kernel can be trusted to read the same addresses from it.
  static std::optional<Packet> in(std::string_view datagram);

  // The same for the packets of one connection, in one direction.
  [[nodiscard]] uint32_t flow() const;

  Ip source;
  Ip destination;
  uint8_t protocol;            // For IPv6, that of the first header after its own.
  bool isFragment;             // For IPv4.
  std::string_view forDevice;  // The offload header and the packet.
  std::string_view ip;
  std::string_view payload;
};

}  // namespace postern::podnet
