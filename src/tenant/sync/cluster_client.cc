#include "tenant/sync/cluster_client.h"

#include "base/json_edit.h"
#include "tenant/sync/metadata.h"

namespace postern::tenant::sync {
namespace {

// A write without them leaves them as they are.
Result<json::Value> withoutManagedFields(Result<json::Value> object) {
  if (object) json::remove(*object, {"/metadata/managedFields"});
  return object;
}

}  // namespace

Task<Result<json::Value>> ClusterClient::read(kube::Kind kind, ObjectName name) {
  auto object = co_await api_.get(kind.pathOf(name));
  if (!object && object.error().fault == Fault::NotFound) co_return json::Value();
  co_return withoutManagedFields(std::move(object));
}

Task<Result<json::Value>> ClusterClient::create(kube::Kind kind, json::Value object) {
  CO_TRY_ASSIGN(object, co_await hooked(tenant::Operation::Create, kind, std::move(object)));
  std::string path = kind.pathIn(kube::nameOf(object).inNamespace);
  co_return co_await send("POST", std::move(path), std::move(object));
}

Task<Result<json::Value>> ClusterClient::update(kube::Kind kind, json::Value present,
                                                json::Value wanted, std::string_view subresource) {
  json::copy(present, wanted, {"/metadata/uid", "/metadata/resourceVersion"});
  if (wanted == present) co_return present;
  CO_TRY_ASSIGN(wanted, co_await hooked(tenant::Operation::Update, kind, std::move(wanted)));
  if (wanted == present) co_return present;
  std::string path = kind.pathOf(kube::nameOf(present));
  if (!subresource.empty()) path += fmt::format("/{}", subresource);
  co_return co_await send("PUT", std::move(path), std::move(wanted));
}

Task<Result<json::Value>> ClusterClient::write(kube::Kind kind, json::Value present,
                                               json::Value wanted) {
  if (present.is_null()) return create(kind, std::move(wanted));
  return update(kind, std::move(present), std::move(wanted));
}

Task<Result<>> ClusterClient::giveStatus(kube::Kind kind, json::Value present,
                                         const json::Value& from) {
  if (json::at(present, "/status") == json::at(from, "/status")) co_return {};
  json::Value wanted = present;
  json::copy(from, wanted, {"/status"});
  auto written = co_await update(kind, present, wanted, "status");
  if (!written && written.error().fault == Fault::NotFound)
    written = co_await update(kind, std::move(present), std::move(wanted));
  if (!written) co_return fail(written.error());
  co_return {};
}

Task<Result<>> ClusterClient::remove(kube::Kind kind, json::Value present,
                                     std::optional<int64_t> graceSeconds) {
  const int64_t granted = json::number(present, "/metadata/deletionGracePeriodSeconds");
  if (isGoing(present) && graceSeconds.value_or(granted) >= granted) co_return {};
  CO_TRY(co_await hooked(tenant::Operation::Delete, kind, present));
  json::Object options{{"preconditions", json::Object{{"uid", uidOf(present)}}}};
  if (graceSeconds) options["gracePeriodSeconds"] = *graceSeconds;
  const auto removed =
      co_await api_.call("DELETE", kind.pathOf(kube::nameOf(present)), std::move(options));
  if (!removed && removed.error().fault != Fault::NotFound) co_return fail(removed.error());
  co_return {};
}

Task<Result<json::Value>> ClusterClient::send(std::string method, std::string path,
                                              json::Value object) {
  if (isDryRun_) path += "?dryRun=All";
  co_return withoutManagedFields(
      co_await api_.call(std::move(method), std::move(path), std::move(object)));
}

Task<Result<json::Value>> ClusterClient::hooked(tenant::Operation operation, kube::Kind kind,
                                                json::Value object) {
  if (!hooks_.sees(kind)) co_return object;
  const json::Value before = json::Object{{"metadata", json::at(object, "/metadata")}};
  CO_TRY_ASSIGN(object,
                co_await hooks_.rewrite(direction_, operation, kind, std::move(object), isDryRun_));
  restoreMarks(before, object);
  co_return object;
}

}  // namespace postern::tenant::sync
