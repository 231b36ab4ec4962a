#pragma once

#include "agent/config.h"
#include "async/task.h"

// agent/ runs on a node, which may be behind NAT. It joins the cluster, keeps a tunnel open to a
// server, and dials the node's kubelet and pods for it. It checks each dial against its own
// DialRules, and does not rely on the server for that.

namespace postern::agent {

// Joins, and then holds a tunnel until it is interrupted. Fails only if the node's files are
// unusable, or if its first join is refused for a reason that waiting will not mend.
Task<Result<>> run(Config config);

// Whether a join that failed so would only fail again.
bool isFinal(const Error& error);

}  // namespace postern::agent
