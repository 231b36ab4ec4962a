#include <filesystem>

#include "base/file.h"
#include "base/text.h"
#include "cli/report.h"
#include "cli/rotation_client.h"
#include "ha/rotation/routes.h"

namespace postern::cli {
namespace {

Result<rotation::Files> authoritiesIn(const std::string& folder) {
  constexpr std::string_view kTls = "tls/";
  std::error_code ignored;
  const std::string root =
      folder + (std::filesystem::is_directory(folder + "/tls", ignored) ? "/tls/" : "/");
  rotation::Files files;
  for (const auto& [key, shared] : rotation::kSharedFiles) {
    if (!shared.starts_with(kTls) || shared.ends_with(".bridge.pem")) continue;
    const std::string path = root + std::string(shared.substr(kTls.size()));
    if (!pathExists(path)) continue;
    TRY_ASSIGN(files[std::string(key)], readFile(path));
  }
  if (!files.empty()) return files;
  return fail(Fault::NotFound,
              "{} holds no CA, such as server-ca.crt with server-ca.key, and no service.key",
              folder);
}

std::string describeRotation(const json::Value& status) {
  std::string text = "No rotation is under way.\n";
  if (json::text(status, "/state") == "rotating") {
    text = fmt::format(
        "The CAs are rotating. The old ones are dropped once all have moved, and not before {}.\n",
        printable(json::text(status, "/endsAfter")));
  }
  Table waiting{{"KIND", "NAME", "NOT MOVED BECAUSE"}};
  for (const json::Value& one : json::items(status, "/waitingFor")) {
    waiting.push_back(
        {json::text(one, "/kind"), json::text(one, "/name"), json::text(one, "/reason")});
  }
  if (waiting.size() > 1) text += "\n" + renderTable(waiting) + "\n";
  const std::vector<std::string> notes = json::texts(status, "/restart");
  if (!notes.empty()) text += "The last rotation asks for this, once:\n";
  for (const std::string& note : notes) text += "- " + printable(note, 1024) + "\n";
  return text;
}

Result<> rotateAuthorities(const Settings& settings) {
  TRY_ASSIGN(const std::string output, settings.oneOf("output", {"table", "json"}));
  TRY_ASSIGN(const auto client, RotationClient::open(settings));
  const std::string query = settings.on("force") ? "?force=true" : "";
  if (settings.given("path")) {
    TRY_ASSIGN(const rotation::Files files, authoritiesIn(settings.text("path")));
    TRY(client->call(
        {"PUT", client->k3sPath("cert/cacerts") + query, rotation::payloadOf(files, wallNow())}));
  }
  const std::string path(rotation::kCaRotationPath);
  const AdminCall call = settings.on("finish")
                             ? AdminCall{"POST", path + "/finish" + query}
                             : AdminCall{settings.on("generate") ? "POST" : "GET", path};
  TRY_ASSIGN(const json::Value status, client->call(call));
  return print(output == "json" ? json::serialize(status) + "\n" : describeRotation(status));
}

}  // namespace

Command rotateCaCommand() {
  using enum Option::Kind;
  return {
      "certificate rotate-ca",
      "Replace the cluster's CAs",
      {},
      RotationClient::optionsWith(
          {{"generate", "Begin, with new CAs", "", Switch},
           {"path", "Begin, with the CAs or the service.key in this folder"},
           {"status", "Say who has not moved, and what to restart", "", Switch},
           {"finish", "Drop the old CAs now", "", Switch},
           {"force", "Take CAs that lead to no old root, or finish without waiting", "", Switch},
           outputOption()}),
      rotateAuthorities,
      {"generate", "path", "status", "finish"}};
}

}  // namespace postern::cli
