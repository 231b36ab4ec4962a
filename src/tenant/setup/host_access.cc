#include "tenant/setup/host_access.h"

#include "base/encoding.h"
#include "base/json_edit.h"
#include "base/text.h"
#include "kube/jwt.h"
#include "tenant/owned_objects.h"

namespace postern::tenant {
namespace {

// The host may give less.
constexpr std::chrono::seconds kHostTokenLife = 365 * 24h;

WallTime timeAt(const json::Value& claims, std::string_view pointer) {
  return WallTime(std::chrono::seconds(json::number(claims, pointer)));
}

Task<Result<bool>> isWorthKeeping(kube::Api& host, std::string accountPath, std::string token) {
  const json::Value claims = kube::unverifiedClaimsOf(token);
  const WallTime expiry = timeAt(claims, "/exp");
  if (wallNow() >= expiry - (expiry - timeAt(claims, "/iat")) / 3) co_return false;
  CO_TRY_ASSIGN(const json::Value account, co_await host.get(std::move(accountPath)));
  json::Value review;
  json::put(review, "/spec/token", json::Value(token));
  CO_TRY_ASSIGN(review,
                co_await host.call("POST", "/apis/authentication.k8s.io/v1/tokenreviews", review));
  co_return json::text(review, "/status/user/uid") == json::text(account, "/metadata/uid");
}

std::string kubeconfigWithToken(const kube::Kubeconfig& admin, const std::string& token) {
  json::Object cluster;
  cluster["server"] = admin.server.text();
  if (!admin.serverName.empty()) cluster["tls-server-name"] = admin.serverName;
  if (!admin.authorities.empty())
    cluster["certificate-authority-data"] = toBase64(pki::toPem(admin.authorities));
  const json::Value document = json::filledIn(R"({
      "apiVersion": "v1", "kind": "Config", "current-context": "host",
      "contexts": [{"name": "host", "context": {"cluster": "host", "user": "postern"}}],
      "clusters": [{"name": "host", "cluster": "$CLUSTER"}],
      "users": [{"name": "postern", "user": {"token": "$TOKEN"}}]})",
                                              {{"CLUSTER", cluster}, {"TOKEN", token}});
  return json::serialize(document) + "\n";
}

}  // namespace

Task<Result<HostAccess>> hostAccessFor(kube::Api& host, const kube::Kubeconfig& admin,
                                       const TenantSpec& tenantSpec, std::string present) {
  const std::string path = kAccounts.pathOf({tenantSpec.controlNamespace, std::string(kAccount)});
  std::string token =
      json::text(json::parse(present).value_or(json::Value()), "/users/0/user/token");
  const auto isKept = co_await isWorthKeeping(host, path, token);
  if (!isKept) co_return isKept.error().within("checking the account's token");
  if (!*isKept) {
    json::Value request;
    json::put(request, "/spec/expirationSeconds", json::Value(kHostTokenLife.count()));
    const auto issued = co_await host.call("POST", path + "/token", std::move(request));
    if (!issued) co_return issued.error().within("asking for the account's token");
    token = json::text(*issued, "/status/token");
  }
  co_return HostAccess{kubeconfigWithToken(admin, token),
                       timeAt(kube::unverifiedClaimsOf(token), "/exp")};
}

}  // namespace postern::tenant
