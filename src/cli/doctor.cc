#include "cli/doctor.h"

#include "base/text.h"
#include "cli/doctor/agent_check.h"
#include "cli/doctor/node_check.h"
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

Result<> runDoctor(const Settings& settings) {
  TRY_ASSIGN(const std::string output, settings.oneOf("output", {"table", "json"}));
  const std::string node = lowerCase(settings.text("node"));
  if (!isDnsName(node) || Ip::parse(node)) {
    return fail(Fault::Invalid, "\"{}\" is not a node name", printable(node, 80));
  }
  std::optional<uint16_t> port;
  if (settings.given("port")) {
    TRY_ASSIGN(const unsigned number, settings.number("port", 1, 65535));
    port = static_cast<uint16_t>(number);
  }
  Loop loop;
  TRY_ASSIGN(const auto client, AdminClient::open(settings));
  const auto report =
      loop.run(doctor::examineNode({client->api(), std::bind_front(&AdminClient::connect, &*client),
                                    std::bind_front(&AdminClient::inspect, &*client)},
                                   node, port));
  if (!report) return report.error().within("cannot ask the server");
  return printFindings({*report}, output);
}

}  // namespace

Command doctorCommand() {
  std::vector<Option> options = AdminClient::options();
  options.push_back({"port", "A port of the node to dial, in place of its kubelet's"});
  options.push_back(outputOption());
  return {"doctor",
          "Say why a node cannot be reached, and what to do",
          {"node"},
          std::move(options),
          runDoctor};
}

Result<> runAgentCheck(const Settings& settings, agent::Config config) {
  TRY_ASSIGN(const std::string output, settings.oneOf("output", {"table", "json"}));
  return printFindings(Loop().run(doctor::checkAgent(std::move(config))), output);
}

}  // namespace postern::cli
