#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/address.h"
#include "io/helper_pool.h"
#include "io/socket.h"

namespace postern {

// Looks names up and dials them, from any loop. Nothing is cached, so a retry sees new answers.
class Network {
 public:
  Task<Result<std::vector<Ip>>> resolve(std::string host);

  // Tries each of the host's addresses.
  Task<Result<std::unique_ptr<Socket>>> dial(HostPort target);
  static Task<Result<std::unique_ptr<Socket>>> dial(std::vector<Ip> addresses, uint16_t port);

 private:
  HelperPool lookups_{"name look-ups", 4, 256};
};

}  // namespace postern
