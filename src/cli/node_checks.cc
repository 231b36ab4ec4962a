#include "cli/node_checks.h"

#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/report.h"
#include "kube/yaml.h"
#include "net/subprocess.h"
#include "nodes/approval/ssh.h"

namespace postern::cli {
namespace {

void showProgress(const std::string& line) {
  std::ignore = writeAll(STDERR_FILENO, printable(line, 2048) + "\n");
}

approval::Report::Observer progressOnStandardError() {
  return {[](const std::string& name) { showProgress("... " + name); },
          [](const approval::Check& check) {
            showProgress(fmt::format("{}: {}", check.statusName(), check.name));
          }};
}

Task<Result<std::unique_ptr<Stream>>> startSsh(std::vector<std::string> command) {
  co_return startProgram(std::move(command));
}

// --ssh is for the candidate. Other nodes are always asked through their agents.
Result<approval::OpenInspector> inspectorFor(const Settings& settings, AdminClient& client,
                                             const approval::Request& request) {
  std::vector<std::string> ssh;
  if (settings.given("ssh")) {
    TRY_ASSIGN(ssh, approval::inspectOverSsh(settings.text("ssh"), settings.list("ssh-option"),
                                             request.profile.host.program));
  }
  return [&client, ssh, candidate = request.node](const std::string& node) {
    return node == candidate && !ssh.empty() ? startSsh(ssh) : client.inspect(node);
  };
}

Result<> printChecks(const Settings& settings, const approval::Request& request, bool isApproved,
                     const approval::Report& report) {
  if (settings.text("output") == "json") {
    return print(validUtf8(json::serialize(json::Object{{"node", request.node},
                                                        {"approved", isApproved},
                                                        {"dryRun", request.isDryRun},
                                                        {"checks", report.toJson()}})) +
                 "\n");
  }
  Table rows{{"CHECK", "RESULT", "DETAIL"}};
  for (const approval::Check& check : report.checks())
    rows.push_back({check.name, std::string(check.statusName()), check.detail});
  return print(renderTable(rows) + (isApproved ? "node " + request.node + " is approved\n" : ""));
}

// A second interruption finds no handler, and so ends the program.
Task<> openWhenInterrupted(Latch& interrupted) {
  co_await race(untilInterrupted(), untilHungUp());
  showProgress("stopping, and cleaning up");
  interrupted.open();
}

Task<Result<>> runApproval(const Settings& settings, approval::Request request) {
  CO_TRY_ASSIGN(const auto client, AdminClient::open(settings));
  CO_TRY_ASSIGN(request.openInspector, inspectorFor(settings, *client, request));
  approval::Report report =
      request.isDryRun ? approval::Report() : approval::Report(progressOnStandardError());
  Latch interrupted;
  TaskSet listening;
  listening.spawn(openWhenInterrupted(interrupted));
  const bool isApproved = co_await approval::approve(client->api(), request, interrupted, report);
  CO_TRY(printChecks(settings, request, isApproved, report));
  const approval::Check* failure = report.firstFailure();
  if (failure == nullptr && (isApproved || request.isDryRun)) co_return {};
  if (failure == nullptr) co_return fail(Fault::Internal, "a check ended with no result");
  co_return fail(Fault::Forbidden, "node {} {}: {}: {}", request.node,
                 isApproved ? "is approved, but a step failed" : "did not pass", failure->name,
                 failure->detail);
}

}  // namespace

std::vector<Option> nodeCheckOptions() {
  return {{"profile", "YAML file that says what to check, in place of the default"},
          {"image", "The probe image, in place of the profile's"},
          {"ssh", "Run the host checks over SSH on this [USER@]HOST, not by the node's agent"},
          {"ssh-option", "KEY=VALUE, for ssh's -o", "", Option::Kind::List}};
}

bool asksForChecks(const Settings& settings) {
  return settings.given("profile") || settings.given("image") || settings.given("ssh");
}

Result<approval::Profile> profileFrom(const Settings& settings) {
  json::Value document;
  kube::KeyLines lines;
  if (settings.given("profile")) {
    TRY_ASSIGN(document, kube::loadYaml(settings.text("profile"), &lines));
  }
  auto profile = approval::Profile::from(document, lines);
  if (!profile) return profile.error().within("{}", settings.text("profile"));
  if (settings.given("image")) profile->probes.image = validUtf8(settings.text("image"));
  return profile;
}

Result<> checkAndApprove(const Settings& settings, std::string node, approval::Profile profile) {
  TRY(approval::checkHasImage(profile));
  return Loop().run(
      runApproval(settings, {std::move(node), std::move(profile), settings.on("dry-run")}));
}

}  // namespace postern::cli
