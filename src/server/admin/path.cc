#include "server/admin/path.h"

#include "base/text.h"
#include "server/admin/nodes.h"

namespace postern::admin {

Task<Result<json::Value>> describePath(Subjects subjects, std::string name) {
  if (!isDnsName(name)) {
    co_return fail(Fault::Invalid, "\"{}\" is not a node name", printable(name, 80));
  }
  CO_TRY(subjects.switchboard.checkReady());
  json::Object node = co_await describeNode(subjects, name);
  node["time"] = formatTime(wallNow());
  node["kubernetes"] = subjects.registrar.parts().api != nullptr;
  node["kubeletPort"] = subjects.switchboard.table().nodeOf(name).kubeletPort;
  const routing::Directory& directory = subjects.switchboard.directory();
  node["routeWarnings"] = json::arrayOf(directory.table.warningsAbout(name));
  node["tunnelWarning"] = directory.agents.duplicateWarning(name);
  const store::SharedRecord record = subjects.records.find(name);
  if (const auto end = record ? record->firstExpiry() : std::nullopt)
    node["certificatesEnd"] = formatTime(*end);
  co_return node;
}

}  // namespace postern::admin
