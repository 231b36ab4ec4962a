#pragma once

#include "nodes/approval/objects.h"

namespace postern::approval {

struct Target {
  std::string name;
  HostPort address;
};

// One for each of a Service's addresses. The second has its family in its name.
std::vector<Target> targetsAt(const std::string& name, const std::vector<std::string>& addresses,
                              uint16_t port);

// The Services that a profile names, by which its targets become addresses.
class Services {
 public:
  // Fails unless each exists, with the port that is asked of it.
  static Task<Result<Services>> read(kube::Api& api, const Profile& profile);

  [[nodiscard]] std::vector<Target> resolve(const TargetName& target) const;
  // A port as it is, or a Service's node ports.
  [[nodiscard]] std::vector<uint16_t> nodePortsOf(const TargetName& port) const;
  // An address as it is, or a Service's cluster IPs.
  [[nodiscard]] std::vector<std::string> addressesOf(const TargetName& address) const;
  [[nodiscard]] Labels selectorOf(const ObjectName& service) const;
  // The number or the name of the pods' port behind a Service's.
  [[nodiscard]] const json::Value& podPortOf(const TargetName& target) const;

  [[nodiscard]] std::vector<std::string> names() const;

 private:
  Task<Result<>> fetch(kube::Api& api, const ObjectName& service);
  [[nodiscard]] const json::Value& specOf(const ObjectName& service) const;

  std::map<std::string, json::Value> specs_;
};

// The targets of a profile's probes, but for node ports.
std::vector<TargetName> probedTargetsOf(const Profile& profile);

}  // namespace postern::approval
