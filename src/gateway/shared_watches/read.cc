#include "gateway/shared_watches/read.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "base/encoding.h"
#include "base/text.h"
#include "net/http/query.h"

namespace postern::gateway::shared_watches {
namespace {

using namespace std::string_view_literals;

constexpr size_t kLongestTarget = 2048;
constexpr size_t kLongestAccept = 256;
constexpr std::array kKnownParameters{"allowWatchBookmarks"sv, "fieldSelector"sv,
                                      "labelSelector"sv,       "limit"sv,
                                      "resourceVersion"sv,     "resourceVersionMatch"sv,
                                      "sendInitialEvents"sv,   "timeout"sv,
                                      "timeoutSeconds"sv,      "watch"sv};

bool hasOnlyKnownParameters(std::string_view target) {
  const auto parts = cut(target, "?");
  std::vector<std::string_view> seen;
  for (const std::string_view pair : splitAt(parts ? parts->second : "", '&')) {
    const std::string_view name = pair.substr(0, pair.find('='));
    if (std::ranges::count(kKnownParameters, name) == 0 || std::ranges::count(seen, name) > 0)
      return false;
    seen.push_back(name);
  }
  return true;
}

// The API server indents its JSON for these.
bool isReadByPerson(std::string_view userAgent) {
  return userAgent.starts_with("curl") || userAgent.starts_with("Wget") ||
         userAgent.starts_with("Mozilla");
}

bool isPlainRequest(const http::Request& request) {
  const http::Headers& headers = request.headers;
  // A parameter of the type asks for a table, say.
  const std::string_view accept = headers.get("accept");
  return request.method == "GET" && !request.body && !headers.has("upgrade") &&
         request.target.size() <= kLongestTarget && !request.path().contains("/watch/") &&
         hasOnlyKnownParameters(request.target) && headers.all("accept").size() <= 1 &&
         accept.size() <= kLongestAccept && !accept.contains(';') &&
         !isReadByPerson(headers.get("user-agent"));
}

// By the tables in Kubernetes' "API concepts". With no version, a read must be consistent.
std::optional<Read::Kind> kindOf(const http::Query& query, bool watches, bool takesBookmarks) {
  using enum Read::Kind;
  const std::string_view version = query.get("resourceVersion").value_or("");
  const std::string_view match = query.get("resourceVersionMatch").value_or("");
  if (const auto initial = query.get("sendInitialEvents")) {
    const bool isStreaming =
        watches && takesBookmarks && initial == "true" && match == "NotOlderThan";
    return isStreaming ? std::optional(StreamingList) : std::nullopt;
  }
  if (version.empty()) return std::nullopt;
  if (watches) {
    // Whether a bookmark ends the state depends on the API server's feature gates.
    if (!match.empty() || (version == "0" && takesBookmarks)) return std::nullopt;
    return version == "0" ? StateAndWatch : Watch;
  }
  // Only at version 0 does the API server ignore a limit.
  const bool isPaged = version != "0" && query.get("limit").value_or("0") != "0";
  return !isPaged && (match.empty() || match == "NotOlderThan") ? std::optional(List)
                                                                : std::nullopt;
}

}  // namespace

Result<std::vector<Resource>> sharedResources(const std::vector<std::string>& added) {
  if (added == std::vector<std::string>{"none"}) return {};
  std::vector<Resource> all{{"services", ""},
                            {"endpointslices", "discovery.k8s.io"},
                            {"servicecidrs", "networking.k8s.io"},
                            {"csidrivers", "storage.k8s.io"},
                            {"runtimeclasses", "node.k8s.io"}};
  for (const std::string& text : added) {
    if (text == "none") return fail(Fault::Invalid, "\"none\" must stand alone");
    if (!isDnsName(text)) {
      return fail(Fault::Invalid,
                  "\"{}\" is not a resource's plural in lower case, with its group, such as "
                  "networkpolicies.networking.k8s.io",
                  printable(text, 80));
    }
    const auto parts = cut(text, ".");
    const Resource one = parts ? Resource{std::string(parts->first), std::string(parts->second)}
                               : Resource{text, ""};
    if (std::ranges::count(all, one) == 0) all.push_back(one);
  }
  return all;
}

std::optional<Read> Read::of(const http::Request& request, const kube::RequestInfo& info,
                             const std::vector<Resource>& shared) {
  const auto isAsked = [&](const Resource& one) {
    return one.name == info.resource && one.group == info.group;
  };
  if ((info.verb != "list" && info.verb != "watch") || !info.subresource.empty() ||
      std::ranges::none_of(shared, isAsked) || !isPlainRequest(request)) {
    return std::nullopt;
  }
  const http::Query query(request.target);
  const std::string_view version = query.get("resourceVersion").value_or("");
  const auto number = parseNumber<uint64_t>(version.empty() ? "0" : version);
  const auto seconds = parseNumber<uint32_t>(query.get("timeoutSeconds").value_or("0"));
  const std::string_view bookmarks = query.get("allowWatchBookmarks").value_or("false");
  const bool takesBookmarks = bookmarks == "true" || bookmarks == "1";
  const auto kind = kindOf(query, info.verb == "watch", takesBookmarks);
  if (!kind || !number || !seconds || (version.size() > 1 && version.starts_with('0')) ||
      !parseNumber<uint32_t>(query.get("limit").value_or("0")) ||
      (!takesBookmarks && bookmarks != "false" && bookmarks != "0")) {
    return std::nullopt;
  }
  return Read{{std::string(request.path()),
               fmt::format("labelSelector={}&fieldSelector={}", percentEncode(info.labelSelector),
                           percentEncode(info.fieldSelector)),
               std::string(request.headers.get("accept"))},
              *kind,
              *number,
              takesBookmarks,
              request.headers.lists("accept-encoding", "gzip"),
              *seconds > 0 ? std::optional<Duration>(*seconds * 1s) : std::nullopt,
              version.empty()};
}

}  // namespace postern::gateway::shared_watches
