#include "base/text.h"
#include "tenant/names.h"
#include "tenant/rights.h"
#include "tenant/setup/allowances.h"
#include "tenant/setup/control.h"
#include "tenant/setup/fence_probe.h"
#include "tenant/setup/flags.h"
#include "tenant/setup/host_access.h"
#include "tenant/setup/host_network.h"
#include "tenant/setup/keys.h"
#include "tenant/setup/lifecycle.h"
#include "tenant/workload_namespace.h"

namespace postern::tenant {
namespace {

// Host copies are named by these, and tokens and Services made with them.
constexpr std::array<std::pair<const char*, const char*>, 4> kFixedForLife{{
    {"multiNamespace", "multi-namespace"},
    {"hostNamespace", "host-namespace"},
    {"clusterDomain", "cluster-domain"},
    {"serviceCidr", "service-cidr"},
}};

// Nothing if these are the files of a new tenant.
Result<std::optional<TenantSpec>> earlierTenantSpec(const Files& files, const std::string& tenant,
                                                    const std::string& where) {
  if (!files.contains(kTenantSpecFile)) return std::nullopt;
  const auto tenantSpec = tenantSpecIn(files);
  if (!tenantSpec) return tenantSpec.error().within("{}", where);
  if (tenantSpec->name == tenant) return *tenantSpec;
  return fail(Fault::Conflict, "{} is tenant {}'s, not {}'s", where, tenantSpec->name, tenant);
}

// A line for each.
Result<std::vector<std::string>> changesBetween(const TenantSpec& earlier,
                                                const TenantSpec& wanted) {
  const json::Object before = earlier.toJson();
  json::Object after = wanted.toJson();
  after.erase("hostRanges");  // They show in denyEgress.
  after.erase("rights");
  for (const auto& [key, flag] : kFixedForLife) {
    if (before.at(key) == after.at(key)) continue;
    return fail(Fault::Conflict,
                "tenant {} was made with --{} {}, which cannot change; leave that out, or "
                "delete the tenant and its data directory",
                wanted.name, flag, json::serialize(before.at(key)));
  }
  std::vector<std::string> changes;
  for (const auto& entry : after) {
    const json::Value& old = before.at(entry.key());
    if (old == entry.value()) continue;
    changes.push_back(fmt::format("changed {} from {} to {}", std::string_view(entry.key()),
                                  printable(json::serialize(old), 200),
                                  printable(json::serialize(entry.value()), 200)));
  }
  return changes;
}

Task<Result<>> checkNothingIsForeign(OwnedObjects& own, const TenantSpec& tenantSpec) {
  for (const OwnedObject& what : clusterScopedObjects(tenantSpec.name))
    CO_TRY(co_await own.find(what));
  if (!tenantSpec.isMultiNamespace)
    CO_TRY(co_await own.find({kube::kNamespaces, {"", tenantSpec.hostNamespace}}));
  co_return {};
}

// For a host that lacks the tenant's Secret. A directory has a tenant spec only after a whole
// `tenant init`, and its keys admit that tenant's users. The account shows that the tenant still
// lives: it goes with the tenant, and a new one is made only after the Secret.
Task<Result<>> checkKeysMayBeUsed(OwnedObjects& own, const InitRequest& request) {
  const TenantSpec& tenantSpec = request.tenantSpec;
  if (!request.files.contains(kTenantSpecFile)) {
    if (!request.restores) co_return {};
    co_return fail(Fault::Invalid, "--restore: give a --data-dir that has the tenant's {}",
                   kTenantSpecFile);
  }
  if (request.restores) co_return {};
  CO_TRY_ASSIGN(
      const json::Value account,
      co_await own.find({kAccounts, {tenantSpec.controlNamespace, std::string(kAccount)}}));
  if (!account.is_null()) co_return {};
  co_return fail(Fault::Conflict,
                 "{} holds the keys of a tenant {} that the host no longer has, and they would let "
                 "its users in; give an empty directory for a new tenant, or --restore to bring "
                 "that one back",
                 request.folder, tenantSpec.name);
}

// Gives a line for the operator, if there is something to say.
Task<Result<std::string>> proveFence(OwnedObjects& own, const InitRequest& request, bool isNew) {
  if (request.probeImage.empty() && !isNew) co_return "";
  Result<> proof = fail(Fault::Invalid, "there is no --probe-image, which is Postern's own image");
  if (!request.probeImage.empty()) proof = co_await probeFence(own, request.probeImage);
  if (proof) co_return "the host enforces NetworkPolicy";
  const Error doubt =
      proof.error().within("the host was not shown to enforce NetworkPolicy").error();
  if (request.mayLackFence) co_return "warning: " + doubt.message;
  co_return fail(doubt.fault,
                 "{}. Without that, the tenant's pods reach everything. To go on, give "
                 "--allow-no-fence",
                 doubt.message);
}

Task<Result<>> removeWhatHasLapsed(kube::Api& host, const TenantSpec& tenantSpec,
                                   std::string inNamespace) {
  CO_TRY(co_await removeLiftedLimits(host, tenantSpec, inNamespace));
  co_return co_await removeLapsedIngresses(host, tenantSpec, inNamespace);
}

Task<Result<>> prepareNamespaces(OwnedObjects& own, const TenantSpec& tenantSpec) {
  if (!tenantSpec.isMultiNamespace) {
    CO_TRY(co_await prepareNamespace(own.host(), tenantSpec, tenantSpec.hostNamespace));
    co_return co_await removeWhatHasLapsed(own.host(), tenantSpec, tenantSpec.hostNamespace);
  }
  CO_TRY_ASSIGN(
      const json::Array all,
      co_await kube::listObjects(own.host(), kube::kNamespaces.pathIn(""), own.selector()));
  for (const json::Value& one : all) {
    const auto owner = Names(tenantSpec).ownerOf(one);
    if (!owner || !json::text(one, "/metadata/deletionTimestamp").empty()) continue;
    CO_TRY(co_await prepareNamespace(own.host(), tenantSpec, kube::nameOf(one).name,
                                     owner->name.name));
    CO_TRY(co_await removeWhatHasLapsed(own.host(), tenantSpec, kube::nameOf(one).name));
  }
  co_return {};
}

// All that is decided before the tenant's first object is written.
struct InitPlan {
  TenantSpec tenantSpec;
  HostNetwork hostNetwork;
  json::Value secret;
  Files files;
  std::vector<std::string> changes;
  bool gainsRights = false;
  std::string aboutFence;
};

Task<Result<InitPlan>> planInit(OwnedObjects& own, const InitRequest& request) {
  InitPlan plan{request.tenantSpec};
  TenantSpec& tenantSpec = plan.tenantSpec;
  CO_TRY(earlierTenantSpec(request.files, tenantSpec.name, request.folder));
  CO_TRY_ASSIGN(plan.secret, co_await findControlSecret(own, tenantSpec.name));
  if (plan.secret.is_null()) CO_TRY(co_await checkKeysMayBeUsed(own, request));
  CO_TRY_ASSIGN(plan.files, mergeKeys(request.files, filesInSecret(plan.secret)));
  CO_TRY_ASSIGN(const auto earlier,
                earlierTenantSpec(plan.files, tenantSpec.name, "the host's Secret"));

  if (earlier) tenantSpec.inherit(*earlier, request.givenOptions);
  if (tenantSpec.serviceRanges.empty()) {
    CO_TRY_ASSIGN(tenantSpec.serviceRanges, co_await serviceRangesOf(own.host()));
  }
  CO_TRY_ASSIGN(plan.hostNetwork, co_await discoverHostNetwork(own.host()));
  tenantSpec.denyHostRanges(textsOf(plan.hostNetwork.publicRanges));
  if (!earlier && !request.givenOptions.contains("metrics-api")) tenantSpec.servesMetricsApi = true;
  CO_TRY(co_await completeAmounts(own.host(), tenantSpec, request.givenOptions, !earlier));
  CO_TRY(co_await resolveKinds(own.host(), tenantSpec));
  CO_TRY(tenantSpec.check());
  if (earlier) {
    CO_TRY_ASSIGN(plan.changes, changesBetween(*earlier, tenantSpec));
    plan.gainsRights = !earlier->hasAllRights();
  }
  CO_TRY(co_await checkNothingIsForeign(own, tenantSpec));
  CO_TRY(co_await checkHostNamesAreFree(own.host(), tenantSpec));
  CO_TRY_ASSIGN(plan.aboutFence, co_await proveFence(own, request, plan.secret.is_null()));
  CO_TRY(completeAuthorities(plan.files));
  plan.files[std::string(kTenantSpecFile)] = json::serialize(tenantSpec.toJson()) + "\n";
  co_return plan;
}

std::vector<std::string> reportOn(const InitPlan& plan) {
  const TenantSpec& tenantSpec = plan.tenantSpec;
  std::vector<std::string> report = plan.changes;
  if (!report.empty() || plan.gainsRights)
    report.emplace_back("restart `postern tenant run` for it to follow");
  if (!plan.aboutFence.empty()) report.push_back(plan.aboutFence);
  if (!tenantSpec.quota.empty())
    report.push_back("its quota is " + joinWith(tenantSpec.quota, ", "));
  std::vector<std::string> warnings = warningsAboutRights(tenantSpec);
  if (!tenantSpec.ingressHosts.empty() && tenantSpec.ingressSources.empty()) {
    warnings.emplace_back(
        "no ingress controller can reach the tenant's pods until --allow-ingress names its "
        "namespace");
  }
  if (plan.hostNetwork.apiServers.empty() && tenantSpec.advertised.empty()) {
    warnings.emplace_back(
        "the host's Service `kubernetes` has no endpoints, so a control plane in a pod reaches "
        "the host's API only if --allow-control-egress covers it");
  }
  for (const std::string& warning : warnings) report.push_back("warning: " + warning);
  report.push_back(
      fmt::format("tenant {} has its control plane in the namespace {}, and its pods in {}",
                  tenantSpec.name, tenantSpec.controlNamespace,
                  tenantSpec.isMultiNamespace ? "vcluster-*" + Names(tenantSpec).namespaceSuffix()
                                              : tenantSpec.hostNamespace));
  return report;
}

}  // namespace

Task<Result<InitOutcome>> initTenant(kube::Api& host, InitRequest request) {
  OwnedObjects own(host, request.tenantSpec.name);
  CO_TRY_ASSIGN(InitPlan plan, co_await planInit(own, request));
  const TenantSpec& tenantSpec = plan.tenantSpec;

  CO_TRY_ASSIGN(const Url proxy,
                co_await putControlNamespace(own, tenantSpec, plan.hostNetwork.apiServers));
  CO_TRY(completeCredentials(plan.files, proxy));
  CO_TRY(co_await putControlSecrets(own, tenantSpec, plan.secret, plan.files));
  CO_TRY(co_await grantRights(own, tenantSpec));
  if (!tenantSpec.servesKubeletMetrics) CO_TRY(co_await removeNodeLifecycle(own, tenantSpec));
  CO_TRY(co_await prepareNamespaces(own, tenantSpec));

  InitOutcome outcome{{}, reportOn(plan)};
  if (request.folder.empty()) co_return outcome;
  outcome.files = std::move(plan.files);
  putFlags(outcome.files, tenantSpec, request.folder);
  std::string& kubeconfig = outcome.files[std::string(kHostKubeconfigFile)];
  CO_TRY_ASSIGN(const HostAccess access,
                co_await hostAccessFor(host, request.admin, tenantSpec, kubeconfig));
  kubeconfig = access.kubeconfig;
  outcome.report.push_back(fmt::format("the token in {}/{} ends at {}", request.folder,
                                       kHostKubeconfigFile, formatTime(access.expiry)));
  co_return outcome;
}

Task<Result<Files>> filesOnHost(kube::Api& host, std::string tenant) {
  OwnedObjects own(host, tenant);
  CO_TRY_ASSIGN(const json::Value secret, co_await findControlSecret(own, tenant));
  if (secret.is_null()) co_return fail(Fault::NotFound, "the host has no tenant {}", tenant);
  co_return filesInSecret(secret);
}

}  // namespace postern::tenant
