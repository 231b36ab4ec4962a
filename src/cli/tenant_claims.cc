#include "cli/tenant_claims.h"

#include <algorithm>

#include "base/text.h"
#include "cli/confirm.h"
#include "cli/report.h"
#include "cli/tenant_host.h"
#include "tenant/tenant_spec.h"

namespace postern::cli {
namespace {

Result<std::vector<tenant::HostClaim>> claimsOfTenant(Loop& loop, const TenantHost& host,
                                                      const std::string& name) {
  TRY(tenant::checkTenantName(name));
  TRY_ASSIGN(tenant::HostClaims found, loop.run(tenant::listHostClaims(host.client->api(), name)));
  if (found.namespaces.empty()) return fail(Fault::NotFound, "the host has no tenant {}", name);
  return std::move(found.claims);
}

json::Object claimsAsJson(const std::vector<tenant::HostClaim>& claims) {
  json::Array items;
  for (const tenant::HostClaim& claim : claims) {
    items.push_back(json::Object{{"claim", claim.inTenant.text()},
                                 {"onHost", claim.onHost.text()},
                                 {"size", claim.size},
                                 {"volume", claim.volume},
                                 {"retain", claim.isRetained},
                                 {"kept", claim.kept},
                                 {"keptAt", claim.keptAt}});
  }
  return {{"items", std::move(items)}};
}

Result<> runTenantClaims(const Settings& settings) {
  TRY_ASSIGN(const std::string output, settings.oneOf("output", {"table", "json"}));
  Loop loop;
  TRY_ASSIGN(const TenantHost host, TenantHost::open(settings));
  TRY_ASSIGN(const auto claims, claimsOfTenant(loop, host, settings.text("name")));
  return print(output == "json" ? json::serialize(claimsAsJson(claims)) + "\n"
                                : renderClaims(claims));
}

Result<> runTenantDeleteClaim(const Settings& settings) {
  const std::string name = settings.text("name");
  const std::string wanted = settings.text("claim");
  Loop loop;
  TRY_ASSIGN(const TenantHost host, TenantHost::open(settings));
  TRY_ASSIGN(const auto claims, claimsOfTenant(loop, host, name));
  const auto claim = std::ranges::find_if(claims, [&](const tenant::HostClaim& one) {
    return !wanted.empty() && one.inTenant.text() == wanted;
  });
  if (claim == claims.end()) {
    return fail(Fault::NotFound,
                "tenant {} has no claim \"{}\"; give NAMESPACE/NAME, as `tenant claims` shows it",
                name, wanted);
  }
  if (claim->kept.empty()) {
    return fail(Fault::Conflict, "tenant {} still has the claim {}; delete it in the tenant", name,
                wanted);
  }
  TRY(confirm(settings, renderClaims({*claim}), "Delete this claim and its data?"));
  TRY(loop.run(tenant::deleteKeptClaim(host.client->api(), *claim)));
  return print("deleted PersistentVolumeClaim " + claim->onHost.text() + "\n");
}

}  // namespace

std::string renderClaims(const std::vector<tenant::HostClaim>& claims) {
  Table rows{{"CLAIM", "SIZE", "RETAIN", "KEPT", "SINCE", "VOLUME", "ON HOST"}};
  for (const tenant::HostClaim& claim : claims) {
    rows.push_back({claim.inTenant.text(), claim.size, claim.isRetained ? "yes" : "", claim.kept,
                    claim.keptAt, claim.volume, claim.onHost.text()});
  }
  return renderTable(rows);
}

std::vector<Command> tenantClaimCommands() {
  return {{"tenant claims",
           "List a virtual cluster's claims on the host, and say which were kept",
           {"name"},
           {TenantHost::option(), contextOption(), outputOption()},
           runTenantClaims},
          {"tenant delete-claim",
           "Delete a claim that was kept on the host, and its data",
           {"name", "claim"},
           {TenantHost::option(), contextOption(), yesOption()},
           runTenantDeleteClaim}};
}

}  // namespace postern::cli
