#include "base/json_edit.h"
#include "base/scope_exit.h"
#include "base/text.h"
#include "tenant/proxy/handlers.h"
#include "tenant/proxy/rules/service_edits.h"

namespace postern::tenant::proxy {
namespace {

bool isApply(const Question& write) { return lowerCase(write.type).contains("apply-patch"); }

// The user's write once more, with the host's addresses. It keeps its verb, and so takes the same
// rights. `current` is null for a Service that is new.
Question withAllocations(Question write, json::Value wished, json::Value applied,
                         json::Value current, const json::Value& reserved) {
  if (isApply(write)) {
    addAllocations(applied, reserved);
    write.body = json::serialize(applied);
    return write;
  }
  addAllocations(wished, reserved);
  write.type = "application/json";
  if (write.method == "PATCH") {
    json::remove(current, {"/metadata/managedFields", "/metadata/resourceVersion"});
    wished = mergePatch(current, wished);
    write.type = "application/merge-patch+json";
  }
  write.body = json::serialize(wished);
  return write;
}

// A refusal by the syncer, the operator's hook or a quota is the tenant's to read. One that names
// Postern's account is about that account's rights.
Error reservationFailure(const Clusters& clusters, const Error& error, const ObjectName& service) {
  const std::string doing = "allocate addresses for Service " + service.text();
  const bool namesAccount = error.message.contains("system:serviceaccount:");
  if (error.fault != Fault::Forbidden || namesAccount)
    return hostFailure(error, doing, clusters.names, service);
  return {error.fault, clusters.names.inTenantsWords(service, error.message)};
}

// Null if there is none.
Task<Result<json::Value>> currentService(Clusters& clusters, const auth::Call& call) {
  if (call.info.name.empty()) co_return json::Value();
  auto found =
      co_await clusters.tenant.get(kube::kServices.pathOf({call.info.inNamespace, call.info.name}));
  if (!found && found.error().fault == Fault::NotFound) co_return json::Value();
  co_return found;
}

// The body of an apply, whose dry run gave `tried`. Null for any other write, and for a body that
// Postern does not read as the API server does.
Task<Result<json::Value>> appliedService(Clusters& clusters, const auth::Call& call, Question write,
                                         json::Value tried) {
  if (!isApply(write)) co_return json::Value();
  if (auto applied = json::parse(write.body)) co_return applied;
  json::Value applied = serviceInYaml(write.body);
  if (applied.is_null()) co_return applied;
  write.body = json::serialize(applied);
  CO_TRY_ASSIGN(const Answer trial,
                co_await askAsCaller(clusters, call, asDryRun(std::move(write))));
  if (!isSameTrial(std::move(tried), json::parse(trial.body).value_or(nullptr))) applied = nullptr;
  co_return applied;
}

}  // namespace

Reply writeService(Clusters& clusters, auth::Call& call) {
  CO_TRY_ASSIGN(const json::Value current, co_await currentService(clusters, call));
  if (!current.is_null() && json::text(current, "/spec/type") != "ExternalName")
    co_return co_await passThrough(clusters, call);
  CO_TRY_ASSIGN(const Question write, co_await readWrite(call));
  CO_TRY_ASSIGN(const Answer trial, co_await askAsCaller(clusters, call, asDryRun(write)));
  if (trial.status / 100 != 2) co_return trial.toResponse();
  CO_TRY_ASSIGN(const json::Value tried, json::parse(trial.body));
  if (!needsAddresses(tried)) co_return co_await passOn(clusters, call, write);
  CO_TRY_ASSIGN(const json::Value applied, co_await appliedService(clusters, call, write, tried));
  // The syncer then gives it the host's addresses.
  if (isApply(write) && !applied.is_object()) co_return co_await passOn(clusters, call, write);
  const ObjectName name = kube::nameOf(tried);
  if (kube::versionOf(tried) != kube::versionOf(current)) {
    co_return fail(Fault::Conflict, "Service {} has been modified meanwhile; try again", name.name);
  }
  CO_TRY_ASSIGN(json::Value wished, wishedService(tried, applied));
  if (current.is_null()) json::remove(wished, {"/metadata/uid", "/metadata/creationTimestamp"});

  const ScopeExit release([&] { clusters.syncer.releaseService(name); });
  const auto reserved = co_await clusters.syncer.reserveService(wished);
  if (!reserved) co_return fail(reservationFailure(clusters, reserved.error(), name));
  const Question real = withAllocations(write, std::move(wished), applied, current, *reserved);
  CO_TRY_ASSIGN(http::Response response, co_await passOn(clusters, call, real));
  trial.addWarningsTo(response);
  co_return response;
}

}  // namespace postern::tenant::proxy
