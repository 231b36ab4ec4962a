// The variables that a kubelet gives a container for each Service, made for the tenant's Services.

#include <algorithm>

#include "base/text.h"
#include "tenant/sync/pod/references.h"
#include "tenant/sync/pod/spec.h"

namespace postern::tenant::sync {
namespace {

std::string asVariable(std::string name) {
  for (char& letter : name) letter = letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  return name;
}

void addVariablesOf(const std::string& name, const Inventory::Service& service, kube::Labels& all) {
  if (service.address.empty() || service.ports.empty()) return;
  const std::string stem = asVariable(name);
  all[stem + "_SERVICE_HOST"] = service.address;
  for (const auto& port : service.ports) {
    const std::string number = std::to_string(port.number);
    const std::string protocol = lowerCase(port.protocol);
    const std::string url =
        protocol + "://" + HostPort{service.address, static_cast<uint16_t>(port.number)}.text();
    if (&port == &service.ports.front()) {
      all[stem + "_SERVICE_PORT"] = number;
      all[stem + "_PORT"] = url;
    }
    if (!port.name.empty()) all[stem + "_SERVICE_PORT_" + asVariable(port.name)] = number;
    const std::string link = fmt::format("{}_PORT_{}_{}", stem, number, port.protocol);
    all[link] = url;
    all[link + "_PROTO"] = protocol;
    all[link + "_PORT"] = number;
    all[link + "_ADDR"] = service.address;
  }
}

}  // namespace

void addServiceVariables(json::Value& spec, const std::string& inNamespace,
                         const PodInputs& inputs) {
  kube::Labels variables;
  if (json::flag(spec, "/enableServiceLinks")) {
    const auto& services = inputs.services;
    for (auto it = services.lower_bound({inNamespace, ""});
         it != services.end() && it->first.inNamespace == inNamespace; ++it) {
      addVariablesOf(it->first.name, it->second, variables);
    }
  }
  // These hide the host's, which its kubelet gives every container.
  addVariablesOf("kubernetes", {inputs.apiAddress, {{"https", "TCP", 443}}}, variables);

  forEachContainer(spec, [&](json::Value& container) {
    std::set<std::string> own;
    const auto given = inputs.ownVariables.find(json::text(container, "/name"));
    if (given != inputs.ownVariables.end()) own = given->second;
    for (const json::Value& variable : json::items(container, "/env"))
      own.insert(json::text(variable, "/name"));
    json::Array added;
    for (const auto& [name, value] : variables) {
      if (!own.contains(name)) added.push_back(json::Object{{"name", name}, {"value", value}});
    }
    prependTo(container, "/env", std::move(added));
  });
}

}  // namespace postern::tenant::sync
