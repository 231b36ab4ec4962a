#pragma once

#include <optional>

#include "cli/doctor/report.h"
#include "kube/api.h"

namespace postern::doctor {

// An administrator's ways into the server. All that the doctor does, it does with their rights.
struct AdminAccess {
  using Opened = Task<Result<std::unique_ptr<Stream>>>;

  kube::Api& api;
  std::function<Opened(HostPort)> connect;
  std::function<Opened(std::string node)> inspect;
};

// A node, and what the server said of it.
struct NodeFacts {
  [[nodiscard]] std::string fact(std::string_view pointer) const {
    return json::text(facts, pointer);
  }
  [[nodiscard]] bool has(std::string_view pointer) const { return json::flag(facts, pointer); }

  std::string name;
  std::optional<uint16_t> port;  // To dial in place of the kubelet's.
  json::Value facts;             // From /postern/v1/nodes/NAME/path.
};

// Sends a request for one host check on a stream from `inspect`, and gives the check's line.
Task<Result<json::Value>> askHost(Stream& checks, std::string request);

// Walks the path from the API server to a node. It fails only if the server cannot be asked.
Task<Result<Report>> examineNode(AdminAccess adminAccess, std::string name,
                                 std::optional<uint16_t> port);

}  // namespace postern::doctor
