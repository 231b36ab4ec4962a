#pragma once

#include <optional>

#include "agent/config.h"
#include "cli/doctor/report.h"

namespace postern::doctor {

// The steps for the pod network, DNS and metrics, from the node itself and with its kubelet's
// credentials. Nothing if it has not joined, or if its server has neither of those options.
Task<std::optional<Report>> checkOwnNetwork(agent::Config config, agent::Server server);

}  // namespace postern::doctor
