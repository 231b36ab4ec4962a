#include "cli/doctor.h"

#include <vector>

#include "async/concurrency.h"
#include "base/text.h"
#include "cli/doctor/agent_check.h"
#include "cli/doctor/node_check.h"
#include "cli/doctor/own_network.h"
#include "cli/report.h"
#include "kube/postern_nodes.h"

namespace postern::cli {
namespace {

constexpr size_t kNodesAtOnce = 16;

// Only the steps that need attention.
std::string briefly(doctor::Report report) {
  std::erase_if(report.lines, [](const auto& line) { return line.finding.remedy.empty(); });
  return report.lines.empty() ? printable(report.subject) + ": ok\n" : report.toText();
}

Result<> printFindings(const std::vector<doctor::Report>& reports, const std::string& output,
                       bool isBrief = false) {
  json::Array items;
  std::string text;
  Result<> verdict;
  for (const doctor::Report& report : reports) {
    items.push_back(report.toJson());
    text += isBrief ? briefly(report) : report.toText();
    if (const auto* failure = report.failure(); failure != nullptr && verdict) {
      verdict = fail(Fault::Unreachable, "the path to {} is broken at the step \"{}\"",
                     report.subject, failure->step);
    }
  }
  const json::Object all{{"ok", verdict.has_value()}, {"items", std::move(items)}};
  TRY(print(output == "json" ? json::serialize(all) + "\n" : text));
  return verdict;
}

// Those that are meant to work: not revoked, freed or still waiting.
Task<Result<std::vector<std::string>>> listMembers(kube::Api& api) {
  CO_TRY_ASSIGN(const json::Value list, co_await kube::listPosternNodes(api));
  std::vector<std::string> names;
  for (const json::Value& node : json::items(list, "/items")) {
    const std::string state = json::text(node, "/state");
    if (state == "admitted" || state == "quarantined" || state == "unrecorded")
      names.push_back(json::text(node, "/name"));
  }
  co_return names;
}

class Examination {
 public:
  Examination(AdminClient& client, std::optional<uint16_t> port)
      : access_{client.api(), std::bind_front(&AdminClient::connect, &client),
                std::bind_front(&AdminClient::inspect, &client)},
        port_(port) {}

  // With no name, of all nodes.
  Task<Result<std::vector<doctor::Report>>> run(std::string name) {
    names_ = {name};
    if (name.empty()) {
      CO_TRY_ASSIGN(names_, co_await listMembers(access_.api));
    }
    reports_.resize(names_.size());
    TaskSet running;
    for (size_t i = 0; i < kNodesAtOnce; ++i) running.spawn(examineRest());
    co_await running.untilEmpty();
    CO_TRY(outcome_);
    co_return std::move(reports_);
  }

 private:
  Task<> examineRest() {
    while (outcome_ && next_ < names_.size()) {
      const size_t index = next_++;
      auto report = co_await doctor::examineNode(access_, names_[index], port_);
      if (report) {
        reports_[index] = *std::move(report);
      } else {
        outcome_ = fail(report.error());
      }
    }
  }

  doctor::AdminAccess access_;
  std::optional<uint16_t> port_;
  std::vector<std::string> names_;
  std::vector<doctor::Report> reports_;
  size_t next_ = 0;
  Result<> outcome_;
};

Task<std::vector<doctor::Report>> checkThisNode(agent::Config config) {
  std::vector<doctor::Report> reports = co_await doctor::checkAgent(config);
  for (size_t i = 0; i < reports.size(); ++i) {
    if (reports[i].failure() != nullptr) continue;
    auto own = co_await doctor::checkOwnNetwork(config, config.servers[i]);
    if (own) reports.push_back(*std::move(own));
    break;
  }
  co_return reports;
}

Result<> runDoctor(const Settings& settings) {
  TRY_ASSIGN(const std::string output, settings.oneOf("output", {"table", "json"}));
  const std::string node = lowerCase(settings.text("node"));
  const bool isAll = !settings.given("node");
  if (isAll && !settings.on("all")) return fail(Fault::Invalid, "give a node's name, or --all");
  if (!isAll && settings.on("all")) return fail(Fault::Invalid, "--all takes no node's name");
  if (!isAll && (!isDnsName(node) || Ip::parse(node))) {
    return fail(Fault::Invalid, "\"{}\" is not a node name", printable(node, 80));
  }
  std::optional<uint16_t> port;
  if (settings.given("port")) {
    TRY_ASSIGN(const unsigned number, settings.number("port", 1, 65535));
    port = static_cast<uint16_t>(number);
  }
  Loop loop;
  TRY_ASSIGN(const auto client, AdminClient::open(settings));
  Examination examination(*client, port);
  const auto reports = loop.run(examination.run(node));
  if (!reports) return reports.error().within("cannot ask the server");
  if (reports->empty() && output != "json") return print("no node has joined\n");
  return printFindings(*reports, output, /*isBrief=*/isAll);
}

}  // namespace

Command doctorCommand() {
  std::vector<Option> options = AdminClient::options();
  options.push_back(
      {"all", "Check every node, and show only what needs attention", "", Option::Kind::Switch});
  options.push_back({"port", "A port of the node to dial, in place of its kubelet's"});
  options.push_back(outputOption());
  return {"doctor",
          "Say why a node cannot be reached, and what to do",
          {"[node]"},
          std::move(options),
          runDoctor};
}

Result<> runAgentCheck(const Settings& settings, agent::Config config) {
  TRY_ASSIGN(const std::string output, settings.oneOf("output", {"table", "json"}));
  return printFindings(Loop().run(checkThisNode(std::move(config))), output);
}

}  // namespace postern::cli
