#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "async/loop.h"
#include "base/descriptor.h"
#include "net/stream.h"
#include "podnet/node/lan/subnets.h"

// The system calls of a LAN. Unlike those in net/, they name an interface.
namespace postern::podnet::lan {

struct Origin {
  Ip address;
  uint32_t interface;  // Zero if it is not known.
};

// The UDP port, in one family.
class BeaconSocket {
 public:
  struct Heard {
    std::string bytes;
    Origin origin;
  };

  static Result<std::unique_ptr<BeaconSocket>> open(int family, uint16_t port);
  BeaconSocket(Descriptor descriptor, uint16_t port);

  // To every machine on that wire, in a way that no router passes on. It may be lost.
  void broadcast(const Subnet& subnet, std::string beacon) const;
  Task<Heard> receive();

 private:
  [[nodiscard]] std::optional<Heard> receiveNow() const;

  Descriptor descriptor_;
  uint16_t port_;
  Signal readable_;
  EventHandle event_;
};

// By TCP, and through no router. It returns at once, and the first write waits for the answer.
Result<std::unique_ptr<Stream>> dialOnLink(const Subnet& subnet, const Ip& address, uint16_t port);

// Nothing if the caller has gone.
std::optional<Origin> originOfCall(const Descriptor& connection);

}  // namespace postern::podnet::lan
