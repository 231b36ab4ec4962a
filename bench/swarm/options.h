#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/url.h"
#include "watches.h"

namespace postern::swarm {

// Words such as `--name value`, by name.
using Flags = std::map<std::string, std::string>;
Flags flagsIn(std::span<char*> words);

struct Options {
  static Result<Options> from(Flags flags);

  [[nodiscard]] bool watchesAs(Program program) const;
  [[nodiscard]] bool needsKubeProxyCertificate() const {
    return !watchesOnChannel && watchesAs(Program::KubeProxy);
  }

  Url server;              // --server
  std::string tokenFile;   // --token-file
  size_t count = 0;        // --count
  size_t first = 0;        // --first: the first node's number.
  size_t atOnce = 0;       // --at-once: joins, and first tunnels.
  std::vector<Url> homes;  // --stay: the nodes are Residents of these servers.
  // --joins shared: all take one connection, which spares a large swarm two handshakes a node.
  bool sharesJoins = false;
  std::vector<Watched> watches;  // --watch: for Residents.
  // --over channel: the kubelet's and kube-proxy's watches take the tunnel's channel, as the
  // kubelet's, and so need no socket. Otherwise each has a connection with its own certificate.
  bool watchesOnChannel = false;
};

}  // namespace postern::swarm
