#include "server/startup.h"

#include <algorithm>

#include "gateway/cluster_objects.h"
#include "io/socket_address.h"
#include "kube/kubeconfig.h"
#include "server/data_dir.h"
#include "tunnel/native/protocol.h"

namespace postern::server {
namespace {

bool listensOn(const HostPort& listening, const HostPort& target) {
  if (listening.port != target.port) return false;
  const std::string host = target.host == "localhost" ? "127.0.0.1" : target.host;
  const auto address = Ip::parse(host);
  if (!address || !listening.ip().value_or(Ip()).isUnspecified()) return listening.host == host;
  return address->isLoopback() || std::ranges::count(interfaceAddresses(), *address) > 0;
}

Result<std::optional<kube::Kubeconfig>> loadUpstream(const Config& config,
                                                     const HostPort& listening) {
  if (config.kubeconfig.empty()) return std::nullopt;
  TRY_ASSIGN(kube::Kubeconfig upstream, kube::Kubeconfig::load(config.kubeconfig));
  if (config.apiServer) {
    // Its certificate is known to be good for the kubeconfig's name, and maybe for no other.
    if (upstream.serverName.empty()) upstream.serverName = upstream.server.authority.host;
    upstream.server = *config.apiServer;
  }
  if (!listensOn(listening, upstream.server.authority)) return upstream;
  return fail(Fault::Invalid,
              "{} leads to Postern itself, at {}; name the API server with --apiserver-url",
              config.kubeconfig, upstream.server.text());
}

// Postern's own client certificates stay in memory.
Result<Startup::Cluster> reachCluster(const kube::Kubeconfig& upstream, const DataDir& data,
                                      Duration lifetime) {
  const auto issue = [&](const pki::Authority& issuer, const pki::Subject& subject) {
    return issuer.issueWithNewKey(subject, pki::Usage::Client, lifetime);
  };
  TRY_ASSIGN(auto own, upstream.endpoint());
  TRY_ASSIGN(auto asFrontProxy,
             upstream.endpointAs(issue(data.frontProxyCa(), {data.frontProxyUser()})));
  TRY_ASSIGN(auto plain, upstream.endpointAs(std::nullopt));
  const pki::Subject kubeletClient{std::string(gateway::kKubeletClientUser)};
  TRY_ASSIGN(auto kubelets,
             tls::Context::forClient(std::nullopt, issue(data.clientCa(), kubeletClient)));
  return Startup::Cluster{std::move(own),
                          upstream.token,
                          {{std::move(asFrontProxy), std::move(plain)}, std::move(kubelets)}};
}

Url urlOnThisMachine(HostPort listening) {
  if (listening.ip().value_or(Ip()).isUnspecified()) listening.host = "127.0.0.1";
  return {.authority = std::move(listening)};
}

// The best guess at how other machines reach this one.
Url urlForAgents(const Config& config, const HostPort& listening) {
  std::vector<std::string> hosts = config.tlsNames;
  std::erase_if(hosts, [](const std::string& name) { return name.starts_with('*'); });
  if (config.advertiseAddress) hosts.push_back(config.advertiseAddress->text());
  const auto bound = listening.ip().value_or(Ip());
  if (bound.isLoopback()) hosts.clear();
  if (bound.isUnspecified()) {
    for (const Ip& address : interfaceAddresses()) {
      if (address.isV4() || !bound.isV4()) hosts.push_back(address.text());
    }
  }
  hosts.push_back(urlOnThisMachine(listening).authority.host);
  return {.authority = {hosts.front(),
                        config.advertisePort != 0 ? config.advertisePort : listening.port}};
}

std::string forShell(const std::string& word) {
  if (word.find_first_of(" \t\n'\"\\$&|;<>()[]{}*?!#~`") == std::string::npos) return word;
  std::string result = "'";
  for (const char c : word) result += c == '\'' ? "'\\''" : std::string(1, c);
  return result + "'";
}

}  // namespace

Result<Startup> Startup::prepare(const Config& config) {
  const Layout layout(config.dataDir);
  TRY_ASSIGN(const std::string socketPath, egressSocketFor(config));
  TRY(checkWritable(parentOf(socketPath)));
  TRY_ASSIGN(auto port, Listener::onTcp(config.listen));
  const HostPort listening = port->address();
  TRY_ASSIGN(const auto upstream, loadUpstream(config, listening));

  TRY_ASSIGN(DataDir data, DataDir::open(config));
  TRY_ASSIGN(Descriptor lock, lockFolder(layout.root()));
  const pki::Subject serving = data.servingSubject(config);
  TRY_ASSIGN(tls::Context tls,
             tls::Context::forServer(data.serverCa().issueWithNewKey(serving, pki::Usage::Server,
                                                                     config.certificateLifetime),
                                     {std::string(tunnel::native::kProtocol), "h2", "http/1.1"}));
  TRY_ASSIGN(const pki::Credential admin,
             data.leaf("client-admin", data.clientCa(),
                       {"system:admin", {std::string(auth::kMastersGroup)}}, pki::Usage::Client));
  data.stage(layout.kubeconfig("admin"),
             kube::kubeconfigHolding(urlOnThisMachine(listening), data.serverCa().bundle(), admin));
  data.stageEgressConfig(socketPath);

  const std::string command = "postern agent --server " +
                              forShell(urlForAgents(config, listening).text()) +
                              (config.program == "k3s" ? "" : " --program " + config.program);
  Startup startup{.lock = std::move(lock),
                  .port = std::move(port),
                  .joinCommand = command + " --token-file " + forShell(layout.agentToken()),
                  .joinCommandWithToken = command + " --token " + forShell(data.tokens()[0].text()),
                  .tls = std::move(tls),
                  .clientTrust = pki::Trust(data.clientCa().bundle()),
                  .issuer = {data.serverCa(), data.clientCa(), config.certificateLifetime},
                  .joinPasswords = {data.tokens()[0].password, data.tokens()[1].password},
                  .policy = config.policy};
  startup.policy.hasKubernetes = upstream.has_value();
  startup.policy.serverNames = serving.dnsNames;
  startup.policy.serverAddresses = serving.addresses;

  if (upstream) {
    TRY_ASSIGN(startup.cluster, reachCluster(*upstream, data, config.certificateLifetime));
    const HostPort& apiServer = upstream->server.authority;
    startup.policy.serverNames.push_back(apiServer.host);
    if (const auto address = apiServer.ip()) startup.policy.serverAddresses.push_back(*address);
  } else {
    TRY_ASSIGN(startup.localRecords, store::openSqlite(layout.database()));
  }
  TRY(makeFolders(parentOf(socketPath)));
  TRY_ASSIGN(startup.egressSocket, Listener::onPath(socketPath));
  TRY(data.commit());
  return startup;
}

}  // namespace postern::server
