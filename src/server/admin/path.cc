#include "server/admin/path.h"

#include "base/text.h"
#include "server/admin/nodes.h"
#include "server/admin/pod_network.h"

namespace postern::admin {

Task<Result<json::Value>> describePath(AdminContext context, std::string name) {
  if (!isDnsName(name)) {
    co_return fail(Fault::Invalid, "\"{}\" is not a node name", printable(name, 80));
  }
  CO_TRY(context.dispatcher.checkReady());
  json::Object node = co_await describeNode(context, name);
  co_await addNetworkFacts(context, node, name);
  node["time"] = formatTime(wallNow());
  node["kubeletPort"] = context.dispatcher.table().nodeOf(name).kubeletPort;
  const routing::Directory& directory = context.dispatcher.directory();
  node["routeWarnings"] = json::arrayOf(directory.table.warningsAbout(name));
  node["tunnelWarning"] = directory.agents.duplicateWarning(name);
  const store::SharedRecord record = context.records.find(name);
  if (const auto end = record ? record->firstExpiry() : std::nullopt)
    node["certificatesEnd"] = formatTime(*end);
  co_return node;
}

}  // namespace postern::admin
