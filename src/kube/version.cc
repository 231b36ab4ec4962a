#include "kube/version.h"

#include <cstdint>

#include "base/text.h"

namespace postern::kube {

Result<int> minorOf(std::string_view version) {
  const auto parts = splitAt(version, '.');
  const auto minor = parts.size() > 1 ? parseNumber<uint16_t>(parts[1]) : std::nullopt;
  if (minor && (parts[0] == "v1" || parts[0] == "1")) return *minor;
  return fail(Fault::Invalid, "\"{}\" is not a version of Kubernetes", printable(version, 80));
}

}  // namespace postern::kube
