#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

// The few messages of CRI's runtime.v1 that Postern needs, each in its gRPC frame.
namespace postern::host::cri {

// RemoveImage, ImageStatus and PullImage all take this: an ImageSpec, as the first field.
std::string requestFor(std::string_view image);
// For StopPodSandbox and RemovePodSandbox.
std::string requestForPod(std::string_view id);
// For Status.
std::string verboseRequest();
std::string emptyRequest();

// A response's first field: ImageStatus's Image, or PullImage's reference. Nothing if it is unset.
Result<std::optional<std::string>> firstFieldOf(std::string_view response);
// Of ListPodSandbox's response.
Result<std::vector<std::string>> podIdsIn(std::string_view response);
// Of Status's: one entry of its map `info`, or else nothing.
Result<std::string> infoIn(std::string_view response, std::string_view key);
// Of RuntimeConfig's: whether the cgroup driver is systemd.
Result<bool> namesSystemdDriver(std::string_view response);

}  // namespace postern::host::cri
