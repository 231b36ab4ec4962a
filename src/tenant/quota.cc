#include "tenant/quota.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/json_edit.h"
#include "base/text.h"
#include "kube/quantity.h"
#include "kube/selectors.h"

namespace postern::tenant {
namespace {

// A pebibyte. The sum of many still fits.
constexpr double kLargestAmount = 0x1p50;

constexpr auto kCountedResources = std::to_array<std::string_view>(
    {"persistentvolumeclaims", "pods", "services", "services.loadbalancers", "services.nodeports"});

bool isCpu(std::string_view resource) { return resource == "cpu" || resource.ends_with(".cpu"); }

Amounts amountsIn(const json::Value& holder) {
  Amounts amounts;
  for (const std::string bound : {"requests", "limits"}) {
    for (const auto& [resource, quantity] : kube::labelsAt(holder, "/resources/" + bound))
      amounts[fmt::format("{}.{}", bound, resource)] = amountOf(resource, quantity);
  }
  return amounts;
}

// As the scheduler counts: an init container runs beside only the sidecars before it.
Amounts usageOfPod(const json::Value& pod) {
  const std::string phase = json::text(pod, "/status/phase");
  if (phase == "Succeeded" || phase == "Failed") return {};
  Amounts lasting;
  Amounts peak = amountsIn(json::at(pod, "/spec"));
  for (const std::string_view list : {"/spec/initContainers", "/spec/containers"}) {
    for (const json::Value& container : json::items(pod, list)) {
      const bool lasts =
          list == "/spec/containers" || json::text(container, "/restartPolicy") == "Always";
      for (const auto& [resource, amount] : amountsIn(container)) {
        peak[resource] = std::max(peak[resource], lasting[resource] + amount);
        if (lasts) lasting[resource] += amount;
      }
    }
  }
  peak["pods"] = 1;
  return peak;
}

Amounts usageOfService(const json::Value& spec) {
  const std::string type = json::text(spec, "/type");
  const bool allocates = json::at(spec, "/allocateLoadBalancerNodePorts") != json::Value(false);
  Amounts usage{{"services", 1}};
  if (type == "LoadBalancer") usage["services.loadbalancers"] = 1;
  if (type != "LoadBalancer" && type != "NodePort") return usage;
  usage["services.nodeports"] = std::ranges::count_if(
      json::items(spec, "/ports"),
      [&](const json::Value& port) { return allocates || json::number(port, "/nodePort") != 0; });
  return usage;
}

}  // namespace

Result<kube::Labels> parseQuantities(const std::vector<std::string>& entries) {
  kube::Labels quantities;
  for (const std::string& entry : entries) {
    const auto parts = cut(entry, "=");
    if (!parts || !kube::isLabelKey(parts->first) || !kube::parseQuantity(parts->second))
      return fail(Fault::Invalid, "\"{}\" is not RESOURCE=QUANTITY", printable(entry, 80));
    quantities[std::string(parts->first)] = parts->second;
  }
  return quantities;
}

Result<Amounts> parseQuota(const std::vector<std::string>& entries) {
  TRY_ASSIGN(const kube::Labels quantities, parseQuantities(entries));
  Amounts quota;
  for (const auto& [resource, quantity] : quantities) {
    if (!resource.starts_with("requests.") && !resource.starts_with("limits.") &&
        std::ranges::count(kCountedResources, resource) == 0) {
      return fail(Fault::Invalid, "{} is none of: requests.RESOURCE, limits.RESOURCE, {}", resource,
                  joinWith({kCountedResources.begin(), kCountedResources.end()}, ", "));
    }
    quota[resource] = amountOf(resource, quantity);
  }
  return quota;
}

int64_t amountOf(std::string_view resource, std::string_view quantity) {
  const double amount = kube::parseQuantity(quantity).value_or(0) * (isCpu(resource) ? 1000 : 1);
  return std::llround(std::min(amount, kLargestAmount));
}

std::string formatAmount(std::string_view resource, int64_t amount) {
  if (isCpu(resource))
    return amount % 1000 == 0 ? std::to_string(amount / 1000) : fmt::format("{}m", amount);
  std::string_view suffix;
  for (const std::string_view next : {"Ki", "Mi", "Gi", "Ti"}) {
    if (amount == 0 || amount % 1024 != 0) break;
    amount /= 1024;
    suffix = next;
  }
  return fmt::format("{}{}", amount, suffix);
}

Amounts usageOf(kube::Kind kind, const json::Value& object) {
  if (kind == kube::kPods) return usageOfPod(object);
  if (kind == kube::kServices) return usageOfService(json::at(object, "/spec"));
  if (kind != kube::kClaims) return {};
  const std::string size = json::text(object, "/spec/resources/requests/storage");
  return {{"persistentvolumeclaims", 1}, {"requests.storage", amountOf("storage", size)}};
}

// Unlike a LimitRange, it raises a limit to the request, where that would refuse the pod.
void addDefaultResources(json::Value& spec, const TenantSpec& tenantSpec) {
  const kube::Labels requests = parseQuantities(tenantSpec.defaultRequests).value();
  const kube::Labels limits = parseQuantities(tenantSpec.defaultLimits).value();
  const auto complete = [&](json::Value& container) {
    kube::Labels itsRequests = kube::labelsAt(container, "/resources/requests");
    kube::Labels itsLimits = kube::labelsAt(container, "/resources/limits");
    itsRequests.insert(itsLimits.begin(), itsLimits.end());
    itsRequests.insert(requests.begin(), requests.end());
    for (const auto& [resource, limit] : limits) {
      const std::string& request = itsRequests.try_emplace(resource, limit).first->second;
      itsLimits.try_emplace(
          resource, amountOf(resource, request) > amountOf(resource, limit) ? request : limit);
    }
    if (!itsRequests.empty())
      json::put(container, "/resources/requests", kube::toJson(itsRequests));
    if (!itsLimits.empty()) json::put(container, "/resources/limits", kube::toJson(itsLimits));
  };
  json::forEach(spec, "/initContainers/*", complete);
  json::forEach(spec, "/containers/*", complete);
}

}  // namespace postern::tenant
