#pragma once

#include <memory>
#include <string>
#include <utility>

#include "cli/admin_client.h"

namespace postern::cli {

// Opens streams to one target. While any is open, it logs that their node is away, and that it is
// back: once each way, however many there are.
class AnnouncingDialer {
 public:
  struct Connection {
    std::unique_ptr<Stream> stream;
    std::shared_ptr<Task<>> announcing;  // Null if the stream would not be resumed.
  };

  AnnouncingDialer(AdminClient& client, HostPort target)
      : client_(client), target_(std::move(target)) {}

  Task<Result<Connection>> dial();

 private:
  AdminClient& client_;
  HostPort target_;
  std::string node_;  // Of the newest stream. A pod's address may pass to another node.
  std::weak_ptr<Task<>> announcing_;
};

}  // namespace postern::cli
