#pragma once

#include <memory>
#include <string>
#include <utility>

#include "base/expiring_cache.h"
#include "gateway/nodes.h"
#include "gateway/upstream/api_server.h"
#include "net/http/idle_connections.h"
#include "net/http/message.h"

namespace postern::gateway {

// One loop's way to the kubelets, as Postern's own user.
class KubeletClient {
 public:
  KubeletClient(Nodes& nodes, KubeletAccess access) : nodes_(nodes), access_(std::move(access)) {}

  // A new connection. The host is the node's name.
  Task<Result<std::unique_ptr<Stream>>> connect(HostPort kubelet);
  // For scrapes, which come again and again: the connection is kept for the next, since a handshake
  // takes more bytes than most answers do. Any status but 200 is a failure. It has no time limit.
  Task<Result<http::Response>> scrape(std::string node, std::string path, http::Headers headers);
  // Fails, with the cause, while the node's agent is away.
  [[nodiscard]] Result<> checkPresent(const std::string& node) const {
    return nodes_.checkKubeletPresent(node, {});
  }

  void useAccess(const KubeletAccess& access);
  void closeIdle();

 private:
  using KeptConnections = ExpiringCache<std::shared_ptr<http::IdleConnections>>;

  static KeptConnections noConnections();
  std::shared_ptr<http::IdleConnections> keptFor(const HostPort& kubelet);

  Nodes& nodes_;
  KubeletAccess access_;
  KeptConnections kept_ = noConnections();
};

}  // namespace postern::gateway
