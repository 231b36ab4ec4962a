#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "base/time.h"
#include "kube/kubeconfig.h"

namespace postern::host {

constexpr size_t kLongestDetail = 2048;

// What the checks have to work with.
struct CheckEnvironment {
  bool isRoot = false;
  std::string wayToRoot;  // What to tell a caller whose check needs it.
  std::optional<Result<kube::Kubeconfig>> agentsKubelet;
  std::string blackHole;  // What the agent has found of its link, if anything.
};

// One entry of a request. docs/reference/approval.md has the kinds.
class Check {
 public:
  explicit Check(const json::Value& entry) : entry_(entry), kind_(json::text(entry, "/kind")) {}

  [[nodiscard]] bool provesIdentity() const { return kind_ == "identity"; }
  [[nodiscard]] bool changesHost() const;
  // Why there is nothing for it to do on this host, or else nothing.
  [[nodiscard]] std::string_view whyNeedless() const;
  [[nodiscard]] Duration timeLimit() const;

  // What it saw, or why it fails.
  [[nodiscard]] Result<std::string> run(const CheckEnvironment& environment) const;

 private:
  [[nodiscard]] std::string text(std::string_view key) const;
  [[nodiscard]] Result<std::string> runRestriction(const CheckEnvironment& environment) const;
  [[nodiscard]] Result<std::string> runFirewall() const;

  const json::Value& entry_;
  std::string kind_;
};

}  // namespace postern::host
