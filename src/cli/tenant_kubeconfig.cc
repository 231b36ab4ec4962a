#include "base/text.h"
#include "cli/tenant_host.h"
#include "tenant/setup/keys.h"
#include "tenant/setup/lifecycle.h"

namespace postern::cli {
namespace {

constexpr size_t kLongestUserName = 256;

Result<tenant::UserRequest> userRequestFrom(const Settings& settings) {
  tenant::UserRequest request{{settings.text("user"), settings.list("group")}};
  if (!settings.given("user") && !settings.given("group"))
    request.subject.organizations = {"system:masters"};
  std::vector<std::string> names = request.subject.organizations;
  names.push_back(request.subject.commonName);
  for (const std::string& name : names) {
    if (name.empty() || name != trim(name) || name != readable(name, kLongestUserName))
      return fail(Fault::Invalid, "\"{}\" cannot name a user or a group", printable(name, 80));
  }
  TRY_ASSIGN(request.lifetime, settings.parsed("lifetime", parseDuration));
  if (request.lifetime < 1s) return fail(Fault::Invalid, "--lifetime: it must be 1s or more");
  if (settings.given("server")) {
    TRY_ASSIGN(request.server, settings.parsed("server", parseServerUrl));
  }
  return request;
}

Result<tenant::Files> tenantFilesFrom(const Settings& settings) {
  if (settings.given("data-dir")) return tenant::readFiles(settings.text("data-dir"));
  if (!settings.given("kubeconfig"))
    return fail(Fault::Invalid, "give the tenant's --data-dir, or the host's --kubeconfig");
  Loop loop;
  TRY_ASSIGN(const TenantHost host, TenantHost::open(settings));
  return loop.run(tenant::filesOnHost(host.client->api(), settings.text("name")));
}

Result<> printTenantKubeconfig(const Settings& settings) {
  TRY(tenant::checkTenantName(settings.text("name")));
  TRY_ASSIGN(const tenant::UserRequest request, userRequestFrom(settings));
  TRY_ASSIGN(const tenant::Files files, tenantFilesFrom(settings));
  const auto text = tenant::kubeconfigOfUser(files, settings.text("name"), request);
  if (text) return print(*text);
  return text.error().within(
      "{}", settings.given("data-dir") ? settings.text("data-dir") : "the host's Secret");
}

}  // namespace

Command tenantKubeconfigCommand() {
  return {"tenant kubeconfig",
          "Print a kubeconfig for a user of a virtual cluster",
          {"name"},
          {{"data-dir", "The tenant's data directory, in place of asking the host"},
           TenantHost::option(),
           contextOption(),
           {"server", "The proxy's URL, if not by --advertise or --tls-san of `tenant init`"},
           {"user", "The user. With neither this nor --group, it is in system:masters", "admin"},
           {"group", "The user's groups", "", Option::Kind::List},
           {"lifetime", "How long it lasts. It cannot be revoked", "8760h"}},
          printTenantKubeconfig};
}

}  // namespace postern::cli
