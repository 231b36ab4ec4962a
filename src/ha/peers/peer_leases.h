#pragma once

#include <map>

#include "async/concurrency.h"
#include "base/address.h"
#include "store/cluster_objects.h"

namespace postern::peers {

// Where a server says that it is. Many may write Leases, so an entry is only a place to try, and
// names to keep from nodes.
struct PeerEntry {
  bool operator==(const PeerEntry&) const = default;

  HostPort address;
  std::vector<std::string> hosts;  // In its certificate.
};

// The cluster's servers, one Lease each. Lives on the control loop.
class PeerLeases {
 public:
  PeerLeases(kube::Api& api, PeerEntry own, std::function<void()> changed);

  // Follows the others' Leases and keeps this server's, for ever.
  Task<> run();
  Task<> untilListed() { return listed_.wait(); }
  Task<Result<>> remove(HostPort address);
  [[nodiscard]] const std::map<std::string, PeerEntry>& others() const { return others_; }

 private:
  void onLease(const std::string& name, const json::Value* lease);
  [[nodiscard]] Result<PeerEntry> entryIn(const std::string& name, const json::Value& lease) const;
  Task<> keepOwn();
  Task<Result<>> writeOwn();

  store::Collection leases_;
  PeerEntry own_;
  std::function<void()> changed_;
  std::map<std::string, PeerEntry> others_;  // By their Leases' names.
  bool isOwnListed_ = false;
  Signal ownChanged_;
  Latch listed_;
};

}  // namespace postern::peers
