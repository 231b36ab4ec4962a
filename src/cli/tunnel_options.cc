#include "cli/tunnel_options.h"

#include <algorithm>

#include "base/crypto.h"
#include "base/log.h"
#include "base/text.h"
#include "kube/selectors.h"
#include "server/layout.h"

namespace postern::cli {
namespace {

constexpr size_t kLongestSshUser = 32;

Result<std::vector<uint16_t>> parsePorts(const std::vector<std::string>& texts) {
  std::vector<uint16_t> ports;
  for (const std::string& text : texts) {
    const uint16_t port = parseNumber<uint16_t>(text).value_or(0);
    if (port == 0) return fail(Fault::Invalid, "\"{}\" is not a port", text);
    ports.push_back(port);
  }
  return ports;
}

Result<std::vector<routing::Strategy>> parseStrategies(const std::vector<std::string>& texts) {
  constexpr std::array<std::string_view, 3> kNames{"destHost", "defaultRoute", "default"};
  std::vector<routing::Strategy> strategies;
  for (const std::string& text : texts) {
    for (const std::string_view name : splitList(text)) {
      const auto* found = std::ranges::find(kNames, name);
      if (found == kNames.end()) {
        return fail(Fault::Invalid, "\"{}\" is not destHost, defaultRoute or default", name);
      }
      strategies.push_back(static_cast<routing::Strategy>(found - kNames.begin()));
    }
  }
  if (strategies.empty()) return fail(Fault::Invalid, "give at least one");
  return strategies;
}

Result<> readKonnectivity(const Settings& settings, server::Config& config) {
  server::Config::Konnectivity& own = config.konnectivity;
  own.users = settings.list("konnectivity-agent");
  own.caFile = settings.text("konnectivity-ca-file");
  own.audience = settings.text("konnectivity-audience");
  // With none, any token for the API server would do.
  if (own.audience.empty()) return fail(Fault::Invalid, "--konnectivity-audience is empty");
  own.serverId = randomSecret();
  TRY_ASSIGN(own.serverCount, settings.number("konnectivity-server-count", 1, 1000));
  TRY_ASSIGN(const auto strategies, settings.parsedList("proxy-strategies", parseStrategies));
  if (!own.users.empty() || !own.caFile.empty()) config.policy.strategies = strategies;
  return {};
}

Result<> addSshNode(const std::string& text, tunnel::ssh::Settings& ssh) {
  const auto parts = cut(text, "=");
  const std::string name = parts ? lowerCase(parts->first) : "";
  if (!isDnsName(name) || Ip::parse(name)) {
    return fail(Fault::Invalid, "\"{}\" is not NAME=HOST[:PORT]", text);
  }
  const auto bare = Ip::parse(parts->second);
  auto address = bare ? HostPort{bare->text(), ssh.port} : HostPort::parse(parts->second);
  if (!address) address = HostPort::parse(fmt::format("{}:{}", parts->second, ssh.port));
  if (!address || address->port == 0) {
    return fail(Fault::Invalid, "\"{}\" is not NAME=HOST[:PORT]", text);
  }
  if (ssh.nodes.try_emplace(name, *address).first->second != *address) {
    return fail(Fault::Invalid, "{} is given two addresses", name);
  }
  return {};
}

Result<> readSshNodes(const Settings& settings, server::Config& config) {
  tunnel::ssh::Settings& ssh = config.ssh;
  TRY_ASSIGN(const unsigned port, settings.number("ssh-port", 1, 65535));
  ssh.port = static_cast<uint16_t>(port);
  for (const std::string& text : settings.list("ssh-node")) {
    const Result<> added = addSshNode(text, ssh);
    if (!added) return added.error().within("--ssh-node");
  }
  const std::string selector(trim(settings.text("ssh-node-selector")));
  if (selector.empty()) return {};
  if (selector != "*" && !kube::isLabelSelector(selector)) {
    return fail(Fault::Invalid, "--ssh-node-selector: \"{}\" is not a label selector", selector);
  }
  ssh.selector = selector == "*" ? "" : selector;
  return {};
}

Result<Url> parseHealthUrl(const std::string& text) {
  const auto parts = cut(text, "?");
  TRY_ASSIGN(Url url, Url::parse(parts ? parts->first : text));
  if (parts) url.path = fmt::format("{}?{}", url.path.empty() ? "/" : url.path, parts->second);
  const bool isPlain = printable(url.path) == url.path && !url.path.contains(' ');
  if (!url.secure && url.userinfo.empty() && isPlain) return url;
  return fail(Fault::Invalid, "the URL must look like http://HOST:PORT/PATH");
}

Result<> readSsh(const Settings& settings, server::Config& config) {
  TRY(readSshNodes(settings, config));
  tunnel::ssh::Settings& ssh = config.ssh;
  ssh.user = settings.text("ssh-user");
  if (ssh.isUsed() && ssh.user.empty()) return fail(Fault::Invalid, "SSH nodes need --ssh-user");
  if (!ssh.isUsed() && !ssh.user.empty()) {
    return fail(Fault::Invalid, "--ssh-user needs --ssh-node or --ssh-node-selector");
  }
  if (printable(ssh.user) != ssh.user || ssh.user.starts_with('-')) {
    return fail(Fault::Invalid, "--ssh-user has a stray character");
  }
  if (ssh.user.size() > kLongestSshUser) {
    ssh.user.resize(kLongestSshUser);
    log::warning("--ssh-user is cut to {} characters: {}", kLongestSshUser, ssh.user);
  }

  const server::Layout layout(config.dataDir);
  const auto pathOr = [&](const std::string& name, std::string_view usual) {
    return settings.text(name).empty() ? layout.ssh(usual) : settings.text(name);
  };
  ssh.keyFile = pathOr("ssh-keyfile", "id_ed25519");
  ssh.knownHostsFile = pathOr("ssh-known-hosts", "known_hosts");
  ssh.trustsOnFirstUse = settings.on("ssh-trust-on-first-use");
  const std::string command = settings.text("ssh-install-command");
  for (const auto word : splitList(command, ' ')) ssh.installCommand.emplace_back(word);
  if (!settings.text("ssh-health-url").empty()) {
    TRY_ASSIGN(ssh.healthUrl, settings.parsed("ssh-health-url", parseHealthUrl));
  }
  TRY_ASSIGN(ssh.timeout, settings.parsed("ssh-timeout", parseTimeLimit));
  TRY_ASSIGN(ssh.keepalive, settings.parsed("ssh-keepalive", parseTimeLimit));
  TRY_ASSIGN(ssh.syncInterval, settings.parsed("ssh-sync-interval", parseTimeLimit));
  return {};
}

}  // namespace

std::vector<Option> tunnelOptions() {
  using enum Option::Kind;
  return bySubject({
      {"k3s's and Konnectivity's agents",
       {{"remotedialer-allow", "More loopback ports that remotedialer agents allow", "", List},
        {"konnectivity-agent", "Users who may be Konnectivity agents", "", List},
        {"konnectivity-ca-file", "A CA whose every certificate is a Konnectivity agent's"},
        {"konnectivity-audience", "The audience of agents' tokens", "system:konnectivity-server"},
        {"konnectivity-server-count", "How many servers an agent should connect to", "1"},
        {"proxy-strategies", "How an agent is chosen", "destHost,defaultRoute,default", List}}},
      {"SSH",
       {{"ssh-node", "NAME=HOST[:PORT] of a node to reach by SSH", "", List},
        {"ssh-node-selector", "The labels of Nodes to reach by SSH, or * for all"},
        {"ssh-port", "Their SSH port", "22"},
        {"ssh-user", "The user to log in as"},
        {"ssh-keyfile", "The private key, which is made if it is missing"},
        {"ssh-known-hosts", "The nodes' host keys, in OpenSSH's format"},
        {"ssh-trust-on-first-use", "Add the key of a host that is not there yet", "", Switch},
        {"ssh-allow", "Ports on their loopback to dial, besides the kubelet's", "", List},
        {"ssh-install-command", "A program to give the user and the public key to"},
        {"ssh-health-url", "A URL to fetch through each connection"},
        {"ssh-timeout", "How long connecting, or a health check, may take", "15s"},
        {"ssh-keepalive", "Time between keepalives", "10s"},
        {"ssh-sync-interval", "Time between installs of the key", "5m"}}},
  });
}

Result<> readTunnelOptions(const Settings& settings, server::Config& config) {
  TRY_ASSIGN(config.policy.remotedialerPorts,
             settings.parsedList("remotedialer-allow", parsePorts));
  TRY_ASSIGN(config.policy.sshPorts, settings.parsedList("ssh-allow", parsePorts));
  TRY(readKonnectivity(settings, config));
  return readSsh(settings, config);
}

}  // namespace postern::cli
