#include "nodes/approval/targets.h"

namespace postern::approval {

std::vector<TargetName> probedTargetsOf(const Profile& profile) {
  std::vector<TargetName> all = profile.probes.open;
  all.insert(all.end(), profile.probes.closed.begin(), profile.probes.closed.end());
  if (profile.probes.gate) all.push_back(*profile.probes.gate);
  return all;
}

std::vector<Target> targetsAt(const std::string& name, const std::vector<std::string>& addresses,
                              uint16_t port) {
  std::vector<Target> targets;
  for (const std::string& text : addresses) {
    const auto address = Ip::parse(text);
    if (!address) continue;
    const char* family = address->isV4() ? " over IPv4" : " over IPv6";
    targets.push_back({targets.empty() ? name : name + family, {address->text(), port}});
  }
  return targets;
}

Task<Result<Services>> Services::read(kube::Api& api, const Profile& profile) {
  Services services;
  for (const TargetName& target : probedTargetsOf(profile)) {
    if (!target.service) continue;
    CO_TRY(co_await services.fetch(api, *target.service));
    if (services.resolve(target).empty())
      co_return fail(Fault::Invalid, "Service {} has no cluster IP", target.service->text());
    if (services.podPortOf(target).is_null()) {
      co_return fail(Fault::Invalid, "Service {} has no TCP port {}", target.service->text(),
                     target.address.port);
    }
  }
  std::vector<TargetName> ports = profile.probes.closedNodePorts;
  for (const auto& [rule, its] : profile.host.firewall.ports)
    ports.insert(ports.end(), its.begin(), its.end());
  for (const TargetName& port : ports) {
    if (!port.service) continue;
    CO_TRY(co_await services.fetch(api, *port.service));
    if (services.nodePortsOf(port).empty())
      co_return fail(Fault::Invalid, "Service {} has no node port", port.text);
  }
  for (const auto& [rule, addresses] : profile.host.firewall.addresses) {
    for (const TargetName& address : addresses) {
      if (address.service) CO_TRY(co_await services.fetch(api, *address.service));
    }
  }
  co_return services;
}

Task<Result<>> Services::fetch(kube::Api& api, const ObjectName& service) {
  if (specs_.contains(service.text())) co_return {};
  const auto object = co_await api.get(kServices.pathOf(service));
  if (!object) co_return object.error().within("Service {}", service.text());
  specs_[service.text()] = json::at(*object, "/spec");
  co_return {};
}

const json::Value& Services::specOf(const ObjectName& service) const {
  return specs_.at(service.text());
}

std::vector<Target> Services::resolve(const TargetName& target) const {
  if (!target.service) return {{target.text, target.address}};
  return targetsAt(target.text, addressesOf(target), target.address.port);
}

std::vector<uint16_t> Services::nodePortsOf(const TargetName& port) const {
  if (!port.service) return {port.address.port};
  std::vector<uint16_t> ports;
  for (const json::Value& entry : json::items(specOf(*port.service), "/ports")) {
    const auto number = static_cast<uint16_t>(json::number(entry, "/nodePort"));
    if (number != 0) ports.push_back(number);
  }
  return ports;
}

std::vector<std::string> Services::addressesOf(const TargetName& address) const {
  if (!address.service) return {address.text};
  return json::texts(specOf(*address.service), "/clusterIPs");
}

Labels Services::selectorOf(const ObjectName& service) const {
  return labelsAt(specOf(service), "/selector");
}

const json::Value& Services::podPortOf(const TargetName& target) const {
  static const json::Value kNone;
  for (const json::Value& entry : json::items(specOf(target.service.value()), "/ports")) {
    if (json::number(entry, "/port") == target.address.port &&
        json::text(entry, "/protocol") == "TCP") {
      return json::at(entry, "/targetPort");
    }
  }
  return kNone;
}

std::vector<std::string> Services::names() const {
  std::vector<std::string> all;
  all.reserve(specs_.size());
  for (const auto& [name, spec] : specs_) all.push_back(name);
  return all;
}

}  // namespace postern::approval
