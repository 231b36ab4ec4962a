#include "nodes/approval/eligibility.h"

#include "base/text.h"
#include "kube/selectors.h"
#include "kube/version.h"

namespace postern::approval {
namespace {

// Kubernetes' version skew policy.
constexpr int kMostMinorsBehind = 3;

Result<std::string> checkRole(const Member& candidate, const Profile& profile) {
  if (candidate.isControlPlane) return fail(Fault::Forbidden, "it is a control-plane node");
  if (candidate.isController) return fail(Fault::Forbidden, "it is a controller");
  for (const auto& [key, value] : profile.approvalLabelsOf(candidate.name)) {
    if (!kube::isLabelValue(value))
      return fail(Fault::Invalid, "its name is too long for a value of the label {}", key);
  }
  return "it is a worker";
}

Result<std::string> checkControllers(const NodeSnapshot& snapshot, const Profile& profile,
                                     const std::vector<Ip>& ownAddresses) {
  std::vector<std::string> names;
  for (const Member* controller : snapshot.controllers()) names.push_back(controller->name);
  std::string listed = joinWith(names, ", ");
  if (names.empty()) return fail(Fault::NotFound, "no Node has the labels in controller.labels");
  if (names.size() > 1 && profile.controller.exactlyOne)
    return fail(Fault::Conflict, "there must be exactly one controller, and there are {}", listed);
  bool isHere = false;
  for (const Member* controller : snapshot.controllers()) {
    if (!controller->whyOffline.empty()) {
      return fail(Fault::Unavailable, "controller {} is offline: {}", controller->name,
                  controller->whyOffline);
    }
    if (controller->isQuarantined) {
      return fail(Fault::Forbidden,
                  "controller {} is in quarantine; approve it first, by a profile with no "
                  "controller.labels",
                  controller->name);
    }
    isHere |= controller->hasAnyOf(ownAddresses);
  }
  if (profile.probes.fromController && !isHere)
    return fail(Fault::Invalid, "probes.fromController: run this on the host of {}", listed);
  return listed;
}

Result<std::string> checkEqual(std::string Member::* fact, const std::string& rule,
                               const Member& candidate, const NodeSnapshot& snapshot) {
  const std::string& its = candidate.*fact;
  if (rule != "controller") {
    if (its == rule) return its;
    return fail(Fault::Forbidden, "it has {}, and the profile asks for {}", its, rule);
  }
  if (snapshot.controllers().empty())
    return fail(Fault::NotFound, "there is no controller to match");
  for (const Member* controller : snapshot.controllers()) {
    if (its == controller->*fact) continue;
    return fail(Fault::Forbidden, "it has {}, and controller {} has {}", its, controller->name,
                controller->*fact);
  }
  return its + ", as the controller";
}

Result<std::string> checkSkew(const std::string& kubelet, const std::string& apiServer) {
  TRY_ASSIGN(const int its, kube::minorOf(kubelet));
  TRY_ASSIGN(const int ours, kube::minorOf(apiServer));
  if (its > ours)
    return fail(Fault::Forbidden, "{} is newer than the API server's {}", kubelet, apiServer);
  if (its < ours - kMostMinorsBehind) {
    return fail(Fault::Forbidden, "{} is more than {} minor versions behind the API server's {}",
                kubelet, kMostMinorsBehind, apiServer);
  }
  return fmt::format("{}, with the API server at {}", kubelet, apiServer);
}

}  // namespace

void checkEligibility(const Member& candidate, const NodeSnapshot& snapshot, const Profile& profile,
                      const EligibilityContext& context, Report& report) {
  report.add("role", checkRole(candidate, profile));
  if (profile.controller.labels.empty()) {
    report.add({"controller", Status::Skipped, "the profile has no controller.labels"});
  } else {
    report.add("controller", checkControllers(snapshot, profile, context.ownAddresses));
  }
  const auto& [architecture, version] = profile.eligibility;
  if (architecture == "any") {
    report.add({"architecture", Status::Skipped, "the profile takes any"});
  } else {
    report.add("architecture",
               checkEqual(&Member::architecture, architecture, candidate, snapshot));
  }
  if (version == "any") {
    report.add({"version", Status::Skipped, "the profile takes any"});
  } else if (version == "supported") {
    report.add("version", checkSkew(candidate.version, context.apiServerVersion));
  } else {
    report.add("version", checkEqual(&Member::version, version, candidate, snapshot));
  }
}

Result<> checkUnchanged(const Member& before, const Member& now) {
  if (now.uid != before.uid)
    return fail(Fault::Conflict, "it was replaced during the run: its Node has another UID");
  if (now.machineId != before.machineId || now.bootId != before.bootId)
    return fail(Fault::Conflict, "it was replaced or rebooted during the run");
  if (!now.whyOffline.empty())
    return fail(Fault::Conflict, "it went offline during the run: {}", now.whyOffline);
  return {};
}

}  // namespace postern::approval
