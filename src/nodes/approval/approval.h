#pragma once

#include "nodes/approval/run.h"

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
