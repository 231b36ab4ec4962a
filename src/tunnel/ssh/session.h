#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "async/helper_pool.h"
#include "net/network.h"
#include "tunnel/ssh/connection.h"
#include "tunnel/ssh/settings.h"
#include "tunnel/tunnel.h"

namespace postern::tunnel::ssh {

// One connection to a node, from its dial to its end. It may be made on any loop, and must then be
// used and destroyed on one.
class Session {
 public:
  // All that it refers to must outlive it. `disk` reads and writes the known hosts.
  Session(const Settings& settings, const ClientKey& key, Network& network, HelperPool& disk,
          std::string node, HostPort address);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // Dials, checks the host's key and logs in. The error names the stage that failed.
  Task<Result<std::shared_ptr<Tunnel>>> open();
  // Once it is open: carries streams until the connection ends, and says why it did.
  Task<Error> run();

 private:
  Task<Result<std::unique_ptr<Connection>>> connect(std::string_view& stage);
  Task<Error> watchHealth();
  Task<Result<>> fetchHealthUrl();

  const Settings& settings_;
  const ClientKey& key_;
  Network& network_;
  HelperPool& disk_;
  std::string node_;
  HostPort address_;
  std::unique_ptr<Connection> connection_;
  std::shared_ptr<Tunnel> tunnel_;
};

}  // namespace postern::tunnel::ssh
