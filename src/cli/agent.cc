#include "cli/agent.h"

#include <algorithm>

#include "agent/agent.h"
#include "agent/dial_rules.h"
#include "agent/node_files.h"
#include "async/concurrency.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/doctor.h"
#include "net/http/proxy.h"

namespace postern::cli {
namespace {

Result<std::optional<auth::Token>> tokenFrom(const Settings& settings) {
  const std::array<std::string, 3> proofs{"token", "token-file", "kubeconfig"};
  if (std::ranges::count_if(proofs, [&](const auto& name) { return settings.given(name); }) > 1) {
    return fail(Fault::Invalid, "give only one of --token, --token-file and --kubeconfig");
  }
  if (settings.given("token")) return auth::Token::parse(settings.text("token"));
  if (!settings.given("token-file")) return std::nullopt;

  const std::string path = settings.text("token-file");
  if (path.starts_with("K10") && path.contains("::"))
    return fail(Fault::Invalid, "--token-file takes a path; use --token");
  const auto token = auth::Token::load(path);
  // It is wise to delete the token once the node has joined.
  const bool deleted = !token && token.error().fault == Fault::NotFound &&
                       agent::NodeFiles(settings.text("data-dir")).hasJoined();
  if (deleted) return std::nullopt;
  return token;
}

Result<> readServers(const Settings& settings, agent::Config& config) {
  for (const std::string& text : settings.list("server")) {
    const auto url = parseServerUrl(text);
    if (!url) return url.error().within("--server");
    TRY_ASSIGN(auto proxy, http::proxyFromEnvironment(url->authority));
    config.servers.push_back({.url = *url, .proxy = std::move(proxy)});
  }
  if (config.servers.empty()) return fail(Fault::Invalid, "--server is required");
  if (settings.given("lb-server-port")) {
    TRY_ASSIGN(const auto port, settings.number("lb-server-port", 0, 65535));
    config.localPort = static_cast<uint16_t>(port);
  }
  TRY_ASSIGN(config.drainTimeout, settings.parsed("drain-timeout", parseDuration));
  return {};
}

Result<> runAgent(const Settings& settings) {
  TRY_ASSIGN(agent::Config config, agentConfigFrom(settings));
  if (settings.on("check")) return runAgentCheck(settings, std::move(config));
  return Loop().run(agent::run(std::move(config)));
}

Result<> readApiCache(const Settings& settings, agent::Config& config) {
  TRY_ASSIGN(const std::string mode, settings.oneOf("api-cache", {"off", "memory", "disk"}));
  config.apiCache = api_cache::modeNamed(mode).value();
  TRY_ASSIGN(const auto port, settings.number("api-cache-port", 1, 65535));
  config.apiCachePort = static_cast<uint16_t>(port);
  config.apiCacheKeyFile = settings.text("api-cache-key-file");
  if (mode == "off" || (config.kubeconfig.empty() && !config.speaksRemotedialer)) return {};
  return fail(Fault::Invalid,
              "--api-cache is for a node that joins by token, on Postern's own tunnel");
}

}  // namespace

Result<agent::Config> agentConfigFrom(const Settings& settings) {
  agent::Config config{.dataDir = settings.text("data-dir"),
                       .kubeconfig = settings.text("kubeconfig"),
                       .context = settings.text("context"),
                       .nodeName = lowerCase(settings.text("node-name"))};
  if (!config.nodeName.empty() && !isDnsName(config.nodeName)) {
    return fail(Fault::Invalid,
                "--node-name: \"{}\" is not a node name: use letters, digits, hyphens and dots",
                printable(config.nodeName, 80));
  }
  TRY(readServers(settings, config));
  TRY_ASSIGN(config.program, programFrom(settings));
  TRY_ASSIGN(config.token, tokenFrom(settings));
  TRY_ASSIGN(config.addresses, settings.parsedList("node-ip", parseIps));
  if (std::erase_if(config.addresses, std::mem_fn(&Ip::isLoopback)) > 0) {
    log::warning("--node-ip: a loopback address is every machine's, so the node does not claim it");
  }
  for (const std::string& text : settings.list("allow")) {
    const auto rule = agent::parseAllowed(text);
    if (!rule) return rule.error().within("--allow");
    config.allowed.push_back(*rule);
  }
  TRY_ASSIGN(const auto lanPort, settings.number("lan-port", 0, 65535));
  config.lanPort = static_cast<uint16_t>(lanPort);
  config.cniFolder = settings.text("cni-conf-dir");
  config.runsPrivilegedChecks = settings.on("privileged-checks");
  TRY_ASSIGN(config.labelsAndTaints, kube::LabelsAndTaints::parse(settings.list("node-label"),
                                                                  settings.list("node-taint")));
  TRY(config.labelsAndTaints.vetAsKubelets());
  TRY_ASSIGN(const std::string tunnel, settings.oneOf("tunnel", {"postern", "remotedialer"}));
  config.speaksRemotedialer = tunnel == "remotedialer";
  if (config.speaksRemotedialer && !config.labelsAndTaints.empty()) {
    return fail(Fault::Invalid,
                "with --tunnel remotedialer, give --node-label and --node-taint to the kubelet");
  }
  TRY(readApiCache(settings, config));
  return config;
}

Command agentCommand() {
  constexpr auto kList = Option::Kind::List;
  return {
      "agent",
      "Join a node, and hold its tunnel",
      {},
      bySubject({
          {"Joining",
           {{"server", "The URL of a server or a balancer; of several, they are tried in order", "",
             kList},
            {"token", "The join token, needed only once"},
            {"token-file", "A file that holds it, which keeps it out of the process list"},
            {"kubeconfig", "For a node that is in the cluster already: its kubelet's kubeconfig"},
            contextOption(),
            dataDirOption(),
            programOption()}},
          {"The node",
           {{"node-name", "The node's name, if not the host name"},
            {"node-ip", "The node's addresses, if not those of its Node", "", kList},
            {"node-label", "KEY=VALUE, for the server to put on its Node", "", kList},
            {"node-taint", "KEY[=VALUE]:EFFECT, likewise", "", kList},
            {"privileged-checks",
             "Let the server's host checks run as root, and install a firewall", "",
             Option::Kind::Switch}}},
          {"The tunnel",
           {{"allow", "HOST:PORT that the server may have dialled, besides the kubelet", "", kList},
            {"lb-server-port",
             "The loopback port that leads the kubelet to a server, if not 6445; 0 for none"},
            {"drain-timeout", "How long open streams may go on after SIGTERM", "20s"},
            {"tunnel", "postern, or remotedialer for a k3s server", "postern"}}},
          {"The pod network",
           {{"cni-conf-dir",
             "Where to write the CNI plugins' configuration, usually /etc/cni/net.d"},
            {"lan-port", "The UDP and TCP port by which nodes on one LAN link directly; 0 for none",
             "6446"}}},
          {"The API cache",
           {{"api-cache", "off; memory, to go on offline; or disk, also after a reboot", "off"},
            {"api-cache-port", "Its port, for the kubelet, kube-proxy and pods", "6447"},
            {"api-cache-key-file",
             "The secret that encrypts it, if not one in the data directory"}}},
          {"Checking",
           {{"check", "Test each step to the server, change nothing, and exit", "",
             Option::Kind::Switch},
            outputOption()}},
      }),
      runAgent};
}

}  // namespace postern::cli
