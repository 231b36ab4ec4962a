#include "auth/router.h"

#include <algorithm>

namespace postern::auth {
namespace {

// A request for the API server passes every other route, and its first letter rules most out.
bool beginsOtherwise(std::string_view pattern, std::string_view path) {
  return pattern.size() > 1 && path.size() > 1 && pattern[1] != path[1] && pattern[1] != '{' &&
         pattern[1] != '*';
}

}  // namespace

std::optional<std::string> matchPath(std::string_view pattern, std::string_view path) {
  const auto dropCommonStart = [&] {
    const auto [inPattern, inPath] = std::ranges::mismatch(
        pattern, path,
        [](char wanted, char got) { return wanted == got && got != '{' && got != '*'; });
    pattern = {inPattern, pattern.end()};
    path = {inPath, path.end()};
  };
  constexpr std::string_view kName = "{name}";
  std::string_view argument;
  dropCommonStart();
  if (pattern.starts_with(kName)) {
    argument = path.substr(0, path.find('/'));
    if (argument.empty()) return std::nullopt;
    pattern.remove_prefix(kName.size());
    path.remove_prefix(argument.size());
    dropCommonStart();
  }
  const bool fits = pattern == "*" || (pattern.empty() && path.empty());
  return fits ? std::optional<std::string>(argument) : std::nullopt;
}

const Route* findRoute(const std::vector<Route>& routes, Call& call) {
  const http::Request& request = call.request;
  for (const Route& route : routes) {
    if (beginsOtherwise(route.path, call.info.path)) continue;
    auto argument = matchPath(route.path, call.info.path);
    if (!argument) continue;
    if (route.method != request.method && (route.method != "*" || request.isConnect())) continue;
    call.argument = *std::move(argument);
    return &route;
  }
  return nullptr;
}

}  // namespace postern::auth
