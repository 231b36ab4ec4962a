#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "tenant/kept_claims.h"

namespace postern::cli {

// `tenant claims` and `tenant delete-claim`.
std::vector<Command> tenantClaimCommands();

std::string renderClaims(const std::vector<tenant::HostClaim>& claims);

}  // namespace postern::cli
