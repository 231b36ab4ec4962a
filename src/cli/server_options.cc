#include "cli/server_options.h"

#include <algorithm>
#include "base/text.h"
#include "cli/gateway_options.h"
#include "cli/peer_options.h"
#include "cli/tunnel_options.h"
#include "server/layout.h"
#include "tunnel/native/protocol.h"

namespace postern::cli {

Result<HostPort> parseListen(const std::string& text) {
  TRY_ASSIGN(
      HostPort address,
      HostPort::parse(text.starts_with(':') && !text.starts_with("::") ? "[::]" + text : text));
  if (address.host == "localhost") address.host = "127.0.0.1";
  return address;
}

Result<std::vector<std::string>> parseHosts(const std::vector<std::string>& texts) {
  std::vector<std::string> hosts;
  for (const std::string& text : texts) {
    const auto address = Ip::parse(text);
    const std::string host = address ? address->text() : lowerCase(text);
    if (!address && !isDnsName(host.starts_with("*.") ? host.substr(2) : host)) {
      return fail(Fault::Invalid, "\"{}\" is neither a name nor an address", text);
    }
    hosts.push_back(host);
  }
  return hosts;
}

namespace {

Result<std::vector<Url>> parseServerUrls(const std::vector<std::string>& texts) {
  std::vector<Url> urls;
  for (const std::string& text : texts) {
    TRY_ASSIGN(Url url, parseServerUrl(text));
    if (std::ranges::count(urls, url.text(), &Url::text) == 0) urls.push_back(std::move(url));
  }
  return urls;
}

Result<routing::Policy> policyFrom(const Settings& settings) {
  routing::Policy policy{.localNode = lowerCase(settings.text("node-name")),
                         .clusterDomain = lowerCase(settings.text("cluster-domain"))};
  if (!isDnsName(policy.clusterDomain)) {
    return fail(Fault::Invalid, "--cluster-domain is not a DNS name");
  }
  TRY_ASSIGN(policy.mode, settings.parsed("egress-selector-mode", tunnel::parseEgressMode));
  TRY_ASSIGN(policy.resumeTimeout, settings.parsed("resume-timeout", parseDuration));
  if (policy.resumeTimeout > tunnel::native::kLongestResumeTimeout)
    return fail(Fault::Invalid, "--resume-timeout may be at most 24h");
  TRY_ASSIGN(policy.serviceRanges, settings.parsedList("service-cidr", parseCidrs));
  if (settings.list("cluster-cidr") != std::vector<std::string>{"any"}) {
    TRY_ASSIGN(policy.podRanges, settings.parsedList("cluster-cidr", parseCidrs));
  }
  policy.hasPodNetwork = settings.on("pod-network");
  if (policy.hasPodNetwork && policy.podRanges.empty())
    return fail(Fault::Invalid, "--pod-network needs a range in --cluster-cidr");
  TRY_ASSIGN(policy.directRanges, settings.parsedList("direct-cidr", parseCidrs));
  policy.directNames = settings.list("direct-name");
  if (policy.directNames != std::vector<std::string>{"*"}) {
    TRY_ASSIGN(policy.directNames, settings.parsedList("direct-name", parseHosts));
  }
  return policy;
}

Result<> readNewCluster(const Settings& settings, server::Config& config) {
  if (!settings.on("new-cluster")) return {};
  if (!config.pkiDir.empty())
    return fail(Fault::Invalid, "--pki-dir is for a running cluster, so not with --new-cluster");
  if (settings.list("advertise-address").empty()) {
    return fail(Fault::Invalid,
                "--new-cluster needs --advertise-address: the address at which nodes and pods "
                "reach this machine");
  }
  const server::Layout layout(config.dataDir);
  if (config.kubeconfig.empty()) config.kubeconfig = layout.kubeconfig("supervisor");
  if (config.kubeletCaFile.empty()) config.kubeletCaFile = layout.tls("server-ca.crt");
  return {};
}

}  // namespace

std::vector<Option> serverOptions() {
  constexpr auto kList = Option::Kind::List;
  std::vector<Option> options = bySubject({
      {"Serving",
       {dataDirOption(),
        {"listen", "Address and port to serve on", ":6443"},
        {"tls-san", "More names and addresses that clients call this server", "", kList},
        {"threads", "Worker threads, if not one for each core that the process may use"},
        programOption()}},
      {"The API server",
       {{"new-cluster", "The control plane runs on Postern's CAs and the flags that it prints", "",
         Option::Kind::Switch},
        {"kubeconfig", "The API server, and Postern's credentials for it"},
        contextOption(),
        {"apiserver-url", "The API servers, if not the one in the kubeconfig", "", kList},
        {"advertise-address", "Point the kubernetes Service at Postern, on this address"},
        {"advertise-port", "The port that nodes use, if it is not the one listened on"},
        {"metrics-api", "Serve metrics.k8s.io, for kubectl top and autoscaling", "",
         Option::Kind::Switch}}},
      {"Routing",
       {{"egress-socket",
         "Unix socket for the API server's CONNECTs, if not in the data directory"},
        {"egress-selector-mode", "What goes through tunnels: disabled, agent, pod or cluster",
         "pod"},
        {"resume-timeout", "How long a stream is kept while its node is away; 0 for not at all",
         "5m"},
        {"offline-grace",
         "How long pods stay on an unreachable node that has an API cache; 0 for the usual time",
         "24h"},
        {"node-name", "The node on this machine, which is dialled directly"},
        {"cluster-cidr", "The pod network, which no pod route leaves; or any", "10.42.0.0/16",
         kList},
        {"pod-network", "Carry packets between the pods of different nodes", "",
         Option::Kind::Switch},
        {"service-cidr", "The Service range", "10.43.0.0/16", kList},
        {"cluster-domain", "The cluster's DNS domain", "cluster.local"},
        {"direct-cidr", "Loopback or link-local ranges that the server may dial", "", kList},
        {"direct-name", "Names that the server may look up and dial: NAME, *.SUFFIX or *", "",
         kList}}},
      {"Joining",
       {{"admission",
         "New nodes join at once (auto), once approved (manual), or in quarantine (checks)",
         "auto"},
        {"pki-dir", "Use an existing cluster's CAs, in kubeadm's layout or k3s's"},
        {"cert-lifetime", "How long issued certificates last", "8760h"},
        {"claim-lifetime", "How long a name waits for its Node or its tunnel", "10m"},
        {"node-password-file", "The password of the node on this machine"},
        {"agent-config", "A JSON object of more that k3s's agents are told"}}},
  });
  std::ranges::move(peerOptions(), std::back_inserter(options));
  std::ranges::move(tunnelOptions(), std::back_inserter(options));
  std::ranges::move(gatewayOptions(), std::back_inserter(options));
  return options;
}

Result<server::Config> serverConfigFrom(const Settings& settings) {
  server::Config config{.dataDir = settings.text("data-dir"),
                        .pkiDir = settings.text("pki-dir"),
                        .kubeconfig = settings.text("kubeconfig"),
                        .egressSocket = settings.text("egress-socket")};
  TRY_ASSIGN(config.program, programFrom(settings));
  const std::vector<std::string> admissions{"auto", "manual", "checks"};
  TRY_ASSIGN(const std::string admission, settings.oneOf("admission", admissions));
  config.admission =
      static_cast<join::Admission>(std::ranges::find(admissions, admission) - admissions.begin());
  TRY_ASSIGN(config.listen, settings.parsed("listen", parseListen));
  TRY_ASSIGN(config.tlsNames, settings.parsedList("tls-san", parseHosts));
  TRY_ASSIGN(config.policy, policyFrom(settings));
  config.context = settings.text("context");
  TRY(readGatewayOptions(settings, config));
  TRY(readNewCluster(settings, config));
  config.policy.hasKubernetes = !config.kubeconfig.empty();
  TRY_ASSIGN(config.offlineGrace, settings.parsed("offline-grace", parseDuration));
  config.servesMetricsApi = settings.on("metrics-api");
  if (config.servesMetricsApi && config.policy.mode == tunnel::EgressMode::Disabled) {
    return fail(Fault::Invalid,
                "--metrics-api is reached through the egress socket, which the API server does not "
                "use with --egress-selector-mode disabled");
  }
  if (settings.given("threads")) {
    TRY_ASSIGN(config.threads, settings.number("threads", 1, server::kMostWorkers));
  }
  TRY_ASSIGN(config.certificateLifetime, settings.parsed("cert-lifetime", parseDuration));
  if (config.certificateLifetime < 1min) {
    return fail(Fault::Invalid, "--cert-lifetime must be 1m or more");
  }

  TRY_ASSIGN(config.apiServers, settings.parsedList("apiserver-url", parseServerUrls));
  TRY(readTunnelOptions(settings, config));
  TRY(readPeerOptions(settings, config));
  TRY_ASSIGN(config.claimLifetime, settings.parsed("claim-lifetime", parseTimeLimit));
  config.agentConfigFile = settings.text("agent-config");
  config.nodePasswordFiles = settings.list("node-password-file");
  if (config.nodePasswordFiles.empty()) {
    config.nodePasswordFiles = {
        config.dataDir + "/agent/node-password",
        config.program == "k8e" ? "/etc/k8e/node/password" : "/etc/rancher/node/password"};
  }
  TRY_ASSIGN(const auto advertised, settings.parsedList("advertise-address", parseIps));
  if (!advertised.empty()) config.advertiseAddress = advertised.back();
  if (settings.given("advertise-port")) {
    TRY_ASSIGN(const unsigned port, settings.number("advertise-port", 1, 65535));
    config.advertisePort = static_cast<uint16_t>(port);
  }
  return config;
}

}  // namespace postern::cli
