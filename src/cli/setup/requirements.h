#pragma once

#include <optional>
#include <vector>

#include "cli/doctor/report.h"
#include "cli/setup/facts.h"

namespace postern::setup {

// Everything that a node needs of its machine, whether or not something else is missing. Without
// the server's word, what only its pod network would need is a warning. Does no I/O.
std::vector<doctor::Report::Line> judgeMachine(const Request& request,
                                               const std::optional<Cluster>& cluster,
                                               const Machine& machine);

}  // namespace postern::setup
