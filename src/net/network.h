#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "async/helper_pool.h"
#include "base/address.h"
#include "net/socket.h"

namespace postern {

// Looks names up and dials them, from any loop. Nothing is cached, so a retry sees new answers.
class Network {
 public:
  Task<Result<std::vector<Ip>>> resolve(std::string host);

  // Tries each of the host's addresses. `largestSegment` limits TCP's segments, both ways, unless
  // it is zero.
  Task<Result<std::unique_ptr<Socket>>> dial(HostPort target,
                                             std::optional<uint16_t> largestSegment = {});
  static Task<Result<std::unique_ptr<Socket>>> dial(std::vector<Ip> addresses, uint16_t port,
                                                    uint16_t largestSegment = 0);

  // For later dials by name that give no limit of their own.
  void limitSegments(uint16_t largest) { largestSegment_ = largest; }

 private:
  HelperPool lookups_{"name look-ups", 4, 256};
  std::atomic<uint16_t> largestSegment_ = 0;
};

}  // namespace postern
