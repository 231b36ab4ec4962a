#include "gateway/proxy_paths.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "base/encoding.h"
#include "base/text.h"

namespace postern::gateway {
namespace {

// Without empty and dot segments, so that it cannot lead above where it is put.
std::string cleanAndEncode(std::string_view decoded) {
  std::vector<std::string> segments;
  for (const std::string_view segment : splitAt(decoded, '/')) {
    if (segment == ".." && !segments.empty()) segments.pop_back();
    if (segment.empty() || segment == "." || segment == "..") continue;
    std::string& encoded = segments.emplace_back();
    for (const char c : segment) {
      const bool goLeavesIt = std::string_view("$&+,:;=@").contains(c);
      encoded += goLeavesIt ? std::string(1, c) : percentEncode({&c, 1});
    }
  }
  if (decoded.ends_with('/')) segments.emplace_back();
  return "/" + joinWith(segments, "/");
}

std::string_view from(std::string_view text, std::string_view anyOf) {
  return text.substr(std::min(text.find_first_of(anyOf), text.size()));
}

}  // namespace

std::string_view nameBehindProxy(std::string_view segment) {
  const auto parts = splitAt(segment, ':');
  return parts.empty() ? "" : parts[parts.size() == 3 ? 1 : 0];
}

std::string targetBehindProxy(std::string_view tail, std::string_view target) {
  return cleanAndEncode(tail).append(from(target, "?"));
}

std::string locationThroughProxy(std::string_view location, std::string_view prefix,
                                 std::string_view backend) {
  std::string_view local = location;
  for (const std::string_view scheme : {"https:", "http:", ""}) {
    const std::string origin = fmt::format("{}//{}/", scheme, backend);
    if (location.starts_with(origin)) local = location.substr(origin.size() - 1);
  }
  const std::string_view query = from(local, "?#");
  const auto path = percentDecode(local.substr(0, local.size() - query.size()));
  if (!local.starts_with('/') || local.starts_with("//") || !path) return std::string(location);
  if (path->starts_with(prefix)) return std::string(local);
  return fmt::format("{}{}{}", prefix, cleanAndEncode(*path), query);
}

}  // namespace postern::gateway
