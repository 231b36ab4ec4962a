#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "kube/request_info.h"
#include "net/http/message.h"

namespace postern::gateway::shared_watches {

struct Resource {
  auto operator<=>(const Resource&) const = default;

  std::string name;
  std::string group;
};

// What every kubelet or kube-proxy watches alike, and each RESOURCE or RESOURCE.GROUP of the list.
// For "none", nothing.
Result<std::vector<Resource>> sharedResources(const std::vector<std::string>& added);

// Callers who ask the same get the same bytes from the API server.
struct Question {
  auto operator<=>(const Question&) const = default;

  std::string path;
  std::string selectors;  // As a query.
  std::string accept;
};

// A list or a watch, of a form that Kubernetes allows a cache to answer.
struct Read {
  enum class Kind : uint8_t {
    List,           // Of any version from `version` on.
    Watch,          // Of the events after `version`.
    StateAndWatch,  // Begins with an ADDED for each object, of any version.
    StreamingList,  // The same, ended by a bookmark. Only this may be consistent.
  };

  // Nothing for any other request, and wherever the API server's answer is in doubt.
  static std::optional<Read> of(const http::Request& request, const kube::RequestInfo& info,
                                const std::vector<Resource>& shared);

  Question question;
  Kind kind = Kind::List;
  uint64_t version = 0;
  bool takesBookmarks = false;
  bool takesGzip = false;
  std::optional<Duration> timeout;
  bool isConsistent = false;
};

}  // namespace postern::gateway::shared_watches
