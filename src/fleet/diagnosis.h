#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "fleet/history.h"
#include "fleet/outages.h"
#include "kube/objects.h"

namespace postern::fleet {

enum class Health : uint8_t {
  Down,     // It should have a tunnel, and has none.
  Unwell,   // It is reached, and something else is wrong.
  Waiting,  // For an administrator, or for a machine that has been approved.
  Ok,
  Retired,  // Its name is revoked or free, so nothing is expected of it.
};
std::string_view nameOf(Health health);

// What a node is diagnosed by.
struct Facts {
  std::string_view name;
  std::string_view state;  // As `node list` has it.
  std::string_view via;    // "direct" if it needs no tunnel.
  bool isConnected = false;
  std::string_view absence;  // The directory's words for why it has no tunnel.
  std::optional<WallTime> waitingSince;
  std::optional<WallTime> expires;  // Its first certificate.
  const kube::Node& object;
  const History& history;
  const Outages& outages;
};

// The status page, `node list`, `doctor` and the alerts all show this, and judge nothing of their
// own. docs/reference/diagnostics.md lists the causes.
struct Diagnosis {
  [[nodiscard]] json::Object toJson() const;
  // For a metric's label: it holds nothing that a node chose, or that changes while the cause
  // lasts.
  [[nodiscard]] std::string_view fixedSummary() const { return gist.empty() ? summary : gist; }

  Health health = Health::Ok;
  std::string_view cause;  // A fixed word, for programs. Empty if it is ok.
  std::string summary;
  std::string next;
  std::optional<WallTime> since;
  std::optional<Outage> outage;
  std::string_view gist;  // The summary without its particulars, if it has any.
};

Diagnosis diagnose(const Facts& node);
// Every `cause` that it may give.
std::vector<std::string_view> allCauses();

// Now, while it is connected. Nothing if it is not known.
std::optional<WallTime> lastSeen(const History& history, bool isConnected);
// Of its agent, when that last said.
std::string_view versionIn(const History& history);
// Newest first, for people.
json::Array describe(const History& history);

}  // namespace postern::fleet
