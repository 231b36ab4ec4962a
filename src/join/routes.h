#pragma once

#include <string>
#include <vector>

#include "auth/router.h"
#include "join/registrar.h"
#include "tunnel/switchboard.h"

namespace postern::join {

constexpr std::string_view kRegisterPath = "/postern/v1/register";

// k3s's routes for agents, under /v1-PROGRAM, and Postern's for a kubelet that needs no token.
// They may be served on any loop.
std::vector<auth::Route> routes(Registrar& registrar, const tunnel::Switchboard& switchboard,
                                const std::string& program);

}  // namespace postern::join
