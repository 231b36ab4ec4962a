#pragma once

#include "nodes/approval/run.h"

// The temporary objects of a run's network probes. These only describe them.
namespace postern::approval {

enum class Role : uint8_t {
  Echo,      // Stands for a workload that is dialled.
  Positive,  // Dials with no limits, and so shows what is up.
  Negative,  // Dials as a workload.
};

class ProbeObjects {
 public:
  explicit ProbeObjects(const Run& run) : run_(run) {}

  [[nodiscard]] ObjectName nameFor(std::string_view suffix) const;
  [[nodiscard]] Labels labelsOf(Role role, const ObjectName& pod) const;
  // On the candidate's echo pod. The negative pod may reach it, which shows that it has a network.
  [[nodiscard]] uint16_t controlPort() const;

  [[nodiscard]] json::Value echoPod(const ObjectName& name, const std::string& node) const;
  [[nodiscard]] json::Value echoService(const ObjectName& name) const;
  [[nodiscard]] json::Value dialPod(Role role, const ObjectName& name,
                                    std::vector<std::string> arguments) const;

  // Lets both dialling pods, and these addresses, in to the echo pods.
  [[nodiscard]] json::Value echoIngress(const std::vector<Ip>& sources) const;
  // Lets anyone in to the echo that is the gate. A network plugin that has yet to hear of the
  // negative pod would otherwise stop it there, and so hide the time that it has no egress policy.
  [[nodiscard]] json::Value gateIngress(const ObjectName& echo) const;
  // Lets both in to a Service's pods, among those that `isolating`, a selector, takes.
  [[nodiscard]] json::Value serviceIngress(const ObjectName& name, const TargetName& target,
                                           const json::Value& isolating) const;
  [[nodiscard]] json::Value positiveEgress() const;
  // To the control port.
  [[nodiscard]] json::Value negativeEgress() const;

 private:
  [[nodiscard]] json::Value pod(Role role, const ObjectName& name, const std::string& node,
                                json::Array containers) const;
  [[nodiscard]] json::Value container(std::string_view name,
                                      const std::vector<std::string>& arguments) const;
  [[nodiscard]] json::Value selectorOf(std::initializer_list<Role> roles) const;
  [[nodiscard]] json::Value diallers() const;

  const Run& run_;
};

}  // namespace postern::approval
