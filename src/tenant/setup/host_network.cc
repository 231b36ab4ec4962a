#include "tenant/setup/host_network.h"

#include <set>

#include "base/text.h"
#include "kube/ip_block.h"
#include "kube/kinds.h"
#include "tenant/isolation.h"

namespace postern::tenant {
namespace {

// Each goes into every policy, which must fit in one object.
constexpr size_t kMostPublicRanges = 10'000;

// Before 1.33 there is no ServiceCIDR, but an API server names a range as it refuses an address
// outside it. The primary range comes first.
Task<Result<std::vector<std::string>>> serviceRangesInRefusals(kube::Api& host) {
  const std::string services = kube::kServices.pathIn("default");
  const auto tryService = [&](json::Object spec) {
    spec["ports"] = json::Array(1, json::Object{{"port", 443}});
    return host.call("POST", services + "?dryRun=All",
                     json::Object{{"metadata", json::Object{{"generateName", "postern-"}}},
                                  {"spec", std::move(spec)}});
  };
  json::Object ofEveryFamily{{"ipFamilyPolicy", "PreferDualStack"}};
  CO_TRY_ASSIGN(const json::Value sample, co_await tryService(std::move(ofEveryFamily)));
  std::vector<std::string> ranges;
  for (const std::string& family : json::texts(sample, "/spec/ipFamilies")) {
    json::Object outside{{"clusterIP", family == "IPv4" ? "192.0.2.0" : "100::1"}};
    const auto answer = co_await tryService(std::move(outside));
    if (answer) co_return fail(Fault::Invalid, "it takes a Service at any address");
    const auto parts = cut(answer.error().message, "The range of valid IPs is ");
    if (!parts) co_return fail(answer.error());
    CO_TRY_ASSIGN(const Cidr range, Cidr::parse(parts->second));
    ranges.push_back(range.text());
  }
  co_return ranges;
}

}  // namespace

Task<Result<HostNetwork>> discoverHostNetwork(kube::Api& host) {
  std::set<HostPort> servers;
  std::set<Cidr> ranges;
  const auto noteAddress = [&](const std::string& text) {
    if (const auto ip = Ip::parse(text)) ranges.insert(kube::rangeOfOne(*ip));
  };
  const auto noteSlice = [&](const json::Value& slice) {
    const auto port = static_cast<uint16_t>(json::number(slice, "/ports/0/port"));
    for (const json::Value& endpoint : json::items(slice, "/endpoints")) {
      servers.insert({json::text(endpoint, "/addresses/0"), port});
      noteAddress(json::text(endpoint, "/addresses/0"));
    }
  };
  const auto noteNode = [&](const json::Value& node) {
    for (const json::Value& address : json::items(node, "/status/addresses"))
      noteAddress(json::text(address, "/address"));
    for (const std::string& text : json::texts(node, "/spec/podCIDRs")) {
      if (const auto range = Cidr::parse(text)) ranges.insert(*range);
    }
  };
  auto listed = co_await kube::forEachObject(
      host, "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices",
      "kubernetes.io/service-name=kubernetes", noteSlice);
  if (listed) listed = co_await kube::forEachObject(host, kube::kNodes.pathIn(""), "", noteNode);
  if (!listed) co_return listed.error().within("reading the host's addresses");
  std::erase_if(ranges, [](const Cidr& range) { return !looksPublic(range); });
  if (ranges.size() > kMostPublicRanges)
    co_return fail(Fault::TooLarge, "the host has over {} public addresses", kMostPublicRanges);
  co_return HostNetwork{{servers.begin(), servers.end()}, {ranges.begin(), ranges.end()}};
}

Task<Result<std::vector<std::string>>> serviceRangesOf(kube::Api& host) {
  const auto found = co_await host.get("/apis/networking.k8s.io/v1/servicecidrs/kubernetes");
  if (found) co_return json::texts(*found, "/spec/cidrs");
  Result<std::vector<std::string>> ranges = fail(found.error());
  if (found.error().fault == Fault::NotFound) ranges = co_await serviceRangesInRefusals(host);
  if (ranges) co_return ranges;
  co_return ranges.error().within("give --service-cidr, since the host does not say it");
}

}  // namespace postern::tenant
