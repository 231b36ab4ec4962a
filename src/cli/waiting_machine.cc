#include "cli/waiting_machine.h"

#include <unistd.h>

#include "base/encoding.h"
#include "cli/admin_client.h"
#include "cli/confirm.h"
#include "cli/report.h"

namespace postern::cli {

Result<json::Object> confirmWaitingMachine(const Settings& settings, const std::string& name,
                                           std::string_view question) {
  const bool isAttended = ::isatty(STDIN_FILENO) == 1 && ::isatty(STDERR_FILENO) == 1;
  if (!isAttended || settings.on("yes") || settings.given("fingerprint")) return json::Object();
  const auto node =
      AdminClient::callOnce(settings, {"GET", "/postern/v1/nodes/" + percentEncode(name)});
  if (!node && node.error().fault == Fault::NotFound) return json::Object();
  TRY(node);

  // In any other case the server takes no machine by itself.
  const json::Array& waiting = json::items(*node, "/waiting");
  if (waiting.size() != 1 || !json::text(*node, "/reservedKey").empty()) return json::Object();
  const std::string key = json::text(waiting.front(), "/sha256");
  const std::string stakes =
      "One machine asks for the name. Compare its key with the one that your machine has "
      "logged.\n" +
      renderTable({{"Key:", key},
                   {"From:", json::text(waiting.front(), "/from")},
                   {"Since:", json::text(waiting.front(), "/since")}});
  TRY(confirm(settings, stakes, question));

  json::Object shown{{"fingerprint", key}};
  if (const std::string etag = json::text(*node, "/etag"); !etag.empty()) shown["ifMatch"] = etag;
  return shown;
}

}  // namespace postern::cli
