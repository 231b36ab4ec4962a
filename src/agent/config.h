#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api_cache/channel.h"
#include "auth/credentials/token.h"
#include "base/url.h"
#include "kube/labels_and_taints.h"
#include "net/http/endpoint.h"

namespace postern::agent {

// One way to the cluster: a server, or a balancer before several.
struct Server {
  [[nodiscard]] http::Endpoint reachedWith(tls::Context tls) const {
    return {url, std::move(tls), name, proxy};
  }

  Url url;
  std::string name;  // What its certificate must name, if not the URL's host.
  std::optional<Url> proxy;
};

struct Config {
  // The given one, or else the host name, in lower case as a kubelet has it.
  [[nodiscard]] std::string nameToJoinUnder() const;

  std::vector<Server> servers;  // At least one.
  // 0 for none. Without a value, a node that joined with a token has one.
  std::optional<uint16_t> localPort;
  uint16_t lanPort = 0;   // 0 for none.
  std::string cniFolder;  // Empty to write no configuration.
  api_cache::Mode apiCache = api_cache::Mode::Off;
  uint16_t apiCachePort = 0;
  std::string apiCacheKeyFile;
  Duration drainTimeout{};
  std::string program;

  // A node joins with a token and keeps its credentials in the data directory, or else uses its
  // kubelet's kubeconfig.
  std::optional<auth::Token> token;
  std::string dataDir;
  std::string kubeconfig;
  std::string context;

  std::string nodeName;       // Empty for the one that it joined under, or else the host name.
  std::vector<Ip> addresses;  // Empty to follow the Node's, or else the connection's.
  std::vector<HostPort> allowed;
  kube::LabelsAndTaints labelsAndTaints;
  bool runsPrivilegedChecks = false;
  // Its server may then be k3s, so it uses none of Postern's own routes.
  bool speaksRemotedialer = false;
};

}  // namespace postern::agent
