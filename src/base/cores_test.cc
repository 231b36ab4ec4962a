#include "base/cores.h"

#include <map>
#include <optional>
#include <string>

#include "base/testing.h"

namespace postern {
namespace {

std::optional<size_t> quotaGiven(std::map<std::string, std::string> files) {
  return coresInQuota([&](const std::string& path) { return files[path]; });
}

TEST(Cores, TheTightestQuotaAboveTheProcessCountsRoundedUp) {
  EXPECT_EQ(quotaGiven({{"/proc/self/cgroup", "0::/a.slice/b/c\n"},
                        {"/sys/fs/cgroup/a.slice/b/c/cpu.max", "max 100000\n"},
                        {"/sys/fs/cgroup/a.slice/b/cpu.max", "800000 100000\n"},
                        {"/sys/fs/cgroup/a.slice/cpu.max", "250000 100000\n"}}),
            3U);
  EXPECT_EQ(
      quotaGiven({{"/proc/self/cgroup", "0::/\n"}, {"/sys/fs/cgroup/cpu.max", "1000 100000\n"}}),
      1U);
}

TEST(Cores, AVersion1ContainerFindsItsQuotaAtTheTop) {
  EXPECT_EQ(quotaGiven({{"/proc/self/cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/1f\n0::/\n"},
                        {"/sys/fs/cgroup/cpu/x/cpu.cfs_quota_us", "100000\n"},
                        {"/sys/fs/cgroup/cpu/x/cpu.cfs_period_us", "100000\n"},
                        {"/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n"},
                        {"/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            2U);
}

TEST(Cores, NoQuotaIsNoLimit) {
  EXPECT_EQ(quotaGiven({}), std::nullopt);
  EXPECT_EQ(quotaGiven({{"/proc/self/cgroup", "1:cpu:/\n"},
                        {"/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
                        {"/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            std::nullopt);
}

}  // namespace
}  // namespace postern
