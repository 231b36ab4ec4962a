#pragma once

#include <optional>
#include <string>
#include <vector>

#include "auth/token.h"
#include "base/url.h"
#include "kube/marks.h"

namespace postern::agent {

struct Config {
  Url server;
  std::optional<Url> proxy;
  std::string program;

  // A node joins with a token and keeps its credentials in the data directory, or else uses its
  // kubelet's kubeconfig.
  std::optional<auth::Token> token;
  std::string dataDir;
  std::string kubeconfig;

  std::string nodeName;       // Empty for the one that it joined under, or else the host name.
  std::vector<Ip> addresses;  // Empty to follow the Node's, or else the connection's.
  std::vector<HostPort> allowed;
  kube::Marks marks;
  // Its server may then be k3s, so it uses none of Postern's own routes.
  bool speaksRemotedialer = false;
};

}  // namespace postern::agent
