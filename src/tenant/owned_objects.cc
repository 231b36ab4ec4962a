#include "tenant/owned_objects.h"

#include "base/json_edit.h"

namespace postern::tenant {
namespace {

std::string titleOf(const OwnedObject& what) {
  return fmt::format("{} {}", what.kind.name, what.name.text());
}

void addLabel(json::Value& object, std::string_view key, const std::string& value) {
  kube::Labels labels = kube::labelsAt(object, "/metadata/labels");
  labels[std::string(key)] = value;
  json::put(object, "/metadata/labels", kube::toJson(labels));
}

}  // namespace

std::string clusterRoleOf(const std::string& tenant) { return "postern-tenant:" + tenant; }
std::string workloadRoleOf(const std::string& tenant) {
  return clusterRoleOf(tenant) + ":workloads";
}
std::string admissionPolicyOf(const std::string& tenant) { return "postern-tenant-" + tenant; }
std::string priorityPolicyOf(const std::string& tenant) { return "postern-priority-" + tenant; }

std::vector<OwnedObject> clusterScopedObjects(const std::string& tenant) {
  return {{kClusterBindings, {"", clusterRoleOf(tenant)}},
          {kClusterRoles, {"", clusterRoleOf(tenant)}},
          {kClusterRoles, {"", workloadRoleOf(tenant)}},
          {kAdmissionPolicyBindings, {"", admissionPolicyOf(tenant)}},
          {kAdmissionPolicies, {"", admissionPolicyOf(tenant)}},
          {kAdmissionPolicyBindings, {"", priorityPolicyOf(tenant)}},
          {kAdmissionPolicies, {"", priorityPolicyOf(tenant)}}};
}

kube::Labels podSecurityLabels(const std::string& level) {
  return {{"pod-security.kubernetes.io/enforce", level},
          {"pod-security.kubernetes.io/enforce-version", "latest"}};
}

std::string OwnedObjects::selector() const { return fmt::format("{}={}", kOwnedByLabel, tenant_); }

Task<Result<json::Value>> OwnedObjects::find(OwnedObject what) {
  auto found = co_await host_.get(what.kind.pathOf(what.name));
  if (!found && found.error().fault == Fault::NotFound) co_return json::Value();
  if (!found) co_return found.error().within("reading the host's {}", titleOf(what));
  if (kube::labelOf(*found, kOwnedByLabel) != tenant_) {
    co_return fail(Fault::Conflict, "the host's {} exists, and is not tenant {}'s", titleOf(what),
                   tenant_);
  }
  if (!json::text(*found, "/metadata/deletionTimestamp").empty())
    co_return fail(Fault::Unavailable, "the host's {} is still being deleted", titleOf(what));
  co_return found;
}

Task<Result<>> OwnedObjects::put(OwnedObject what, json::Value content) {
  json::put(content, "/apiVersion", json::Value(what.kind.apiVersion()));
  json::put(content, "/kind", json::Value(what.kind.name));
  json::put(content, "/metadata/name", json::Value(what.name.name));
  addLabel(content, kOwnedByLabel, tenant_);
  const auto applied =
      co_await host_.apply(what.kind.pathOf(what.name), std::move(content).as_object());
  if (!applied) co_return applied.error().within("writing the host's {}", titleOf(what));
  co_return {};
}

// Not by server-side apply, which would take over one that appeared a moment ago.
Task<Result<>> OwnedObjects::putNamespace(json::Value wanted) {
  const OwnedObject what{kube::kNamespaces, kube::nameOf(wanted)};
  addLabel(wanted, kOwnedByLabel, tenant_);
  CO_TRY_ASSIGN(const json::Value present, co_await find(what));
  const auto has = [&](std::string_view pointer) {
    return kube::hasLabels(kube::labelsAt(present, pointer), kube::labelsAt(wanted, pointer));
  };
  Result<json::Value> written;
  if (present.is_null()) {
    written = co_await host_.call("POST", what.kind.pathIn(""), std::move(wanted));
  } else if (!has("/metadata/labels") || !has("/metadata/annotations")) {
    json::copy(present, wanted, {"/metadata/resourceVersion"});
    written = co_await host_.call("PATCH", what.kind.pathOf(what.name), std::move(wanted),
                                  "application/merge-patch+json");
  }
  if (written) co_return {};
  // Someone wrote first. Whose it is now, the next try will tell.
  const Error& error = written.error();
  co_return error.as(error.fault == Fault::Conflict ? Fault::Unavailable : error.fault)
      .within("writing the host's {}", titleOf(what));
}

Task<Result<bool>> OwnedObjects::remove(OwnedObject what) {
  const auto found = co_await find(what);
  if (!found && found.error().fault == Fault::Conflict) co_return false;
  if (!found) co_return fail(found.error());
  if (found->is_null()) co_return false;
  json::Value options;
  json::put(options, "/preconditions/uid", json::at(*found, "/metadata/uid"));
  const auto gone = co_await host_.call("DELETE", what.kind.pathOf(what.name), std::move(options));
  if (gone || gone.error().fault == Fault::NotFound) co_return true;
  co_return gone.error().within("deleting the host's {}", titleOf(what));
}

}  // namespace postern::tenant
