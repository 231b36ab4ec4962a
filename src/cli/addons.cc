#include <algorithm>
#include <iterator>
#include <string>
#include <vector>

#include "base/text.h"
#include "cli/server_options.h"
#include "kube/yaml_writer.h"
#include "metrics_api/registration.h"
#include "server/dns_addon.h"

namespace postern::cli {
namespace {

Result<std::vector<HostPort>> parseResolvers(const std::vector<std::string>& texts) {
  constexpr size_t kMostThatCoreDnsTakes = 15;
  if (texts.size() > kMostThatCoreDnsTakes)
    return fail(Fault::Invalid, "CoreDNS takes at most {}", kMostThatCoreDnsTakes);
  std::vector<HostPort> resolvers;
  for (const std::string& text : texts) {
    const auto bare = Ip::parse(text);
    const auto resolver = bare ? HostPort{bare->text(), 53} : HostPort::parse(text);
    if (!resolver || !resolver->ip() || resolver->port == 0)
      return fail(Fault::Invalid, "\"{}\" is not an IP address, perhaps with a port",
                  printable(text, 80));
    resolvers.push_back(*resolver);
  }
  return resolvers;
}

Result<> printAddons(const Settings& settings) {
  TRY_ASSIGN(const server::Config config, serverConfigFrom(settings));
  server::DnsAddon dns{settings.text("dns-image")};
  if (dns.image.empty() || dns.image.contains(' ') || printable(dns.image) != dns.image)
    return fail(Fault::Invalid, "--dns-image: \"{}\" is not an image's name",
                printable(dns.image, 80));
  TRY_ASSIGN(dns.upstreams, settings.parsedList("dns-upstream", parseResolvers));
  TRY_ASSIGN(std::vector<json::Object> objects, server::dnsManifests(config, dns));
  // An APIService that nobody serves would hold up the deletion of every namespace.
  if (config.servesMetricsApi)
    std::ranges::move(metrics_api::manifests(), std::back_inserter(objects));
  TRY_ASSIGN(const std::string text, kube::toYaml(objects));
  return print(text);
}

}  // namespace

Command addonsCommand() {
  std::vector<Option> options = serverOptions();
  options.push_back({"dns-image", "CoreDNS's image", "registry.k8s.io/coredns/coredns:v1.12.1"});
  options.push_back({"dns-upstream",
                     "Resolvers for names outside the cluster, if not each node's own", "",
                     Option::Kind::List});
  return {"addons", "Print the manifests for DNS and the metrics API", {}, options, printAddons};
}

}  // namespace postern::cli
