#include "server/dns_addon.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "base/text.h"
#include "server/startup.h"

namespace postern::server {
namespace {

using json::Object;

// Not kubeadm's and k3s's "coredns", so that a cluster's own Corefile is never overwritten.
constexpr std::string_view kDnsObjectName = "coredns-local";
constexpr std::string_view kDnsNamespace = "kube-system";
// Also on the pod, since that is the port which NetworkPolicies allow.
constexpr int kDnsPort = 53;
constexpr int kDnsHealthPort = 8080;
constexpr int kDnsReadyPort = 8181;
constexpr int kDnsMetricsPort = 9153;
constexpr int kDnsUser = 65532;

// Braces around one value would copy it with some compilers, and make a list with others.
json::Array listOfOne(const json::Value& item) { return json::Array(1, item); }

// By which NetworkPolicies and other programs know a cluster's DNS.
Object dnsLabels() { return {{"k8s-app", "kube-dns"}}; }

Object dnsObject(std::string_view apiVersion, std::string_view kind, const Object& rest,
                 std::string_view name = kDnsObjectName) {
  Object metadata{{"name", name}, {"namespace", kDnsNamespace}, {"labels", dnsLabels()}};
  if (kind.starts_with("Cluster")) metadata.erase("namespace");
  Object object{{"apiVersion", apiVersion}, {"kind", kind}, {"metadata", std::move(metadata)}};
  object.insert(rest.begin(), rest.end());
  return object;
}

// Beyond what every node's kube-proxy may read, that is only the namespaces.
std::vector<Object> dnsRights() {
  constexpr std::string_view kGroup = "rbac.authorization.k8s.io";
  const std::string version = fmt::format("{}/v1", kGroup);
  const auto mayWatch = [](const char* group, const std::vector<std::string>& resources) {
    return Object{{"apiGroups", listOfOne(group)},
                  {"resources", json::arrayOf(resources)},
                  {"verbs", json::arrayOf({"list", "watch"})}};
  };
  const json::Array rules{mayWatch("", {"namespaces", "services"}),
                          mayWatch("discovery.k8s.io", {"endpointslices"})};
  const Object role{{"apiGroup", kGroup}, {"kind", "ClusterRole"}, {"name", kDnsObjectName}};
  const Object account{
      {"kind", "ServiceAccount"}, {"name", kDnsObjectName}, {"namespace", kDnsNamespace}};
  return {dnsObject("v1", "ServiceAccount", {}),
          dnsObject(version, "ClusterRole", {{"rules", rules}}),
          dnsObject(version, "ClusterRoleBinding",
                    {{"roleRef", role}, {"subjects", listOfOne(account)}})};
}

std::string corefileFor(const std::string& domain, const std::vector<HostPort>& upstreams) {
  std::vector<std::string> resolvers(upstreams.size());
  std::ranges::transform(upstreams, resolvers.begin(), &HostPort::text);
  return fmt::format(R"(.:{} {{
    # Not on loopback: given systemd-resolved's 127.0.0.53, CoreDNS would ask itself, and exit.
    bind eth0
    errors
    health :{} {{
        lameduck 5s
    }}
    ready :{}
    prometheus :{}
    kubernetes {} in-addr.arpa ip6.arpa {{
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }}
    forward . {} {{
        max_concurrent 1000
    }}
    cache 30
    loop
    reload
    loadbalance
}}
)",
                     kDnsPort, kDnsHealthPort, kDnsReadyPort, kDnsMetricsPort, domain,
                     resolvers.empty() ? "/etc/resolv.conf" : joinWith(resolvers, " "));
}

// `key` is what a container or a Service calls the number.
json::Array dnsPorts(std::string_view key) {
  return {Object{{"name", "dns"}, {key, kDnsPort}, {"protocol", "UDP"}},
          Object{{"name", "dns-tcp"}, {key, kDnsPort}, {"protocol", "TCP"}},
          Object{{"name", "metrics"}, {key, kDnsMetricsPort}, {"protocol", "TCP"}}};
}

Object dnsContainer(const std::string& image) {
  // Slow to give up, since the node has no other.
  const auto probe = [](const char* path, int port, int period) {
    return Object{{"httpGet", Object{{"path", path}, {"port", port}}},
                  {"periodSeconds", period},
                  {"timeoutSeconds", 5},
                  {"failureThreshold", 10}};
  };
  // The official image's program has this file capability, and cannot start without it.
  const Object capabilities{{"drop", listOfOne("ALL")}, {"add", listOfOne("NET_BIND_SERVICE")}};
  return {
      {"name", "coredns"},
      {"image", image},
      {"args", listOfOne("-conf=/etc/coredns/Corefile")},
      {"ports", dnsPorts("containerPort")},
      {"resources", Object{{"requests", Object{{"cpu", "50m"}, {"memory", "64Mi"}}},
                           {"limits", Object{{"memory", "256Mi"}}}}},
      {"securityContext", Object{{"allowPrivilegeEscalation", false},
                                 {"readOnlyRootFilesystem", true},
                                 {"capabilities", capabilities}}},
      {"readinessProbe", probe("/ready", kDnsReadyPort, 2)},
      {"livenessProbe", probe("/health", kDnsHealthPort, 10)},
      {"volumeMounts",
       listOfOne(Object{{"name", "corefile"}, {"mountPath", "/etc/coredns"}, {"readOnly", true}})}};
}

Object dnsDaemonSet(const std::string& image) {
  const Object lowPort{{"name", "net.ipv4.ip_unprivileged_port_start"},
                       {"value", std::to_string(kDnsPort)}};
  const Object pod{
      {"serviceAccountName", kDnsObjectName},
      {"priorityClassName", "system-node-critical"},
      {"nodeSelector", Object{{"kubernetes.io/os", "linux"}}},
      // A node that it kept off would have no DNS at all. A toleration cannot leave out one taint,
      // so it runs in quarantine too, where its rights tell the node next to nothing new.
      {"tolerations", listOfOne(Object{{"operator", "Exists"}})},
      {"dnsPolicy", "Default"},
      {"enableServiceLinks", false},
      {"securityContext", Object{{"runAsNonRoot", true},
                                 {"runAsUser", kDnsUser},
                                 {"runAsGroup", kDnsUser},
                                 {"seccompProfile", Object{{"type", "RuntimeDefault"}}},
                                 {"sysctls", listOfOne(lowPort)}}},
      {"containers", listOfOne(dnsContainer(image))},
      {"volumes",
       listOfOne(Object{{"name", "corefile"}, {"configMap", Object{{"name", kDnsObjectName}}}})}};
  Object labels = dnsLabels();
  labels["app.kubernetes.io/name"] = kDnsObjectName;
  // The old pod goes only once the new one is ready.
  const Object surge{{"maxSurge", "25%"}, {"maxUnavailable", 0}};
  const Object spec{{"selector", Object{{"matchLabels", labels}}},
                    {"updateStrategy", Object{{"type", "RollingUpdate"}, {"rollingUpdate", surge}}},
                    {"template", Object{{"metadata", Object{{"labels", labels}}}, {"spec", pod}}}};
  return dnsObject("apps/v1", "DaemonSet", {{"spec", spec}});
}

}  // namespace

Result<Ip> clusterDnsOf(const Config& config) {
  TRY_ASSIGN(const json::Value told, agentConfigOf(config, {}));
  const std::string first = json::text(told, "/ClusterDNSs/0");
  const auto address = Ip::parse(first.empty() ? json::text(told, "/ClusterDNS") : first);
  if (address && anyContains(config.policy.serviceRanges, *address)) return *address;
  return fail(Fault::Invalid,
              "the address of DNS is not in --service-cidr: it is the tenth of the first range, or "
              "ClusterDNS in --agent-config");
}

Result<std::vector<json::Object>> dnsManifests(const Config& config, const DnsAddon& addon) {
  TRY_ASSIGN(const Ip address, clusterDnsOf(config));
  const Object files{{"Corefile", corefileFor(config.policy.clusterDomain, addon.upstreams)}};
  const Object service{{"clusterIP", address.text()},
                       {"internalTrafficPolicy", "Local"},
                       {"selector", dnsLabels()},
                       {"ports", dnsPorts("port")}};
  std::vector<Object> objects = dnsRights();
  objects.push_back(dnsObject("v1", "ConfigMap", {{"data", files}}));
  objects.push_back(dnsDaemonSet(addon.image));
  objects.push_back(dnsObject("v1", "Service", {{"spec", service}}, "kube-dns"));
  return objects;
}

}  // namespace postern::server
