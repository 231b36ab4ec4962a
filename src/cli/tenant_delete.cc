#include "base/text.h"
#include "cli/confirm.h"
#include "cli/tenant_claims.h"
#include "cli/tenant_host.h"
#include "tenant/setup/lifecycle.h"

namespace postern::cli {
namespace {

std::string stakesOfDeleting(const std::string& name, const tenant::HostClaims& found) {
  const std::string namespaces =
      fmt::format("This deletes tenant {}'s keys and pods, in the namespaces {}.\n", name,
                  joinWith(found.namespaces, ", "));
  if (found.claims.empty()) return namespaces + "They hold no claims.\n";
  return namespaces + "These claims go too, and their data unless the host retains the volume:\n" +
         renderClaims(found.claims);
}

Result<> runTenantDelete(const Settings& settings) {
  const std::string name = settings.text("name");
  TRY(tenant::checkTenantName(name));
  TRY_ASSIGN(const Duration patience, settings.parsed("timeout", parseDuration));
  Loop loop;
  TRY_ASSIGN(const TenantHost host, TenantHost::open(settings));
  TRY_ASSIGN(const auto found, loop.run(tenant::listHostClaims(host.client->api(), name)));
  // With no namespace left, this only finishes a deletion that was agreed to before.
  if (!found.namespaces.empty())
    TRY(confirm(settings, stakesOfDeleting(name, found), "Delete tenant " + name + "?"));
  TRY_ASSIGN(const auto removed,
             loop.run(tenant::deleteTenant(host.client->api(), name, patience)));
  if (removed.empty()) return print("the host has nothing of tenant " + name + " left to delete\n");
  for (const std::string& what : removed) TRY(print("deleted " + what + "\n"));
  return {};
}

}  // namespace

Command tenantDeleteCommand() {
  return {"tenant delete",
          "Remove a virtual cluster from the host, with its pods, claims and keys",
          {"name"},
          {TenantHost::option(),
           contextOption(),
           yesOption(),
           {"timeout", "How long to wait for its namespaces to go; 0 does not wait", "5m"}},
          runTenantDelete};
}

}  // namespace postern::cli
