#include "base/file.h"
#include "base/text.h"
#include "cli/kubernetes_version.h"
#include "cli/tenant_host.h"
#include "tenant/setup/flags.h"
#include "tenant/setup/lifecycle.h"

namespace postern::cli {
namespace {

tenant::TenantSpec tenantSpecFrom(const Settings& settings) {
  const std::string name = settings.text("name");
  return {.name = name,
          .controlNamespace = tenant::controlNamespaceOf(name),
          .hostNamespace =
              settings.given("host-namespace") ? settings.text("host-namespace") : "tenant-" + name,
          .isMultiNamespace = settings.on("multi-namespace"),
          .clusterDomain = settings.text("cluster-domain"),
          .podSecurity = settings.text("pod-security"),
          .servesKubeletMetrics = settings.on("kubelet-metrics"),
          .passesNodeChanges = settings.on("node-changes"),
          .servesMetricsApi = settings.on("metrics-api"),
          .serviceRanges = settings.list("service-cidr"),
          .tlsSans = settings.list("tls-san"),
          .advertised = settings.text("advertise"),
          .allowedRanges = settings.list("allow-egress"),
          .deniedRanges = settings.list("deny-egress"),
          .controlRanges = settings.list("allow-control-egress")};
}

Result<> runTenantInit(const Settings& settings) {
  tenant::InitRequest request{tenantSpecFrom(settings)};
  TRY(request.tenantSpec.check());
  for (const auto& option : settings.origins) request.givenOptions.insert(option.first);
  const std::string folder =
      settings.given("data-dir") ? absolutePath(settings.text("data-dir")) : "";
  // It goes into files that have a flag on each line.
  if (folder.contains('\n') || (!folder.empty() && settings.text("data-dir").empty()))
    return fail(Fault::Invalid, "--data-dir: give a path with no line break in it");
  std::optional<int> minor;
  if (!folder.empty()) {
    TRY_ASSIGN(minor, findKubernetesMinor(settings));
    TRY(checkWritable(folder));
    TRY_ASSIGN(request.files, tenant::readFiles(folder));
  }
  Loop loop;
  TRY_ASSIGN(const TenantHost host, TenantHost::open(settings));
  request.folder = folder;
  request.admin = host.kubeconfig;
  request.restores = settings.on("restore");
  TRY_ASSIGN(tenant::InitOutcome outcome,
             loop.run(tenant::initTenant(host.client->api(), std::move(request))));
  if (!folder.empty()) {
    tenant::addFlagsOfRelease(outcome.files, folder, minor);
    TRY(tenant::writeFiles(folder, outcome.files));
  }
  return print(joinWith(outcome.report, "\n") + "\n");
}

}  // namespace

Command tenantInitCommand() {
  using enum Option::Kind;
  return {
      "tenant init",
      "Make a virtual cluster's keys, namespaces and rights on the host, or update them",
      {"name"},
      bySubject({
          {"The host",
           {TenantHost::option(),
            contextOption(),
            {"host-namespace", "The namespace for the tenant's pods (tenant-NAME)"},
            {"multi-namespace", "Give each of the tenant's namespaces one on the host", "", Switch},
            {"service-cidr", "The host's Service ranges, if it does not say them", "", List}}},
          {"The control plane",
           {{"data-dir",
             "Also write the keys and flags here, to run the tenant outside the cluster"},
            {"restore", "Bring back a tenant that the host no longer has, from --data-dir", "",
             Switch},
            kubernetesVersionOption(),
            {"advertise", "IP:PORT at which pods reach a `tenant run` outside the cluster"},
            {"tls-san", "More names or addresses for the proxy's certificate", "", List},
            {"cluster-domain", "The tenant's DNS domain", "cluster.local"}}},
          {"What the tenant may do",
           {{"pod-security", "restricted, baseline or privileged", "baseline"},
            {"allow-egress", "Private ranges that the tenant may reach", "", List},
            {"deny-egress", "Public ranges that it may not reach", "", List},
            {"allow-control-egress", "CIDR:PORT that only its control plane may reach", "", List},
            {"kubelet-metrics", "Serve kubelet metrics. The grant permits exec in any host pod", "",
             Switch},
            {"node-changes", "Pass the tenant's changes of nodes on to the host", "", Switch},
            {"metrics-api", "Serve metrics.k8s.io from the host's metrics-server", "", Switch}}},
      }),
      runTenantInit};
}

}  // namespace postern::cli
