#include "net/http/proxy.h"

#include <algorithm>
#include <cstdlib>

#include "base/text.h"

namespace postern::http {
namespace {

bool exempts(std::string_view entry, const HostPort& target) {
  if (entry == "*") return true;
  const auto address = target.ip();
  if (const auto range = Cidr::parse(entry)) return address && range->contains(*address);
  if (const auto single = Ip::parse(entry)) return single == address;

  if (entry.starts_with("*.")) entry.remove_prefix(1);
  const bool subdomainsOnly = entry.starts_with('.');
  if (subdomainsOnly) entry.remove_prefix(1);
  auto rule = HostPort::parse(entry);
  if (!rule) rule = HostPort::parse(fmt::format("{}:{}", entry, target.port));
  if (!rule || rule->port != target.port) return false;
  return (!subdomainsOnly && target.host == rule->host) ||
         (!address && target.host.ends_with("." + rule->host));
}

std::string_view variable(const char* upper, const char* lower) {
  for (const char* name : {upper, lower}) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return {};
}

}  // namespace

Result<std::optional<Url>> chooseProxy(const HostPort& target, std::string_view httpsProxy,
                                       std::string_view noProxy) {
  httpsProxy = trim(httpsProxy);
  const auto exempt = [&](std::string_view entry) { return exempts(entry, target); };
  if (httpsProxy.empty() || std::ranges::any_of(splitList(noProxy), exempt)) return std::nullopt;
  const auto proxy =
      Url::parse(httpsProxy.contains("://") ? httpsProxy : "http://" + std::string(httpsProxy));
  if (!proxy) return proxy.error().within("HTTPS_PROXY");
  return *proxy;
}

Result<std::optional<Url>> proxyFromEnvironment(const HostPort& target) {
  return chooseProxy(target, variable("HTTPS_PROXY", "https_proxy"),
                     variable("NO_PROXY", "no_proxy"));
}

}  // namespace postern::http
