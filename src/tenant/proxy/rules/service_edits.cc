#include "tenant/proxy/rules/service_edits.h"

#include <algorithm>
#include <array>

#include "base/json_edit.h"
#include "base/text.h"
#include "kube/yaml.h"

namespace postern::tenant::proxy {
namespace {

// It is parsed on the loop.
constexpr size_t kLongestYaml = size_t{64} << 10;

// The YAML reader gives every scalar as text. These are the fields of a Service that are not. A
// port's name has a letter, so a targetPort of digits is a number.
constexpr auto kTypedFields = std::to_array<std::string_view>(
    {"/metadata/generation", "/metadata/ownerReferences/*/blockOwnerDeletion",
     "/metadata/ownerReferences/*/controller", "/spec/allocateLoadBalancerNodePorts",
     "/spec/healthCheckNodePort", "/spec/ports/*/nodePort", "/spec/ports/*/port",
     "/spec/ports/*/targetPort", "/spec/publishNotReadyAddresses",
     "/spec/sessionAffinityConfig/clientIP/timeoutSeconds"});

void giveType(json::Value& scalar) {
  const std::string text = lowerCase(json::text(scalar, ""));
  if (const auto number = parseNumber<int64_t>(text)) {
    scalar = *number;
  } else if (text == "true" || text == "false") {
    scalar = text == "true";
  }
}

// As managed fields name an item of spec.ports.
std::string keyOfPort(const json::Value& port) {
  const std::string protocol = json::text(port, "/protocol");
  return fmt::format(R"(k:{{"port":{},"protocol":"{}"}})", json::number(port, "/port"),
                     protocol.empty() ? "TCP" : protocol);
}

const json::Value& portLike(const json::Value& service, const json::Value& port) {
  static const json::Value kNone;
  const json::Array& ports = json::items(service, "/spec/ports");
  const auto* found = std::ranges::find(ports, keyOfPort(port), keyOfPort);
  return found != ports.end() ? *found : kNone;
}

bool isManaged(const json::Value& service, const std::string& inSpec) {
  return std::ranges::any_of(json::items(service, "/metadata/managedFields"),
                             [&](const json::Value& entry) {
                               return !json::at(entry, "/fieldsV1/f:spec/" + inSpec).is_null();
                             });
}

}  // namespace

bool needsAddresses(const json::Value& tried) {
  return json::text(tried, "/spec/type") != "ExternalName" &&
         json::text(tried, "/spec/clusterIP") != "None";
}

json::Value serviceInYaml(std::string_view text) {
  if (text.size() > kLongestYaml) return nullptr;
  json::Value service = kube::parseYaml(text).value_or(nullptr);
  if (!service.is_object()) return nullptr;
  for (const std::string_view field : kTypedFields) json::forEach(service, field, giveType);
  return service;
}

bool isSameTrial(json::Value one, json::Value other) {
  for (json::Value* tried : {&one, &other}) {
    json::remove(*tried, {"/metadata/uid", "/metadata/creationTimestamp", "/metadata/managedFields",
                          "/spec/clusterIP", "/spec/clusterIPs"});
  }
  return one == other;
}

Result<json::Value> wishedService(json::Value tried, const json::Value& applied) {
  // An apply also manages the fields that it leaves empty, as charts often do.
  const bool applies = applied.is_object();
  const bool choseAddress =
      applies ? !json::text(applied, "/spec/clusterIP").empty() ||
                    !json::text(applied, "/spec/clusterIPs/0").empty()
              : isManaged(tried, "f:clusterIP") || isManaged(tried, "f:clusterIPs");
  if (choseAddress) {
    return fail(Fault::Invalid,
                "spec.clusterIP cannot be chosen in a virtual cluster, since the host allocates "
                "it; leave it out, or make it None");
  }
  json::remove(tried, {"/spec/clusterIP", "/spec/clusterIPs"});
  if (applies ? json::number(applied, "/spec/healthCheckNodePort") == 0
              : !isManaged(tried, "f:healthCheckNodePort")) {
    json::remove(tried, {"/spec/healthCheckNodePort"});
  }
  json::forEach(tried, "/spec/ports/*", [&](json::Value& port) {
    const bool chosePort = applies ? json::number(portLike(applied, port), "/nodePort") != 0
                                   : isManaged(tried, "f:ports/" + keyOfPort(port) + "/f:nodePort");
    if (!chosePort) json::remove(port, {"/nodePort"});
  });
  json::remove(tried, {"/metadata/managedFields"});
  return tried;
}

void addAllocations(json::Value& service, const json::Value& reserved) {
  json::copy(reserved, service,
             {"/spec/clusterIP", "/spec/clusterIPs", "/spec/healthCheckNodePort"});
  json::forEach(service, "/spec/ports/*", [&](json::Value& port) {
    json::copy(portLike(reserved, port), port, {"/nodePort"});
  });
}

json::Value mergePatch(const json::Value& from, const json::Value& to) {
  if (!from.is_object() || !to.is_object()) return to;
  json::Object patch;
  for (const auto& entry : from.get_object()) {
    if (!to.get_object().contains(entry.key())) patch[entry.key()] = nullptr;
  }
  for (const auto& entry : to.get_object()) {
    const json::Value* old = from.get_object().if_contains(entry.key());
    if (old == nullptr) {
      patch[entry.key()] = entry.value();
    } else if (*old != entry.value()) {
      patch[entry.key()] = mergePatch(*old, entry.value());
    }
  }
  return patch;
}

}  // namespace postern::tenant::proxy
