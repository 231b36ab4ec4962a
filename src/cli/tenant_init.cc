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
          .controlRanges = settings.list("allow-control-egress"),
          .ingressSources = settings.list("allow-ingress"),
          .ingressHosts = settings.list("ingress-host"),
          .maxPriority = settings.text("max-priority"),
          .storageClasses = settings.list("storage-class"),
          .ingressClasses = settings.list("ingress-class"),
          .runtimeClasses = settings.list("runtime-class")};
}

Result<> runTenantInit(const Settings& settings) {
  tenant::InitRequest request{tenantSpecFrom(settings)};
  TRY(request.tenantSpec.check());
  // These are checked once the host has completed them.
  request.tenantSpec.quota = settings.list("quota");
  request.tenantSpec.defaultRequests = settings.list("default-requests");
  request.tenantSpec.defaultLimits = settings.list("default-limits");
  request.tenantSpec.syncedKinds = settings.list("sync-kind");
  request.tenantSpec.importedKinds = settings.list("import-kind");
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
  request.probeImage = settings.text("probe-image");
  request.mayLackFence = settings.on("allow-no-fence");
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
            {"service-cidr", "The host's Service ranges, if it does not say them", "", List},
            {"probe-image", "Postern's image, to prove that the host enforces NetworkPolicy"},
            {"allow-no-fence", "Go on without that proof", "", Switch}}},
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
            {"allow-ingress", "Ranges, and namespaces of the host, that may reach its pods", "",
             List},
            {"ingress-host", "Names, or *.DOMAIN, that its Ingresses may serve", "", List},
            {"kubelet-metrics", "Serve kubelet metrics. The grant permits exec in any host pod", "",
             Switch},
            {"node-changes", "Pass the tenant's changes of nodes on to the host", "", Switch},
            {"metrics-api", "Serve the host's metrics.k8s.io, as a new tenant does", "", Switch}}},
          {"What it may use",
           {{"quota", "RESOURCE=QUANTITY in place of the defaults, or default, or none", "", List},
            {"default-requests", "The same, for containers (cpu=10m,memory=32Mi)", "", List},
            {"default-limits", "The same, for containers (cpu=1,memory=1Gi)", "", List},
            {"max-priority", "The highest priority of its pods, if they may have one"},
            {"storage-class", "The host's classes, or *, if not only the default one", "", List},
            {"ingress-class", "Likewise", "", List},
            {"runtime-class", "The host's classes, or *", "", List},
            {"sync-kind", "PLURAL.GROUP of more kinds to copy to the host", "", List},
            {"import-kind", "PLURAL.GROUP of the host's objects to show it, read-only", "", List}}},
      }),
      runTenantInit};
}

}  // namespace postern::cli
