#include "base/cores.h"

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <thread>

#include "base/file.h"
#include "base/text.h"

namespace postern {
namespace {

// "max" and -1 both mean that there is none.
std::optional<size_t> quotaInCores(std::string_view quota, std::string_view period) {
  const uint64_t allowed = parseNumber<uint64_t>(trim(quota)).value_or(0);
  const uint64_t every = parseNumber<uint64_t>(trim(period)).value_or(0);
  if (allowed == 0 || every == 0) return std::nullopt;
  return (allowed - 1) / every + 1;
}

size_t coresInAffinityMask() {
  cpu_set_t mask;
  if (::sched_getaffinity(0, sizeof(mask), &mask) != 0) return std::thread::hardware_concurrency();
  return static_cast<size_t>(CPU_COUNT(&mask));
}

}  // namespace

std::optional<size_t> coresInQuota(const std::function<std::string(const std::string&)>& read) {
  const auto quotaIn = [&](bool isV2, std::string_view group) {
    const std::string folder =
        (isV2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu") + std::string(group);
    if (!isV2)
      return quotaInCores(read(folder + "/cpu.cfs_quota_us"), read(folder + "/cpu.cfs_period_us"));
    const std::string both = read(folder + "/cpu.max");
    const auto parts = cut(both, " ");
    return parts ? quotaInCores(parts->first, parts->second) : std::nullopt;
  };
  std::optional<size_t> tightest;
  const std::string memberships = read("/proc/self/cgroup");
  // Each line is NUMBER:CONTROLLERS:PATH, with no controllers for v2.
  for (const std::string_view line : splitList(memberships, '\n')) {
    const auto numbered = cut(line, ":");
    const auto entry = numbered ? cut(numbered->second, ":") : std::nullopt;
    if (!entry || !entry->second.starts_with('/')) continue;
    const bool isV2 = entry->first.empty();
    if (!isV2 && std::ranges::count(splitList(entry->first), "cpu") == 0) continue;
    // A container may see its own group at the top, under a path that names it as the host does.
    for (std::string_view group = entry->second;; group = group.substr(0, group.rfind('/'))) {
      const auto cores = quotaIn(isV2, group);
      if (cores) tightest = std::min(*cores, tightest.value_or(*cores));
      if (group.empty()) break;
    }
  }
  return tightest;
}

size_t usableCores() {
  const size_t inMask = std::max<size_t>(coresInAffinityMask(), 1);
  const auto read = [](const std::string& path) { return readFile(path).value_or(""); };
  return std::min(inMask, coresInQuota(read).value_or(inMask));
}

}  // namespace postern
