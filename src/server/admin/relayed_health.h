#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kube/api.h"
#include "routing/directory.h"

// Only the server that holds a tunnel knows its streams, round trip and bytes. They change too
// often to announce, so the others ask when they show nodes. All of it runs on the control loop.
namespace postern::admin {

constexpr std::string_view kHealthLinkPath = "/postern/v1/link/health";

class RelayedHealth {
 public:
  using ByNode = std::map<std::string, tunnel::Dialer::Health>;
  using NodesByServer = std::map<std::string, std::vector<std::string>>;
  using FindServer = std::function<std::optional<kube::Api>(const std::string& server)>;

  static constexpr Duration kTimeToAnswer = 500ms;
  // Or a list would wait for a silent server again with each few nodes.
  static constexpr Duration kPauseAfterFailure = 5s;

  explicit RelayedHealth(FindServer find) : find_(std::move(find)) {}

  // With one call to each server, all at once. Those of a server that fails are left out.
  Task<ByNode> of(NodesByServer wanted);

 private:
  Task<> ask(std::string server, std::vector<std::string> nodes, ByNode& found);

  FindServer find_;
  std::map<std::string, Clock::time_point> pausedUntil_;
};

// The holder's answer.
Task<Result<json::Value>> describeHeldHealth(const routing::Directory& directory,
                                             json::Value request);

}  // namespace postern::admin
