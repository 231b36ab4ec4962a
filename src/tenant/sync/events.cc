#include "tenant/sync/events.h"

#include "base/json_edit.h"

namespace postern::tenant::sync {
namespace {

// For the watch on the object to catch up with the watch on its Events.
constexpr Duration kTimeForObjectToShow = 1s;

const tenant::Owner* ownerOfInvolved(const Context& context, const json::Value& event) {
  const json::Value& involved = json::at(event, "/involvedObject");
  const std::string version = json::text(involved, "/apiVersion");
  const std::string group = version.contains('/') ? version.substr(0, version.find('/')) : "";
  const auto objectType = context.types.findCopied(group, json::text(involved, "/kind"));
  if (!objectType) return nullptr;
  const auto* copy = context.inventory.findOnHost(
      {*objectType, {json::text(involved, "/namespace"), json::text(involved, "/name")}});
  if (copy == nullptr || !copy->owner || copy->uid != json::text(involved, "/uid")) return nullptr;
  return &*copy->owner;
}

}  // namespace

void noteHostEvent(Context& context, const json::Value& event) {
  const bool isKnown = ownerOfInvolved(context, event) != nullptr;
  context.queue.addAfter({kEventType, kube::nameOf(event)}, isKnown ? 0s : kTimeForObjectToShow);
}

Task<Result<>> reconcileEvent(Context& context, ObjectName onHost) {
  CO_TRY_ASSIGN(json::Value event, co_await context.host.read(kube::kEvents, onHost));
  const tenant::Owner* found = ownerOfInvolved(context, event);
  if (found == nullptr) co_return {};
  const tenant::Owner owner = *found;

  const ObjectName name{owner.name.inNamespace, eventName(owner.name.name, uidOf(event))};
  CO_TRY_ASSIGN(json::Value present, co_await context.tenant.read(kube::kEvents, name));
  json::remove(event, {"/related", "/involvedObject/resourceVersion"});
  json::copy(present, event, {"/metadata"});
  for (const std::string part : {"/metadata", "/involvedObject"})
    json::put(event, part + "/namespace", json::Value(name.inNamespace));
  json::put(event, "/metadata/name", json::Value(name.name));
  json::put(event, "/involvedObject/name", json::Value(owner.name.name));
  json::put(event, "/involvedObject/uid", json::Value(owner.uid));
  json::put(event, "/message",
            json::Value(context.names.inTenantsWords(owner.name, json::text(event, "/message"))));
  const auto written =
      co_await context.tenant.write(kube::kEvents, std::move(present), std::move(event));
  // A namespace that is going, or gone, takes no Event; nor is one worth insisting on.
  if (written || written.error().fault == Fault::Forbidden) co_return {};
  if (written.error().fault == Fault::NotFound) co_return {};
  co_return fail(written.error());
}

}  // namespace postern::tenant::sync
