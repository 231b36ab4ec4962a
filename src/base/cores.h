#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>

namespace postern {

// Blocks. How many cores this process can keep busy, by its affinity mask and its cgroups' quotas.
size_t usableCores();

// The tightest CPU quota of the process's cgroup and those above it, in v1 or v2, rounded up to
// whole cores. `read` gives a file's text, or an empty one.
std::optional<size_t> coresInQuota(const std::function<std::string(const std::string& path)>& read);

}  // namespace postern
