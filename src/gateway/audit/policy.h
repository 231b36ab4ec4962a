#pragma once

#include <bitset>

#include "auth/credentials/user.h"
#include "kube/request_info.h"
#include "kube/yaml_keys.h"

namespace postern::gateway::audit {

enum class Level : uint8_t { None, Metadata, Request, RequestResponse };
enum class Stage : uint8_t { RequestReceived, ResponseStarted, ResponseComplete, Panic };

using Names = std::array<std::string_view, 4>;
constexpr Names kLevelNames{"None", "Metadata", "Request", "RequestResponse"};
constexpr Names kStageNames{"RequestReceived", "ResponseStarted", "ResponseComplete", "Panic"};

// How much of one request is logged.
struct Coverage {
  Level level = Level::None;
  std::bitset<kStageNames.size()> omittedStages;
  bool omitsManagedFields = false;
};

// An audit.k8s.io/v1 Policy. Does no I/O.
struct Policy {
  using Texts = std::vector<std::string>;

  struct Resources {
    std::string group;
    Texts resources;
    Texts names;
  };
  // An empty list matches anything.
  struct Rule {
    Coverage coverage;
    Texts users;
    Texts groups;
    Texts verbs;
    Texts namespaces;
    std::vector<Resources> resources;
    Texts paths;
  };

  // From YAML, whose scalars are all text.
  static Result<Policy> parse(const json::Value& document, const kube::KeyLines& lines = {});
  static Policy ofAllMetadata() { return {{Rule{{Level::Metadata}}}}; }

  // By the first rule that matches.
  [[nodiscard]] Coverage coverageOf(const auth::User& user, const kube::RequestInfo& info) const;

  std::vector<Rule> rules;
};

}  // namespace postern::gateway::audit
