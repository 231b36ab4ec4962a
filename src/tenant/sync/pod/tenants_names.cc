// A pod's host name, hosts file and resolver, as they would be in a cluster of the tenant's own.

#include <algorithm>

#include "base/json_edit.h"
#include "tenant/sync/pod/references.h"
#include "tenant/sync/pod/spec.h"

namespace postern::tenant::sync {
namespace {

constexpr size_t kMostNameservers = 3;

// The kubelet ends the pod's own line with its host name. The names are arguments, not script.
constexpr std::string_view kHostsContainerForm = R"({
  "name": "$name", "image": "$image",
  "command": ["sh", "-c", "awk -v s=\"$1\" -v f=\"$2\" '$2 == s { $2 = f \" \" s } 1' /etc/hosts >/out/hosts",
              "sh", "$short", "$full"],
  "volumeMounts": [{"name": "$name", "mountPath": "/out"}],
  "resources": {"limits": {"cpu": "100m", "memory": "32Mi"}},
  "securityContext": {"runAsNonRoot": true, "runAsUser": 65534, "allowPrivilegeEscalation": false,
                      "capabilities": {"drop": ["ALL"]},
                      "seccompProfile": {"type": "RuntimeDefault"}}})";

std::string hostNameOf(const json::Value& spec, const std::string& pod) {
  if (std::string given = json::text(spec, "/hostname"); !given.empty()) return given;
  std::string name = pod.substr(0, 63);
  std::ranges::replace(name, '.', '-');
  while (name.ends_with('-')) name.pop_back();
  return name;
}

void useTenantsResolver(json::Value& spec, const std::string& inNamespace,
                        const PodInputs& inputs) {
  if (!json::text(spec, "/dnsPolicy").starts_with("ClusterFirst")) return;
  const std::string& domain = inputs.tenantSpec.clusterDomain;
  json::put(spec, "/dnsPolicy", "None");
  prependTo(spec, "/dnsConfig/nameservers", json::arrayOf({inputs.dnsAddress}));
  json::Array& servers = spec.at_pointer("/dnsConfig/nameservers").as_array();
  if (servers.size() > kMostNameservers) servers.resize(kMostNameservers);
  prependTo(spec, "/dnsConfig/searches",
            json::arrayOf({inNamespace + ".svc." + domain, "svc." + domain, domain}));
  const bool setsDots = std::ranges::any_of(
      json::items(spec, "/dnsConfig/options"),
      [](const json::Value& one) { return json::text(one, "/name") == "ndots"; });
  if (setsDots) return;
  prependTo(spec, "/dnsConfig/options",
            json::Array(1, json::Object{{"name", "ndots"}, {"value", "5"}}));
}

void addFullName(json::Value& spec, const std::string& name, const std::string& full,
                 const std::string& image) {
  const auto mountHosts = [](json::Value& container) {
    for (const json::Value& mount : json::items(container, "/volumeMounts")) {
      if (json::text(mount, "/mountPath") == "/etc/hosts") return;
    }
    const json::Object mount{
        {"name", kHostsContainer}, {"mountPath", "/etc/hosts"}, {"subPath", "hosts"}};
    prependTo(container, "/volumeMounts", json::Array(1, mount));
  };
  json::forEach(spec, "/initContainers/*", mountHosts);
  json::forEach(spec, "/containers/*", mountHosts);
  prependTo(spec, "/volumes",
            json::Array(1, json::Object{{"name", kHostsContainer}, {"emptyDir", json::Object()}}));
  const json::Object values{
      {"name", kHostsContainer}, {"image", image}, {"short", name}, {"full", full}};
  prependTo(spec, "/initContainers", json::Array(1, json::filledIn(kHostsContainerForm, values)));
}

}  // namespace

void useTenantsNames(json::Value& spec, const ObjectName& pod, const PodInputs& inputs) {
  const std::string name = hostNameOf(spec, pod.name);
  const std::string subdomain = json::text(spec, "/subdomain");
  json::put(spec, "/hostname", json::Value(name));
  // With these, the kubelet would name the pod in the host's domain.
  const bool isNamedInFull = json::flag(spec, "/setHostnameAsFQDN");
  json::remove(spec, {"/subdomain", "/setHostnameAsFQDN"});
  const std::string full = fmt::format("{}.{}.{}.svc.{}", name, subdomain, pod.inNamespace,
                                       inputs.tenantSpec.clusterDomain);
  if (!subdomain.empty() && isNamedInFull) {
    json::put(spec, "/hostnameOverride", json::Value(full));
  } else if (!subdomain.empty() && !inputs.hostsImage.empty()) {
    addFullName(spec, name, full, inputs.hostsImage);
  }
  useTenantsResolver(spec, pod.inNamespace, inputs);
}

}  // namespace postern::tenant::sync
