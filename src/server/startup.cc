#include "server/startup.h"

#include <algorithm>

#include "base/log.h"
#include "gateway/cluster_objects.h"
#include "kube/kubeconfig.h"
#include "metrics_api/registration.h"
#include "net/socket_address.h"
#include "nodes/join/server/agent_config.h"
#include "server/data_dir.h"
#include "server/secret_files.h"
#include "server/temporary_token.h"

namespace postern::server {
namespace {

bool listensOn(const HostPort& listening, const HostPort& target) {
  if (listening.port != target.port) return false;
  const std::string host = target.host == "localhost" ? "127.0.0.1" : target.host;
  const auto address = Ip::parse(host);
  if (!address || !listening.ip().value_or(Ip()).isUnspecified()) return listening.host == host;
  return address->isLoopback() || std::ranges::count(interfaceAddresses(), *address) > 0;
}

Result<std::vector<Url>> findApiServers(const Config& config, const HostPort& listening) {
  if (config.kubeconfig.empty()) return {};
  TRY_ASSIGN(const kube::Kubeconfig kubeconfig,
             kube::Kubeconfig::load(config.kubeconfig, config.context, kube::Plugins::Unattended));
  auto urls = config.apiServers.empty() ? std::vector{kubeconfig.server} : config.apiServers;
  for (const Url& url : urls) {
    if (!listensOn(listening, url.authority)) continue;
    return fail(Fault::Invalid,
                "{} leads to Postern itself, at {}; name the API server with --apiserver-url",
                config.kubeconfig, url.text());
  }
  return urls;
}

void noteApiServers(Startup& startup) {
  startup.gateway.kubeletClient = startup.credentials.upstream.value().value().kubelet;
  for (const Url& url : startup.apiServers) {
    startup.policy.serverNames.push_back(url.authority.host);
    if (const auto address = url.authority.ip()) startup.policy.serverAddresses.push_back(*address);
  }
}

// Where the other servers reach this one.
HostPort peerAddressOf(const Config& config, const HostPort& listening) {
  if (const auto& given = config.peerAddress)
    return {given->host, given->port != 0 ? given->port : listening.port};
  const Ip bound = listening.ip().value_or(Ip());
  if (!bound.isUnspecified()) return listening;
  std::vector<Ip> own = interfaceAddresses();
  std::erase_if(own, [&](const Ip& address) { return bound.isV4() && !address.isV4(); });
  auto best = std::ranges::find(own, config.advertiseAddress.value_or(Ip()));
  if (best == own.end()) best = std::ranges::find_if(own, &Ip::isV4);
  if (best == own.end()) best = own.begin();
  return {best != own.end() ? best->text() : "127.0.0.1", listening.port};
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

// What the other programs' agents need, and SSH.
Result<> prepareForOtherNodes(const Config& config, Startup& startup) {
  const HostPort own = urlForAgents(config, startup.port->address()).authority;
  join::AgentPorts ports{own.port, own.port};
  if (config.advertiseAddress) {
    startup.stockAgentSettings.server = {config.advertiseAddress->text(), own.port};
    startup.advertised = startup.stockAgentSettings.server;
  } else if (startup.policy.hasKubernetes) {
    ports.api = startup.apiServers.front().authority.port;
  } else {
    startup.stockAgentSettings.server = own;
  }
  TRY_ASSIGN(const json::Object told, agentConfigOf(config, ports));
  if (const Result<> alike = join::checkRangeFamilies(config.policy); !alike)
    log::warning("{}", alike.error().message);
  startup.stockAgentSettings.config = json::serialize(told) + "\n";

  startup.gateway.agents = {config.konnectivity.users, config.konnectivity.audience};
  if (!config.konnectivity.caFile.empty()) {
    const auto authorities = pki::loadChain(config.konnectivity.caFile);
    if (!authorities) return authorities.error().within("--konnectivity-ca-file");
    startup.gateway.agents.authorities.emplace(*authorities);
  }

  if (!config.ssh.isUsed()) return {};
  if (config.ssh.selector && !startup.policy.hasKubernetes) {
    return fail(Fault::Invalid, "--ssh-node-selector needs --kubeconfig");
  }
  const auto key = tunnel::ssh::ClientKey::loadOrCreate(config.ssh.keyFile);
  if (!key) return key.error().within("--ssh-keyfile");
  startup.sshKey = *key;
  return {};
}

Result<> openStores(const DataDir& data, Startup& startup) {
  if (startup.policy.hasKubernetes) {
    noteApiServers(startup);
  } else {
    TRY_ASSIGN(startup.localTokens, store::openTokenFile(data.layout().tokens()));
  }
  TRY_ASSIGN(startup.localRecords, store::openSqlite(data.layout().database()));
  return {};
}

std::string forShell(const std::string& word) {
  if (word.find_first_of(" \t\n'\"\\$&|;<>()[]{}*?!#~`") == std::string::npos) return word;
  std::string result = "'";
  for (const char c : word) result += c == '\'' ? "'\\''" : std::string(1, c);
  return result + "'";
}

Result<> prepareJoinCommands(const Config& config, const auth::Token& agentToken,
                             Startup& startup) {
  const std::string path = TemporaryToken::pathIn(Layout(config.dataDir).root());
  TRY_ASSIGN(const auth::Token token, TemporaryToken::renew(path, agentToken));
  // A running cluster has its own way to set a kubelet up, and its own kube-proxy.
  const bool setsNodesUp = startup.policy.hasKubernetes && config.pkiDir.empty();
  const std::string command = (setsNodesUp ? "postern join " : "postern agent --server ") +
                              forShell(urlForAgents(config, startup.port->address()).text()) +
                              (config.program == "k3s" ? "" : " --program " + config.program);
  startup.bareJoinCommand = command;
  startup.joinCommand = command + " --token-file " + forShell(path);
  startup.joinCommandWithToken = command + " --token " + forShell(token.text());
  return {};
}

}  // namespace

Result<json::Object> agentConfigOf(const Config& config, join::AgentPorts ports) {
  Result<json::Value> given;
  if (const std::string& file = config.agentConfigFile; !file.empty()) {
    const auto text = readFile(file);
    given = text ? json::parse(*text) : fail(text.error());
    if (given && !given->is_object()) given = fail(Fault::Invalid, "it must hold a JSON object");
  }
  auto told = given ? join::agentConfig(config.policy, ports, *given) : fail(given.error());
  if (!told) return told.error().within("--agent-config {}", config.agentConfigFile);
  return told;
}

Result<Startup> Startup::prepare(const Config& config) {
  const Layout layout(config.dataDir);
  TRY_ASSIGN(const std::string socketPath, egressSocketFor(config));
  TRY(checkWritable(parentOf(socketPath)));
  TRY_ASSIGN(auto port, Listener::onTcp(config.listen));
  const HostPort listening = port->address();
  // The kubeconfig's key and certificate may be among the files that are half replaced.
  if (pathExists(layout.incoming())) TRY(DataDir::open(config));
  TRY_ASSIGN(std::vector<Url> apiServers, findApiServers(config, listening));
  const auto cors = gateway::filters::Cors::allowing(config.gateway.corsOrigins);
  if (!cors) return cors.error().within("--cors-allowed-origins");
  const auto auditPolicy = gateway::loadAuditPolicy(config.auditPolicyFile);
  if (!auditPolicy) return auditPolicy.error().within("--audit-policy-file");

  TRY(admin::Etcd::check(config.etcd));

  TRY_ASSIGN(DataDir data, DataDir::open(config));
  TRY_ASSIGN(Descriptor lock, lockFolder(layout.root()));
  pki::Subject serving = data.servingSubject(config);
  if (config.servesMetricsApi) serving.dnsNames.emplace_back(metrics_api::kServingName);
  TRY_ASSIGN(
      Credentials credentials,
      Credentials::load(config, {serving, data.frontProxyUser(), urlOnThisMachine(listening)},
                        data.authorities()));
  TRY_ASSIGN(const pki::Credential admin,
             data.leaf("client-admin", data.clientCa(),
                       {"system:admin", {std::string(auth::kMastersGroup)}}, pki::Usage::Client));
  data.stage(layout.kubeconfig("admin"),
             kube::kubeconfigHolding(urlOnThisMachine(listening), data.serverCa().bundle(), admin));
  data.stageEgressConfig(socketPath);

  Startup startup{.lock = std::move(lock),
                  .port = std::move(port),
                  .credentials = std::move(credentials),
                  .peerAddress = peerAddressOf(config, listening),
                  .gateway = {config.gateway, *cors},
                  .policy = config.policy,
                  .apiServers = std::move(apiServers)};
  startup.gateway.joinPasswords = {data.tokens()[0].password, data.tokens()[1].password};

  startup.policy.serverNames = serving.dnsNames;
  startup.policy.serverAddresses = serving.addresses;
  TRY_ASSIGN(startup.datastore, checkDatastore(config, data));
  TRY(prepareForOtherNodes(config, startup));
  TRY(startup.gateway.openAuditLog(config.auditLog, *auditPolicy, config.auditsStrictly));
  TRY(startup.gateway.openAccessLog(config.accessLog));
  const bool isFirstStart = !pathExists(layout.database());
  TRY(openStores(data, startup));
  TRY(makeFolders(parentOf(socketPath)));
  TRY_ASSIGN(startup.egressSocket, Listener::onPath(socketPath));
  TRY(data.commit());
  TRY(prepareJoinCommands(config, data.tokens()[0], startup));
  startup.credentials.clientCas.front().takeFilesAsRead();
  TRY_ASSIGN(startup.secrets, readSecrets(layout));
  if (isFirstStart) TRY(noteFirstSecrets(layout, startup.secrets));
  if (config.encryptsSecrets && !data.hasEncryption()) {
    log::warning("Secrets are not encrypted; `postern secrets-encrypt enable` begins that");
  }
  return startup;
}

}  // namespace postern::server
