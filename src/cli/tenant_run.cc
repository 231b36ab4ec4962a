#include <algorithm>

#include "base/text.h"
#include "cli/gateway_options.h"
#include "cli/server_options.h"
#include "kube/selectors.h"
#include "tenant/proxy/run.h"
#include "tenant/sync/allowed_keys.h"

namespace postern::cli {
namespace {

// Those of the server's options for its gateway that a tenant's proxy has too.
bool isForTenants(const Option& option) {
  const std::string& name = option.name;
  return name.starts_with("max-") || name.starts_with("audit-") || name == "access-log" ||
         name == "anonymous-auth" || name == "review-cache-ttl" || name == "request-timeout" ||
         name == "idle-timeout" || name == "stall-timeout" || name == "shutdown-timeout" ||
         name == "proxy-protocol-from";
}

Result<> readProxyOptions(Settings settings, tenant::proxy::Config& config) {
  for (const Option& option : gatewayOptions())
    settings.fallbacks.try_emplace(option.name, option.fallback);
  server::Config read;
  TRY(readGatewayOptions(settings, read));
  config.gateway = read.gateway;
  config.http = read.http;
  config.shutdownTimeout = read.shutdownTimeout;
  config.accessLog = read.accessLog;
  config.auditLog = read.auditLog;
  config.auditPolicyFile = read.auditPolicyFile;
  config.auditsStrictly = read.auditsStrictly;
  return {};
}

Result<> readHookOptions(const Settings& settings, tenant::proxy::Config& config) {
  if (settings.text("hook-url").empty()) {
    if (settings.text("hook-ca-file").empty() && settings.list("hook-kind").empty()) return {};
    return fail(Fault::Invalid, "--hook-ca-file and --hook-kind need --hook-url");
  }
  TRY_ASSIGN(config.hookUrl, settings.parsed("hook-url", parseServerUrl));
  config.hookCaFile = settings.text("hook-ca-file");
  std::vector<std::string> known;
  for (const kube::Kind& kind :
       {kube::kConfigMaps, kube::kEndpoints, kube::kEvents, kube::kNodes, kube::kVolumes,
        kube::kClaims, kube::kPods, kube::kSecrets, kube::kServices, kube::kEndpointSlices,
        kube::kPolicies, kube::kBudgets, kube::kIngresses, kube::kPriorityClasses}) {
    known.emplace_back(kind.name);
  }
  for (const std::string& kind : settings.list("hook-kind")) {
    if (std::ranges::count(known, kind) == 0) {
      return fail(Fault::Invalid, "--hook-kind: \"{}\" is not one of: {}", kind,
                  joinWith(known, ", "));
    }
    config.hookKinds.insert(kind);
  }
  return {};
}

Result<std::vector<std::string>> parseKeyPatterns(const std::vector<std::string>& patterns) {
  for (const std::string& pattern : patterns) {
    if (!tenant::sync::isKeyPattern(pattern))
      return fail(Fault::Invalid, "\"{}\" is neither a key nor the start of one with a *", pattern);
  }
  return patterns;
}

Result<> readSyncOptions(const Settings& settings, tenant::sync::Settings& sync) {
  sync.protectedTaints = settings.list("protected-taint");
  for (const std::string& key : sync.protectedTaints) {
    if (!kube::isLabelKey(key))
      return fail(Fault::Invalid, "--protected-taint: \"{}\" is not a taint's key", key);
  }
  sync.allowedVolumes = settings.list("allow-volume");
  TRY_ASSIGN(sync.allowedAnnotations, settings.parsedList("allow-annotation", parseKeyPatterns));
  TRY_ASSIGN(sync.allowedLabels, settings.parsedList("allow-label", parseKeyPatterns));
  TRY_ASSIGN(sync.loadBalancerRanges, settings.parsedList("allow-load-balancer-ip", parseCidrs));
  TRY_ASSIGN(sync.mostNamespaces, settings.number("max-namespaces", 1, 1000));
  sync.hostsImage = settings.text("hosts-image");
  TRY_ASSIGN(sync.tokenRefresh, settings.parsed("token-refresh", parseTimeLimit));
  TRY_ASSIGN(sync.mostObjects, settings.number("max-objects", 1, 100'000));
  return {};
}

Result<> runTenant(const Settings& settings) {
  tenant::proxy::Config config{.dataDir = settings.text("data-dir"),
                               .hostKubeconfig = settings.text("kubeconfig"),
                               .context = settings.text("context"),
                               .servesDebugRoutes = settings.on("debug-routes")};
  if (config.dataDir.empty())
    return fail(Fault::Invalid, "give --data-dir: the folder that `tenant init` made");
  TRY_ASSIGN(config.apiServer, settings.parsed("apiserver", parseServerUrl));
  TRY_ASSIGN(config.listen, settings.parsed("listen", parseListen));
  TRY_ASSIGN(config.tlsNames, settings.parsedList("tls-san", parseHosts));
  TRY_ASSIGN(config.certificateLifetime, settings.parsed("cert-lifetime", parseDuration));
  if (config.certificateLifetime < 10s)
    return fail(Fault::Invalid, "--cert-lifetime must be 10s or more");
  TRY(readHookOptions(settings, config));
  TRY(readSyncOptions(settings, config.sync));
  TRY(readProxyOptions(settings, config));
  return tenant::proxy::run(config);
}

}  // namespace

Command tenantRunCommand() {
  using enum Option::Kind;
  std::vector<Option> options = bySubject({
      {"The proxy",
       {{"data-dir", "The folder that `tenant init` made"},
        {"kubeconfig", "For the host, if not the data directory's or the pod's own account"},
        contextOption(),
        {"apiserver", "The tenant's API server", "https://127.0.0.1:6443"},
        {"listen", "Address and port to serve on", ":8443"},
        {"tls-san", "More names and addresses that clients call this proxy", "", List},
        {"cert-lifetime", "How long each serving certificate lasts", "8760h"},
        {"debug-routes", "Show the syncer's state to the tenant's administrators", "", Switch}}},
      {"Syncing",
       {{"hook-url", "A webhook that may rewrite or refuse what the syncer writes"},
        {"hook-ca-file", "The CA of its certificate, if not one of the system's"},
        {"hook-kind", "The kinds that it is shown, such as Pod, if not all", "", List},
        {"max-namespaces", "Host namespaces, in multi-namespace mode", "100"},
        {"max-objects", "Host copies of each kind", "20000"},
        {"hosts-image", "An image with a shell, to put a pod's full name in its hosts file"},
        {"token-refresh", "The longest that a pod's token goes unreplaced", "30m"}}},
      {"What may reach the host",
       {{"protected-taint", "More keys of taints that a tenant may not tolerate or change", "",
         List},
        {"allow-volume", "More kinds of inline volume that pods may have, such as csi", "", List},
        {"allow-annotation", "Keys, or PREFIX*, of annotations that reach the host", "", List},
        {"allow-label", "Keys, or PREFIX*, of labels that reach the host as they are", "", List},
        {"allow-load-balancer-ip", "Ranges that a Service's loadBalancerIP may be in", "", List}}},
  });
  std::ranges::copy_if(gatewayOptions(), std::back_inserter(options), isForTenants);
  std::ranges::find(options, "max-connections", &Option::name)->fallback = "4096";  // No tunnels.
  std::ranges::find(options, "max-unauthenticated-connections", &Option::name)->fallback = "512";
  return {"tenant run", "Run a tenant's proxy and syncer", {}, options, runTenant};
}

}  // namespace postern::cli
