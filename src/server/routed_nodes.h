#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "gateway/nodes.h"
#include "routing/dial_dispatcher.h"

namespace postern::server {

// Answers the gateway's questions about nodes from the directory.
class RoutedNodes final : public gateway::Nodes {
 public:
  explicit RoutedNodes(routing::DialDispatcher& dispatcher)
      : dispatcher_(dispatcher), directory_(dispatcher.sharedDirectory()) {}

  [[nodiscard]] Result<> checkLoaded() const override { return dispatcher_.checkRecordsLoaded(); }
  [[nodiscard]] const std::string& localNode() const override {
    return dispatcher_.policy().localNode;
  }
  [[nodiscard]] std::string nodeOfPod(const std::string& key) const override {
    return directory_.read()->table.nodeOfPod(key);
  }
  [[nodiscard]] std::optional<uint16_t> kubeletPort(const std::string& node) const override {
    return directory_.read()->table.kubeletPort(node);
  }
  [[nodiscard]] std::vector<Host> hostsOf(const std::string& node,
                                          std::optional<uint16_t> port) const override;
  [[nodiscard]] Result<> checkKubeletPresent(const std::string& node,
                                             std::optional<uint16_t> port) const override;
  [[nodiscard]] std::string refusalOfPortZero(const std::string& host) const override;
  // Also warns if the dial may have been meant for another node.
  std::optional<std::string> identifyDial(const HostPort& target) override;
  Task<Result<KubeletConnection>> dialKubelet(HostPort kubelet) override;

 private:
  routing::DialDispatcher& dispatcher_;
  const routing::SharedDirectory& directory_;
  std::atomic<Clock::time_point> nextAddressWarning_ = Clock::time_point();
};

}  // namespace postern::server
