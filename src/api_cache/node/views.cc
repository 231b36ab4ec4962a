#include "api_cache/node/views.h"

#include <algorithm>
#include <utility>

#include "api_cache/objects.h"

namespace postern::api_cache {
namespace {

constexpr size_t kMostUnsentStatuses = 4096;

bool isKind(const Type& type, std::string_view apiVersion, std::string_view kind) {
  return type.encoding == Encoding::Protobuf && type.apiVersion == apiVersion && type.kind == kind;
}

}  // namespace

void Views::leadPodsTo(const std::optional<HostPort>& address) {
  if (std::exchange(address_, address) != address) noteChange();
}

void Views::noteUnsentStatus(const json::Value& patch) {
  const std::string uid = json::text(patch, "/metadata/uid");
  if (uid.empty() || (statuses_.size() >= kMostUnsentStatuses && !statuses_.contains(uid))) return;
  PodStatus status{.noted = Clock::now()};
  for (const json::Value& each : json::items(patch, "/status/podIPs")) {
    const auto address = Ip::parse(json::text(each, "/ip"));
    if (address && json::text(each, "/$patch") != "delete") status.addresses.push_back(*address);
  }
  for (const json::Value& condition : json::items(patch, "/status/conditions")) {
    const std::string value = json::text(condition, "/status");
    if (json::text(condition, "/type") == "Ready" && !value.empty())
      status.isReady = value == "True";
  }
  const PodStatus before = std::exchange(statuses_[uid], status);
  if (before.addresses != status.addresses || before.isReady != status.isReady) noteChange();
}

void Views::forgetUnsentStatusesBefore(Clock::time_point time) {
  if (std::erase_if(statuses_, [&](const auto& pod) { return pod.second.noted <= time; }) > 0)
    noteChange();
}

void Views::forgetUnsentStatus(const std::string& podUid) {
  if (statuses_.erase(podUid) > 0) noteChange();
}

void Views::noteChange() {
  ++version_;
  changed_.notify();
}

bool Views::mayChange(const Type& type, bool isForKubelet) const {
  if (isKind(type, "discovery.k8s.io/v1", "EndpointSlice")) return !statuses_.empty();
  return isForKubelet && (isKind(type, "v1", "ConfigMap") || isKind(type, "v1", "Service"));
}

std::optional<std::string> Views::of(const Type& type, bool isForKubelet,
                                     const Object& object) const {
  if (!mayChange(type, isForKubelet)) return std::nullopt;
  if (type.kind == "Service") {
    if (object.key != "default/kubernetes" || !address_) return std::nullopt;
    return ofService(object.bytes);
  }
  if (type.kind == "ConfigMap") {
    if (!object.key.ends_with("/kube-root-ca.crt")) return std::nullopt;
    return ofRootCa(object.bytes);
  }
  const bool isV4 = protobuf::at(object.bytes, {4}) == "IPv4";
  std::string slice = protobuf::edited(
      object.bytes, 2, [&](std::string_view endpoint) { return ofEndpoint(endpoint, isV4); });
  return slice != object.bytes ? std::optional(std::move(slice)) : std::nullopt;
}

// In its spec, 1 is `ports` and their 3 `port`; 3 is `clusterIP`, and 18 `clusterIPs`.
std::string Views::ofService(std::string_view service) const {
  using namespace protobuf;
  const HostPort& address = address_.value();
  return edited(service, 2, [&](std::string_view spec) {
    const std::string ported = edited(spec, 1, [&](std::string_view port) {
      return with(port, 3, numberField(3, address.port));
    });
    return with(with(ported, 3, field(3, address.host)), 18, field(18, address.host));
  });
}

// 2 is `data`, whose entries have a key and a value.
std::string Views::ofRootCa(std::string_view configMap) const {
  using namespace protobuf;
  return edited(configMap, 2, [&](std::string_view entry) {
    if (at(entry, {1}) != "ca.crt") return std::string(entry);
    return with(entry, 2, field(2, fmt::format("{}\n{}", at(entry, {2}), authorityPem_)));
  });
}

// 1 is `addresses`; 2 is `conditions`, with `ready`, `serving` and `terminating`; 4 is `targetRef`.
std::string Views::ofEndpoint(std::string_view endpoint, bool isV4) const {
  using namespace protobuf;
  std::string text(endpoint);
  const auto found = statuses_.find(at(endpoint, {4, 4}));
  if (found == statuses_.end()) return text;
  const auto& [addresses, isReady, noted] = found->second;
  if (const auto own = std::ranges::find(addresses, isV4, &Ip::isV4); own != addresses.end())
    text = with(text, 1, field(1, own->text()));
  // With publishNotReadyAddresses, or as it terminates, `ready` does not follow `serving`.
  const std::string_view conditions = at(endpoint, {2});
  const auto has = [&](uint32_t number) { return conditions.contains(numberField(number, 1)); };
  if (!isReady || has(3) || has(1) != has(2)) return text;
  const uint64_t value = *isReady ? 1 : 0;
  return with(text, 2, field(2, numberField(1, value) + numberField(2, value) + numberField(3, 0)));
}

std::string withVersion(std::string_view object, uint64_t version) {
  using namespace protobuf;
  return edited(object, 1, [&](std::string_view metadata) {
    return with(metadata, 6, field(6, std::to_string(version)));
  });
}

}  // namespace postern::api_cache
