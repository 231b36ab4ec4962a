#pragma once

#include <array>

#include "auth/credentials/user.h"
#include "kube/request_info.h"

namespace postern::gateway {

enum class Priority : uint8_t {
  LeaderElection,
  Nodes,
  ControlPlane,
  ServiceAccounts,
  Users,
  Anonymous
};

struct PriorityLevel {
  std::string_view name;
  size_t percent;  // Of the seats.
};

// By Priority.
constexpr std::array<PriorityLevel, 6> kPriorityLevels{{
    {"leader-election", 10},
    {"nodes", 25},
    {"control-plane", 20},
    {"service-accounts", 25},
    {"users", 15},
    {"anonymous", 5},
}};

// Nothing for a user who is exempt.
std::optional<Priority> priorityOf(const auth::User& user, const kube::RequestInfo& info);

}  // namespace postern::gateway
