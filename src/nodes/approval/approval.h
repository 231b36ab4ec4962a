#pragma once

#include "nodes/approval/run.h"

// nodes/approval/ runs the checks of `postern node approve`, which keep workloads off a new node
// until it has proved fit for them. A Profile says what to check: the Node object, the host (host/)
// and the pod network (probe/). They run in the administrator's command, with their rights. The
// server's part is only to hold the machine back meanwhile (server/).

namespace postern::approval {

struct Request {
  std::string node;
  Profile profile;
  bool isDryRun = false;
  OpenInspector openInspector;
};

// Quarantines the node, checks it, and approves it if nothing fails. Says whether it did. When
// `interrupted` opens it stops, and still cleans up: so this must not be cancelled.
Task<bool> approve(kube::Api& api, const Request& request, Latch& interrupted, Report& report);

// Refuses a profile whose checks take an image that it lacks.
Result<> checkHasImage(const Profile& profile);

}  // namespace postern::approval
