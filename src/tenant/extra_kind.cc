#include "tenant/extra_kind.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace postern::tenant {
namespace {

// A copy of these would run pods or grant rights behind the syncer's back, or be synced twice.
constexpr auto kReservedGroups = std::to_array<std::string_view>(
    {"admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io", "apps",
     "autoscaling", "batch", "discovery.k8s.io", "networking.k8s.io", "node.k8s.io", "policy",
     "rbac.authorization.k8s.io", "scheduling.k8s.io"});

}  // namespace

Result<ExtraKind> ExtraKind::parse(const std::string& text) {
  const std::vector<std::string_view> parts = splitAt(text, '/');
  const auto isName = [](std::string_view part) { return isDnsName(lowerCase(part)); };
  const auto resource = parts.size() == 3 ? cut(parts[0], ".") : std::nullopt;
  if (!resource || !std::ranges::all_of(parts, isName))
    return fail(Fault::Invalid, "\"{}\" is not PLURAL.GROUP/VERSION/KIND", printable(text, 80));
  const auto [plural, group] = *resource;
  if (std::ranges::count(kReservedGroups, group) > 0 || parts[0] == "storageclasses.storage.k8s.io")
    return fail(Fault::Invalid, "{} cannot be synced by configuration", parts[0]);
  return ExtraKind{std::string(plural), std::string(group), std::string(parts[1]),
                   std::string(parts[2]), fmt::format("/apis/{}/{}", group, parts[1])};
}

}  // namespace postern::tenant
