#include "tenant/sync/synced_types.h"

#include "tenant/sync/watches.h"

namespace postern::tenant::sync {

SyncedTypes::SyncedTypes(const TenantSpec& tenantSpec)
    : copied_{kPodType, kConfigMapType, kSecretType, kServiceType, kEndpointsType, kClaimType} {
  if (!tenantSpec.hasAllRights()) return;
  copied_.insert(copied_.end(), {kSliceType, kPolicyType, kBudgetType});
  imported_.push_back(kStorageClassType);
  if (!tenantSpec.runtimeClasses.empty()) imported_.push_back(kRuntimeClassType);
  if (!tenantSpec.ingressHosts.empty()) {
    copied_.push_back(kIngressType);
    imported_.push_back(kIngressClassType);
  }
  const auto add = [this](const std::string& text) {
    const int number = kFirstExtraType + static_cast<int>(extras_.size());
    return ObjectType{number, &extras_.emplace_back(ExtraKind::parse(text).value()).kind};
  };
  for (const std::string& text : tenantSpec.syncedKinds) copied_.push_back(add(text));
  for (const std::string& text : tenantSpec.importedKinds) imported_.push_back(add(text));
}

std::optional<ObjectType> SyncedTypes::findCopied(std::string_view group,
                                                  std::string_view kind) const {
  for (const ObjectType objectType : copied_) {
    if (objectType.kind->group() == group && objectType.kind->name == kind) return objectType;
  }
  return std::nullopt;
}

// Each side's controllers make their own EndpointSlices.
std::string watchQueryOf(ObjectType objectType) {
  if (objectType != kSliceType) return "";
  return withLabels(
      "endpointslice.kubernetes.io/managed-by notin "
      "(endpointslice-controller.k8s.io,endpointslicemirroring-controller.k8s.io)");
}

}  // namespace postern::tenant::sync
