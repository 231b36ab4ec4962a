#include "base/encoding.h"
#include "base/text.h"
#include "cli/confirm.h"
#include "cli/node_checks.h"
#include "cli/report.h"
#include "cli/waiting_machine.h"
#include "nodes/join/server/rules.h"

namespace postern::cli {
namespace {

std::string pathOfNode(const std::string& name) {
  return "/postern/v1/nodes/" + percentEncode(name);
}

// For a node that needs no checks: the outcome has one step.
Result<> printOutcome(const Settings& settings, json::Object outcome, std::string_view status,
                      const std::string& detail) {
  if (settings.text("output") != "json") return print(printable(detail) + "\n");
  outcome["dryRun"] = settings.on("dry-run");
  outcome["checks"] = json::Array(
      1, json::Object{{"name", "waiting room"}, {"status", status}, {"detail", detail}});
  return print(json::serialize(outcome) + "\n");
}

Result<> approveWaitingMachine(const Settings& settings, const std::string& name) {
  if (asksForChecks(settings)) {
    return fail(Fault::Invalid,
                "nothing can be checked before the machine has joined: let {} in without "
                "--profile, --image and --ssh, and run this again once its Node is Ready",
                name);
  }
  const bool isDryRun = settings.on("dry-run");
  json::Object request;
  if (!isDryRun) {
    TRY_ASSIGN(request, confirmWaitingMachine(settings, name, "Let it join as " + name + "?"));
  }
  request["dryRun"] = isDryRun;
  if (settings.given("fingerprint"))
    request["fingerprint"] = validUtf8(settings.text("fingerprint"));
  TRY_ASSIGN(const json::Value node,
             AdminClient::callOnce(settings, {"POST", pathOfNode(name) + "/approve", request}));
  const std::string key = json::text(node, "/reservedKey");
  return printOutcome(settings, {{"node", name}, {"approved", !isDryRun}, {"fingerprint", key}},
                      isDryRun ? "planned" : "passed",
                      fmt::format("node {} {} approved, for the machine with the key {}", name,
                                  isDryRun ? "would be" : "is", key));
}

Result<> approveNode(const Settings& settings) {
  TRY(settings.oneOf("output", {"table", "json"}));
  const std::string name = lowerCase(settings.text("name"));
  if (!isDnsName(name))
    return fail(Fault::Invalid, "\"{}\" is not a node name", printable(settings.text("name"), 80));
  TRY_ASSIGN(approval::Profile profile, profileFrom(settings));
  // It names a machine that has no credentials yet. The server refuses if the name is held.
  if (settings.given("fingerprint")) return approveWaitingMachine(settings, name);

  TRY_ASSIGN(const json::Value node, AdminClient::callOnce(settings, {"GET", pathOfNode(name)}));
  const std::string state = json::text(node, "/state");
  if (state == "waiting" || state == "approved" || state == "open") {
    return approveWaitingMachine(settings, name);
  }
  if (state == "revoked") return fail(join::revokedError(name));
  if (!json::flag(node, "/hasNode")) {
    if (!json::items(node, "/waiting").empty()) return fail(join::heldError(name));
    if (asksForChecks(settings) || json::flag(node, "/quarantined"))
      return fail(Fault::NotFound, "node {} has no Node to check", name);
    return printOutcome(settings, {{"node", name}, {"approved", true}}, "skipped",
                        fmt::format("node {} is admitted already, and has no Node to check", name));
  }
  return checkAndApprove(settings, name, std::move(profile));
}

}  // namespace

Command nodeApproveCommand() {
  std::vector<Option> options = AdminClient::options();
  options.push_back({"fingerprint", "The key of the waiting machine that is meant"});
  options.push_back(
      {"dry-run", "Say what would be done, and change nothing", "", Option::Kind::Switch});
  options.push_back(yesOption());
  std::ranges::move(nodeCheckOptions(), std::back_inserter(options));
  options.push_back(outputOption());
  return {"node approve",
          "Let a waiting machine join, or check a Node and end its quarantine",
          {"name"},
          options,
          approveNode};
}

}  // namespace postern::cli
