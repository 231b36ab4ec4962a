#include "routing/policy.h"

#include <algorithm>

#include "base/text.h"

namespace postern::routing {
namespace {

// With room for the suffix of its Secret's name.
constexpr size_t kLongestNodeName = 235;

bool anyNames(const std::vector<std::string>& patterns, std::string_view name) {
  return std::ranges::any_of(patterns, [&](std::string_view pattern) {
    return pattern.starts_with('*') ? name.ends_with(pattern.substr(1)) : name == pattern;
  });
}

}  // namespace

Result<> Policy::vetNodeName(const std::string& name) const {
  if (!isDnsName(name) || name.size() > kLongestNodeName) {
    return fail(Fault::Invalid,
                "\"{}\" is not a node name: use at most {} lower-case letters, digits, hyphens and "
                "dots",
                printable(name, 80), kLongestNodeName);
  }
  const auto taken = [&](std::string_view by) {
    return fail(Fault::Forbidden,
                "no node may be named {}, which is {}; choose another --node-name", name, by);
  };
  if (const auto address = Ip::parse(name)) {
    const bool isClusters =
        address->isMachineLocal() || std::ranges::count(serverAddresses, *address) > 0 ||
        anyContains(serviceRanges, *address) || anyContains(podRanges, *address);
    return isClusters ? taken("an address of the server, a Service or a pod") : Result<>();
  }
  if (anyNames(serverNames, name)) return taken("a name of the server");
  if (anyNames({"*.svc", "*.pod", "*." + clusterDomain}, name)) {
    return taken("a name that the cluster gives to Services and pods");
  }
  return {};
}

Result<> Policy::vetDirect(const Ip& address) const {
  if (!address.isMachineLocal() || anyContains(directRanges, address)) return {};
  return fail(
      Fault::Forbidden,
      "{} is a loopback or link-local address, which the server dials only if --direct-cidr "
      "lists it",
      address.text());
}

bool Policy::mayLookUp(const std::string& name) const { return anyNames(directNames, name); }

}  // namespace postern::routing
