#include "tenant/kept_claims.h"

#include "base/json_edit.h"
#include "tenant/names.h"
#include "tenant/owned_objects.h"

namespace postern::tenant {
namespace {

bool isTerminating(const json::Value& object) {
  return !json::at(object, "/metadata/deletionTimestamp").is_null();
}

HostClaim hostClaimOf(const json::Value& claim) {
  const std::string capacity = json::text(claim, "/status/capacity/storage");
  return {
      .onHost = kube::nameOf(claim),
      .inTenant = {kube::annotationOf(claim, kNamespaceAnnotation),
                   kube::annotationOf(claim, kNameAnnotation)},
      .size = capacity.empty() ? json::text(claim, "/spec/resources/requests/storage") : capacity,
      .volume = json::text(claim, "/spec/volumeName"),
      .isRetained = kube::annotationOf(claim, kReclaimAnnotation) == "Retain",
      .kept = kube::annotationOf(claim, kKeptAnnotation),
      .keptAt = kube::annotationOf(claim, kKeptAtAnnotation),
      .uid = json::text(claim, "/metadata/uid"),
      .version = json::text(claim, "/metadata/resourceVersion")};
}

}  // namespace

Task<Result<HostClaims>> listHostClaims(kube::Api& host, std::string tenant) {
  HostClaims found;
  const auto noteNamespace = [&](const json::Value& one) {
    if (!isTerminating(one)) found.namespaces.push_back(kube::nameOf(one).name);
  };
  const auto noteClaim = [&](const json::Value& one) {
    if (!isTerminating(one)) found.claims.push_back(hostClaimOf(one));
  };
  CO_TRY(co_await kube::forEachObject(host, kube::kNamespaces.pathIn(""),
                                      OwnedObjects(host, tenant).selector(), noteNamespace));
  for (const std::string& name : found.namespaces)
    CO_TRY(co_await kube::forEachObject(host, kube::kClaims.pathIn(name), "", noteClaim));
  co_return found;
}

Task<Result<>> deleteKeptClaim(kube::Api& host, HostClaim claim) {
  json::Value options;
  json::put(options, "/preconditions",
            json::Object{{"uid", claim.uid}, {"resourceVersion", claim.version}});
  const auto gone =
      co_await host.call("DELETE", kube::kClaims.pathOf(claim.onHost), std::move(options));
  if (gone) co_return {};
  if (gone.error().fault != Fault::Conflict) co_return fail(gone.error());
  co_return fail(Fault::Conflict, "the claim {} has changed meanwhile, and was not deleted",
                 claim.inTenant.text());
}

}  // namespace postern::tenant
