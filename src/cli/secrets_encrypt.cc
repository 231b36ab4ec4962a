#include "base/text.h"
#include "cli/report.h"
#include "cli/rotation_client.h"

namespace postern::cli {
namespace {

std::string progressOf(const json::Value& status) {
  std::string text = "the stage is " + json::text(status, "/stage");
  if (const int64_t total = json::number(status, "/total"); total > 0) {
    text +=
        fmt::format("; {} of {} Secrets are rewritten", json::number(status, "/rewritten"), total);
  }
  const std::string trouble = json::text(status, "/trouble");
  return trouble.empty() ? text : text + "; " + trouble;
}

std::string describeEncryption(const json::Value& status) {
  if (json::text(status, "/stage").empty()) {
    const std::string trouble = json::text(status, "/trouble");
    return trouble.empty()
               ? "Encryption is disabled: there is no encryption file.\n"
               : "Postern does not manage encryption: " + printable(trouble, 1024) + "\n";
  }
  Table rows{{"Encryption:", json::flag(status, "/enable") ? "enabled" : "disabled"},
             {"Stage:", json::text(status, "/stage")},
             {"Active key:", json::text(status, "/activekey")},
             {"Other keys:", joinWith(json::texts(status, "/inactivekeys"), ", ")}};
  if (json::flag(status, "/working")) rows.push_back({"Working:", progressOf(status)});
  if (!json::flag(status, "/hashmatch"))
    rows.push_back({"Next stage waits:", json::text(status, "/hasherror")});
  Table apiServers{{"SERVER", "API-SERVER", "HAS LOADED"}};
  for (const json::Value& one : json::items(status, "/apiServers")) {
    const std::string error = json::text(one, "/error");
    const bool isPresent = json::text(one, "/hash") == json::text(status, "/hash");
    apiServers.push_back({json::text(one, "/server"), json::text(one, "/url"),
                          !error.empty() ? error
                          : isPresent    ? "the present file"
                                         : "another file"});
  }
  return renderTable(rows) + "\n" + renderTable(apiServers);
}

// A null change only asks for the status.
Result<> configureEncryption(const json::Value& change, const Settings& settings) {
  TRY_ASSIGN(const std::string output, settings.oneOf("output", {"table", "json"}));
  TRY_ASSIGN(const auto client, RotationClient::open(settings));
  if (change.is_object()) {
    json::Object body = change.get_object();
    body["force"] = settings.on("force");
    body["skip"] = settings.on("skip");
    TRY(client->call({"PUT", client->k3sPath("encrypt/config"), std::move(body)}));
  }
  const AdminCall ask{"GET", client->k3sPath("encrypt/status")};
  TRY_ASSIGN(json::Value status, client->call(ask));
  while (!json::text(change, "/stage").empty() && json::flag(status, "/working")) {
    const Result<> waited = client->waitBecause(progressOf(status));
    if (!waited) return fail(Fault::Timeout, "{}; the server goes on", waited.error().message);
    TRY_ASSIGN(status, client->call(ask));
  }
  if (output == "json") return print(json::serialize(status) + "\n");
  TRY(print(describeEncryption(status)));
  if (!json::flag(change, "/enable") || json::flag(status, "/enable")) return {};
  return print(
      "\nThe file encrypts nothing yet. Restart each API server with the flags that `postern "
      "apiserver-flags` now\nprints, and run this again.\n");
}

Command encryptionCommand(const std::string& name, std::string summary, json::Value change,
                          std::vector<Option> options = {}) {
  options.push_back(outputOption());
  return {"secrets-encrypt " + name,
          std::move(summary),
          {},
          RotationClient::optionsWith(std::move(options), "30m"),
          std::bind_front(configureEncryption, std::move(change))};
}

}  // namespace

std::vector<Command> secretsEncryptCommands() {
  const Option force{"force", "Whatever the present stage", "", Option::Kind::Switch};
  const Option skip{"skip", "Keep the older keys", "", Option::Kind::Switch};
  const auto stage = [](const char* name) { return json::Object{{"stage", name}}; };
  return {
      encryptionCommand("status",
                        "Show the stage, the keys' names, and what each API server has loaded",
                        nullptr),
      encryptionCommand("enable", "Encrypt Secrets when they are next written",
                        json::Object{{"enable", true}}),
      encryptionCommand("disable", "Stop doing so", json::Object{{"enable", false}}),
      encryptionCommand("prepare", "Add a key", stage("prepare"), {force}),
      encryptionCommand("rotate", "Encrypt with the newest key", stage("rotate"), {force}),
      encryptionCommand("reencrypt", "Rewrite every Secret, and drop the older keys",
                        stage("reencrypt_active"), {force, skip}),
      encryptionCommand("rotate-keys", "All three, from wherever the last one stopped",
                        stage("rotate_keys"), {skip}),
  };
}

}  // namespace postern::cli
