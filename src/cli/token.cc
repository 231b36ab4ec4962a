#include "auth/credentials/token.h"

#include "base/text.h"
#include "cli/admin_client.h"
#include "cli/report.h"
#include "kube/labels_and_taints.h"

namespace postern::cli {
namespace {

constexpr const char* kTokensPath = "/postern/v1/tokens";

Result<AdminCall> creationCall(const Settings& settings) {
  TRY_ASSIGN(const Duration lifetime, settings.parsed("ttl", parseDuration));
  if (lifetime > 0s && lifetime < 1s) return fail(Fault::Invalid, "--ttl must be 0, or 1s or more");
  TRY_ASSIGN(const auto labelsAndTaints,
             kube::LabelsAndTaints::parse(settings.list("label"), settings.list("taint")));
  json::Object body = labelsAndTaints.toJson();
  body["ttlSeconds"] = lifetime / 1s;
  body["description"] = validUtf8(settings.text("description"));
  body["singleUse"] = settings.on("single-use");
  body["node"] = validUtf8(settings.text("node"));
  return AdminCall{"POST", kTokensPath, std::move(body)};
}

// Only the id is sent, since a path may be logged.
Result<AdminCall> deletionCall(const Settings& settings) {
  const std::string given = settings.text("id");
  std::string_view id = trim(given);
  if (const auto halves = cut(id, "::")) id = halves->second;
  id = id.substr(0, id.find('.'));
  if (!auth::BootstrapLogin::isId(id)) {
    return fail(Fault::Invalid, "give a bootstrap token, or its id: six letters and digits");
  }
  return AdminCall{"DELETE", fmt::format("{}/{}", kTokensPath, id)};
}

Table tokenListTable(const json::Value& list) {
  Table rows{{"ID", "EXPIRES", "USES", "NODE", "LABELS", "TAINTS", "DESCRIPTION"}};
  for (const json::Value& token : json::items(list, "/items")) {
    const std::string expires = json::text(token, "/expires");
    const std::string user = json::text(token, "/usedBy");
    const std::string uses = json::flag(token, "/singleUse") ? "one" : "any";
    rows.push_back({json::text(token, "/id"),
                    expires.empty()                   ? "never"
                    : parseTime(expires) <= wallNow() ? "expired"
                                                      : expires,
                    user.empty() ? uses : "used by " + user, json::text(token, "/node"),
                    joinWith(json::texts(token, "/labels"), ","),
                    joinWith(json::texts(token, "/taints"), ","),
                    json::text(token, "/description")});
  }
  return rows;
}

Table tokenAlone(const json::Value& made) { return {{json::text(made, "/token")}}; }

Table tokenInCommand(const json::Value& made) {
  return {{json::text(made, "/joinCommand") + " --token " + json::text(made, "/token")}};
}

Command tokenCreateCommand() {
  using enum Option::Kind;
  const Command create{
      "token create",
      "Make a bootstrap token, and print it",
      {},
      {{"ttl", "How long it lasts, or 0 for ever", "24h"},
       {"single-use", "Let only one machine join with it", "", Switch},
       {"node", "The only name that it joins"},
       {"label", "KEY=VALUE, for each Node that it joins", "", List},
       {"taint", "KEY[=VALUE]:EFFECT, likewise", "", List},
       {"description", "For people"},
       {"print-join-command", "Print the whole command to run on a node", "", Switch}}};
  Command command = reportCommand(create, creationCall, tokenAlone);
  command.run = [create](const Settings& settings) {
    const Tabulate tabulate = settings.on("print-join-command") ? tokenInCommand : tokenAlone;
    return reportCommand(create, creationCall, tabulate).run(settings);
  };
  return command;
}

}  // namespace

std::vector<Command> tokenCommands() {
  return {
      tokenCreateCommand(),
      reportCommand("token list", "List bootstrap tokens, without their secrets", {}, "GET",
                    kTokensPath, tokenListTable),
      reportCommand({"token delete", "Delete a bootstrap token", {"id"}}, deletionCall,
                    [](const json::Value& token) {
                      return Table{{"token " + json::text(token, "/id") + " is deleted"}};
                    }),
  };
}

}  // namespace postern::cli
