#include "cli/doctor.h"

#include <unistd.h>

#include <functional>
#include <tuple>
#include <vector>

#include "base/file.h"
#include "base/text.h"
#include "cli/doctor/agent_check.h"
#include "cli/doctor/fleet_check.h"
#include "cli/doctor/node_check.h"
#include "cli/doctor/own_network.h"
#include "cli/report.h"

namespace postern::cli {
namespace {

Result<> printFindings(const std::vector<doctor::Report>& reports, const std::string& output) {
  json::Array items;
  std::string text;
  Result<> verdict;
  for (const doctor::Report& report : reports) {
    items.push_back(report.toJson());
    text += report.toText();
    if (const auto* failure = report.failure(); failure != nullptr && verdict) {
      verdict = fail(Fault::Unreachable, "the path to {} is broken at the step \"{}\"",
                     report.subject, failure->step);
    }
  }
  const json::Object all{{"ok", verdict.has_value()}, {"items", std::move(items)}};
  TRY(print(output == "json" ? json::serialize(all) + "\n" : text));
  return verdict;
}

// A count that rewrites itself on standard error, if that is a terminal.
class ProgressLine {
 public:
  void show(size_t checked, size_t all) {
    if (Clock::now() - shown_ < 100ms) return;
    shown_ = Clock::now();
    write(fmt::format("checked {} of {} nodes", checked, all));
  }
  void clear() const { write(""); }

 private:
  void write(std::string_view text) const {
    if (isTerminal_) std::ignore = writeAll(STDERR_FILENO, fmt::format("\r{}\033[K", text));
  }

  bool isTerminal_ = ::isatty(STDERR_FILENO) == 1;
  Clock::time_point shown_;
};

Result<> checkFleet(Loop& loop, const doctor::AdminAccess& access, std::optional<uint16_t> port,
                    const std::string& output) {
  ProgressLine progress;
  const auto report =
      loop.run(doctor::examineFleet(access, port, std::bind_front(&ProgressLine::show, &progress)));
  progress.clear();
  if (!report) return report.error().within("cannot ask the server");
  TRY(print(output == "json" ? json::serialize(report->toJson()) + "\n" : report->toText()));
  const size_t unwell = report->countUnwell();
  if (unwell == 0) return {};
  return fail(Fault::Unreachable, "{} {} unwell", unwell, unwell == 1 ? "node is" : "nodes are");
}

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
  const doctor::AdminAccess access{client->api(),
                                   std::bind_front(&AdminClient::connect, client.get()),
                                   std::bind_front(&AdminClient::inspect, client.get())};
  if (isAll) return checkFleet(loop, access, port, output);
  const auto report = loop.run(doctor::examineNode(access, node, port));
  if (!report) return report.error().within("cannot ask the server");
  return printFindings({*report}, output);
}

}  // namespace

Command doctorCommand() {
  std::vector<Option> options = AdminClient::options();
  options.push_back({"all", "Check every node, and group those that need attention by cause", "",
                     Option::Kind::Switch});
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
