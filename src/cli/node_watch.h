#pragma once

#include "cli/node_selection.h"

namespace postern::cli {

// Prints the selected nodes, and then each that changes, as a row or a line of JSON. It outlasts
// the server's restarts, and ends only with a failure.
Task<Result<json::Value>> watchNodes(kube::Api& api, NodeSelection selection, bool asJson);

}  // namespace postern::cli
