#include "tunnel/egress_mode.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace postern::tunnel {
namespace {

constexpr std::array<std::string_view, 4> kModeNames{"disabled", "agent", "pod", "cluster"};

}  // namespace

Result<EgressMode> parseEgressMode(std::string_view name) {
  const auto* found = std::ranges::find(kModeNames, name);
  if (found != kModeNames.end()) return static_cast<EgressMode>(found - kModeNames.begin());
  return fail(Fault::Invalid, "\"{}\" is not disabled, agent, pod or cluster", printable(name, 40));
}

std::string_view nameOf(EgressMode mode) { return kModeNames[std::to_underlying(mode)]; }

std::string egressLabel(std::string_view program) {
  return fmt::format("egress.{}.io/cluster", program);
}

}  // namespace postern::tunnel
