#include "tenant/sync/imports.h"

#include <algorithm>

#include "base/json_edit.h"
#include "base/text.h"

namespace postern::tenant::sync {
namespace {

constexpr std::string_view kDefaultClassSuffix = "/is-default-class";

bool isDefaultClass(const json::Value& object) {
  return std::ranges::any_of(kube::labelsAt(object, "/metadata/annotations"), [](const auto& one) {
    return one.first.ends_with(kDefaultClassSuffix) && one.second == "true";
  });
}

// Null for a kind that is no class.
const std::vector<std::string>* allowedClasses(const TenantSpec& tenantSpec,
                                               ObjectType objectType) {
  if (objectType == kStorageClassType) return &tenantSpec.storageClasses;
  if (objectType == kIngressClassType) return &tenantSpec.ingressClasses;
  return objectType == kRuntimeClassType ? &tenantSpec.runtimeClasses : nullptr;
}

bool isShown(const TenantSpec& tenantSpec, const ObjectKey& objectKey, const json::Value& object) {
  const auto* allowed = allowedClasses(tenantSpec, objectKey.objectType);
  if (allowed == nullptr) return true;
  if (allowed->empty()) return isDefaultClass(object);
  return std::ranges::count(*allowed, "*") + std::ranges::count(*allowed, objectKey.name.name) > 0;
}

// The tenant cannot call the host's conversion webhook, so it gets one version.
void keepOneVersion(json::Value& definition, const std::string& version) {
  json::Array versions;
  for (const json::Value& one : json::items(definition, "/spec/versions")) {
    if (json::text(one, "/name") == version)
      json::put(versions.emplace_back(one), "/storage", true);
  }
  json::put(definition, "/spec/versions", std::move(versions));
  json::put(definition, "/spec/conversion", json::Object{{"strategy", "None"}});
  json::remove(definition, {"/status"});
}

// Without the host's metadata, and a class without its parameters, which may name the host's
// Secrets.
json::Value asImported(const ObjectKey& objectKey, const json::Value& onHost) {
  kube::Labels annotations = kube::labelsAt(onHost, "/metadata/annotations");
  std::erase_if(annotations, [](const auto& one) {
    return !one.first.ends_with(kDefaultClassSuffix) && one.first != "api-approved.kubernetes.io";
  });
  json::Value object = onHost;
  json::put(object, "/apiVersion", json::Value(objectKey.objectType.kind->apiVersion()));
  json::put(object, "/kind", json::Value(objectKey.objectType.kind->name));
  json::put(object, "/metadata",
            json::Object{{"name", objectKey.name.name},
                         {"labels", json::Object{{kImportedLabel, "true"}}}});
  if (!annotations.empty()) json::put(object, "/metadata/annotations", kube::toJson(annotations));
  if (!isExtra(objectKey.objectType))
    json::remove(object, {"/parameters", "/mountOptions", "/spec/parameters"});
  return object;
}

void noteOnHost(Context& context, ObjectType objectType, const ObjectName& name,
                const json::Value* object) {
  const ObjectKey objectKey{objectType, name};
  const bool wasShown = context.imported.erase(objectKey) > 0;
  if (object != nullptr && isShown(context.tenantSpec, objectKey, *object)) {
    context.imported[objectKey] = asImported(objectKey, *object);
  } else if (!wasShown) {
    return;
  }
  context.queue.add(objectKey);
}

void noteInTenant(Context& context, ObjectType objectType, const ObjectName& name,
                  const json::Value* object) {
  const bool isImported = object != nullptr && !kube::labelOf(*object, kImportedLabel).empty();
  if (isImported || context.imported.contains({objectType, name}))
    context.queue.add({objectType, name});
  if (objectType != kIngressClassType) return;
  context.ownIngressClasses.erase(name.name);
  if (object != nullptr && !isImported) context.ownIngressClasses.insert(name.name);
  context.inventory.wakeAll(kIngressType);
}

}  // namespace

void watchImports(Context& context, Watches& ofHost, Watches& ofTenant, Watches& ofExtras) {
  for (const ObjectType objectType : context.types.imported()) {
    const std::string path = kindOf(objectType).pathIn("");
    Watches& onHost = isExtra(objectType) ? ofExtras : ofHost;
    context.importWatches[objectType] = &onHost.start(
        context.host.api(), path, std::bind_front(noteOnHost, std::ref(context), objectType));
    (isExtra(objectType) ? ofExtras : ofTenant)
        .start(context.tenant.api(), path,
               std::bind_front(noteInTenant, std::ref(context), objectType));
  }
  for (const SyncedTypes::Extra& extra : context.types.extras()) {
    const auto note = [&context, &extra](const ObjectName& name, const json::Value* definition) {
      noteOnHost(context, kDefinitionType, name, definition);
      if (definition != nullptr)
        keepOneVersion(context.imported.at({kDefinitionType, name}), extra.named.version);
    };
    const std::string path = kube::kDefinitions.pathIn("");
    ofHost.start(context.host.api(), path, note, withName(extra.named.definition()));
    ofTenant.start(context.tenant.api(), path,
                   std::bind_front(noteInTenant, std::ref(context), kDefinitionType),
                   withName(extra.named.definition()));
  }
}

Task<Result<>> reconcileImport(Context& context, ObjectKey objectKey) {
  const kube::Kind kind = kindOf(objectKey.objectType);
  CO_TRY_ASSIGN(json::Value present, co_await context.tenant.read(kind, objectKey.name));
  const auto found = context.imported.find(objectKey);
  if (found == context.imported.end()) {
    // With a definition, all the tenant's objects of that kind would go.
    if (kube::labelOf(present, kImportedLabel).empty() || kind == kube::kDefinitions) co_return {};
    if (!context.importWatches.at(objectKey.objectType)->isListed())
      co_return fail(Fault::Unavailable, "the host's {} have not been listed yet", kind.plural);
    co_return co_await context.tenant.remove(kind, std::move(present));
  }
  const json::Value wanted = found->second;
  const auto written = co_await context.tenant.write(kind, present, wanted);
  if (!written && written.error().fault == Fault::Invalid && !present.is_null() &&
      kind != kube::kDefinitions) {
    CO_TRY(co_await context.tenant.remove(kind, std::move(present)));  // A field cannot change.
  }
  if (!written) co_return fail(written.error());
  if (json::at(wanted, "/status").is_null()) co_return {};
  co_return co_await context.tenant.giveStatus(kind, *written, wanted);
}

Result<std::string> chooseClass(const Context& context, ObjectType objectType,
                                const std::string& named) {
  const std::vector<std::string>& allowed = *allowedClasses(context.tenantSpec, objectType);
  if (std::ranges::count(allowed, "*") > 0) return named;
  if (named.empty() && (allowed.empty() || objectType == kRuntimeClassType)) return named;
  std::vector<std::string> shown;
  for (auto next = context.imported.lower_bound({objectType, {}});
       next != context.imported.end() && next->first.objectType == objectType; ++next) {
    const std::string& name = shown.emplace_back(next->first.name.name);
    if (named.empty() ? isDefaultClass(next->second) : name == named) return name;
  }
  return fail(Fault::Forbidden, "{} {} is refused: the host's operator allows {}",
              named.empty() ? "the host's default" : "the",
              fmt::format("{}{}{}", nameOf(objectType), named.empty() ? "" : " ", named),
              shown.empty() ? "none" : "only " + joinWith(shown, ", "));
}

std::string ingressClassOf(const json::Value& ingress) {
  const std::string name = json::text(ingress, "/spec/ingressClassName");
  return name.empty() ? kube::annotationOf(ingress, kIngressClassAnnotation) : name;
}

bool isForOwnController(const Context& context, const json::Value& ingress) {
  return context.ownIngressClasses.contains(ingressClassOf(ingress));
}

}  // namespace postern::tenant::sync
