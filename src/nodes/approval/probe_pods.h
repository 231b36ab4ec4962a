#pragma once

#include "nodes/approval/objects.h"

// Waiting on a probe's pod. An error says what the kubelet last said of it.
namespace postern::approval {

// Until its containers have started, whether or not they have ended since.
Task<Result<>> untilStarted(kube::Api& api, ObjectName pod, Duration longest);
// Until it has ended well, and gives its log.
Task<Result<std::string>> outputOf(kube::Api& api, ObjectName pod, Duration longest);

}  // namespace postern::approval
