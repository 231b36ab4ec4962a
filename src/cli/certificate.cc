#include <algorithm>
#include <filesystem>

#include "base/file.h"
#include "base/text.h"
#include "cli/report.h"
#include "net/pki/certificate.h"

namespace postern::cli {
namespace {

std::vector<std::string> certificateFilesIn(const std::filesystem::path& dataDir) {
  std::vector<std::string> files;
  for (const std::string folder : {"server/tls", "agent"}) {
    std::error_code missing;
    for (const auto& entry : std::filesystem::directory_iterator(dataDir / folder, missing)) {
      const std::filesystem::path name = entry.path().filename();
      if (name.extension() == ".crt") files.push_back(folder + "/" + name.string());
    }
  }
  std::ranges::sort(files);
  return files;
}

json::Object describeCertificate(const std::string& file, const Result<pki::Chain>& chain) {
  if (!chain) return {{"file", file}, {"state", "unreadable"}, {"reason", chain.error().message}};
  const pki::Certificate& first = chain->front();
  const char* state = wallNow() > first.notAfter()    ? "expired"
                      : wallNow() < first.notBefore() ? "not yet valid"
                      : first.wantsRenewal()          ? "due"
                                                      : "ok";
  return {{"file", file},
          {"subject", first.subject().commonName},
          {"expires", formatTime(first.notAfter())},
          {"state", state}};
}

Result<> checkCertificates(const Settings& settings) {
  TRY_ASSIGN(const std::string output, settings.oneOf("output", {"table", "json"}));
  const std::string dataDir = settings.text("data-dir");
  json::Array items;
  Table table{{"FILE", "SUBJECT", "EXPIRES", "STATE"}};
  std::vector<std::string> unusable;
  for (const std::string& file : certificateFilesIn(dataDir)) {
    const json::Value& item = items.emplace_back(
        describeCertificate(file, pki::loadChain(fmt::format("{}/{}", dataDir, file))));
    const std::string state = json::text(item, "/state");
    table.push_back({file, json::text(item, "/subject"), json::text(item, "/expires"), state});
    if (state != "ok" && state != "due") unusable.push_back(fmt::format("{} is {}", file, state));
  }
  if (items.empty()) {
    return fail(Fault::NotFound, "{} holds no certificates that this user can list", dataDir);
  }
  TRY(print(output == "json" ? json::serialize(json::Object{{"items", items}}) + "\n"
                             : renderTable(table)));
  if (unusable.empty()) return {};
  return fail(Fault::Invalid, "{}; this machine's clock says {}", joinWith(unusable, ", "),
              formatTime(wallNow()));
}

}  // namespace

Command certificateCheckCommand() {
  return {"certificate check",
          "Say when each certificate in the data directory ends",
          {},
          {dataDirOption(), outputOption()},
          checkCertificates};
}

}  // namespace postern::cli
