#include "nodes/approval/host/checks.h"

#include "base/text.h"
#include "nodes/approval/host/firewall.h"
#include "nodes/approval/host/image_pull.h"
#include "nodes/approval/host/machine.h"
#include "nodes/approval/host/pod_network.h"
#include "nodes/approval/host/restriction.h"

namespace postern::host {
namespace {

// More than the limits of the calls that a check makes, which can say more about why.
constexpr Duration kTimeForCheck = 90s;

Result<> needRoot(const CheckEnvironment& environment, std::string_view what) {
  if (environment.isRoot) return {};
  return fail(Fault::Forbidden, "{} needs root; {}", what, environment.wayToRoot);
}

}  // namespace

std::string Check::text(std::string_view key) const {
  return json::text(entry_, fmt::format("/{}", key));
}

bool Check::changesHost() const {
  return kind_ == "pull" || (kind_ == "firewall" && text("action") != "require");
}

std::string_view Check::whyNeedless() const {
  const bool setsPeers = kind_ == "firewall" && text("action") == "peers";
  return setsPeers && !Firewall({}).mayBeInstalled() ? "this host has no firewall of Postern's"
                                                     : "";
}

Duration Check::timeLimit() const { return kTimeForCheck + (kind_ == "pull" ? kTimeToPull : 0s); }

Result<std::string> Check::run(const CheckEnvironment& environment) const {
  if (kind_ == "identity") return checkIdentity(text("machineID"), text("bootID"));
  if (kind_ == "clock") return formatTime(wallNow());
  if (kind_ == "mtu") {
    return json::flag(entry_, "/padded") ? std::string(kLongestDetail, '.') : environment.blackHole;
  }
  if (kind_ == "packets") return checkPacketsTo(text("address"), json::flag(entry_, "/dns"));
  if (kind_ == "dns") return checkClusterDns(text("address"), text("domain"));
  if (kind_ == "service") {
    const bool* active = json::at(entry_, "/active").if_bool();
    if (active == nullptr) return fail(Fault::Invalid, "\"active\" must be true or false");
    return checkService(text("name"), *active);
  }
  if (kind_ == "absent") {
    auto seen = checkAbsent(text("path"));
    if (!seen && seen.error().fault == Fault::Forbidden) {
      TRY(needRoot(environment, seen.error().message + ": it"));
    }
    return seen;
  }
  if (kind_ == "link") return checkLink(text("name"), text("type"));
  if (kind_ == "restriction") return runRestriction(environment);
  if (kind_ == "pull") {
    TRY(needRoot(environment, "a pull"));
    return checkPull(text("image"), text("endpoint"));
  }
  if (kind_ == "firewall") {
    TRY(needRoot(environment, "the firewall"));
    return runFirewall();
  }
  return fail(Fault::Invalid,
              "this host's Postern, " POSTERN_VERSION ", has no check of kind \"{}\"",
              printable(kind_, 40));
}

Result<std::string> Check::runRestriction(const CheckEnvironment& environment) const {
  const std::string path = text("kubeconfig");
  const bool isAgents = path.empty() && environment.agentsKubelet;
  if (!isAgents) TRY(needRoot(environment, "reading a kubeconfig"));
  if (!path.empty() && (!path.starts_with('/') || path.contains('\0'))) {
    return fail(Fault::Invalid, "\"{}\" is not an absolute path", printable(path, 256));
  }
  TRY_ASSIGN(kube::Kubeconfig kubelet, isAgents       ? *environment.agentsKubelet
                                       : path.empty() ? findKubeletKubeconfig()
                                                      : kube::Kubeconfig::load(path));
  return checkRestriction(std::move(kubelet), text("node"));
}

Result<std::string> Check::runFirewall() const {
  const json::Value& given = json::at(entry_, "/rules");
  TRY_ASSIGN(FirewallRules rules, FirewallRules::from(given));
  // Pods come and go, so the host follows its trusted ones. The rules say what they may reach.
  const auto allRules = [&](FirewallRules installed) {
    if (!given.get_object().contains("trustedPods"))
      rules.trustedPods = std::move(installed.trustedPods);
    return rules;
  };
  const auto onlyPeers = [&](FirewallRules installed) {
    installed.peers = rules.peers;
    return installed;
  };
  const Firewall firewall({});
  const std::string action = text("action");
  if (action == "require") return firewall.require(allRules);
  if (action == "install") return firewall.install(allRules);
  if (action == "peers") return firewall.install(onlyPeers);
  return fail(Fault::Invalid, "the firewall's action \"{}\" is not one of: require, install, peers",
              printable(action, 40));
}

}  // namespace postern::host
