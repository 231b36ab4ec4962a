#include "auth/router.h"

#include "base/text.h"

namespace postern::auth {

std::optional<std::string> matchPath(std::string_view pattern, std::string_view path) {
  std::string argument;
  if (const auto around = cut(pattern, "{name}")) {
    if (!path.starts_with(around->first)) return std::nullopt;
    path.remove_prefix(around->first.size());
    argument = path.substr(0, path.find('/'));
    if (argument.empty()) return std::nullopt;
    path.remove_prefix(argument.size());
    pattern = around->second;
  }
  const bool fits = pattern.ends_with('*') ? path.starts_with(pattern.substr(0, pattern.size() - 1))
                                           : path == pattern;
  return fits ? std::optional(argument) : std::nullopt;
}

const Route* findRoute(const std::vector<Route>& routes, Call& call) {
  const http::Request& request = call.request;
  for (const Route& route : routes) {
    if (route.method != request.method && (route.method != "*" || request.isConnect())) continue;
    auto argument = matchPath(route.path, call.info.path);
    if (!argument) continue;
    call.argument = *std::move(argument);
    return &route;
  }
  return nullptr;
}

}  // namespace postern::auth
