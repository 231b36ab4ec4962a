#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "net/network.h"
#include "routing/directory.h"
#include "routing/presence.h"
#include "routing/resumer.h"

// routing/ decides where a dial goes: through which node's tunnel, directly, or nowhere. The
// RoutingTable says which node owns the target, the Directory picks a tunnel to that node, and the
// DialDispatcher opens the stream.

namespace postern::routing {

// Connects callers on any loop to targets. Each plans its own dial from the directory, which the
// loop that makes the dispatcher, the control loop, keeps up to date.
class DialDispatcher {
 public:
  DialDispatcher(Policy policy, Network& network);

  // From any loop.
  // `vet` may refuse each plan that the dial is about to follow. The stream is of the last.
  Task<tunnel::DialResult> dial(HostPort target, std::function<Result<>(const Plan&)> vet = {});
  // For a dial that another server relays.
  Task<tunnel::DialResult> dialForPeer(HostPort target, tunnel::StreamTag tag);
  // The node's own agent answers this with its host checks.
  Task<tunnel::DialResult> dialInspection(std::string node, Reach reach);
  [[nodiscard]] Result<Route> explain(const HostPort& target) const;
  [[nodiscard]] bool isResumable(const Plan& plan) const;
  [[nodiscard]] Presence presenceOf(const std::string& node) const;
  // Fails as a dial would, if that takes an agent which is away and no longer waited for.
  [[nodiscard]] Result<> checkPresent(const HostPort& target) const;
  // The loop whose tunnel a dial would now take. Null if any loop would do as well.
  [[nodiscard]] const Loop* bestLoopFor(const HostPort& target) const;

  // Until the table is loaded, a target might be dialled directly by mistake, so none is dialled.
  [[nodiscard]] Result<> checkReady() const;
  // The records come first, and are all that the API and revocation need.
  [[nodiscard]] Result<> checkRecordsLoaded() const;
  [[nodiscard]] Loop& loop() const { return directory_.loop(); }
  [[nodiscard]] const Policy& policy() const { return policy_; }
  SharedDirectory& sharedDirectory() { return directory_; }
  Resumer& resumer() { return resumer_; }

  // On the control loop.
  [[nodiscard]] const Directory& directory() const { return *directory_; }
  [[nodiscard]] const RoutingTable& table() const { return directory_->table; }
  [[nodiscard]] const TunnelRegistry& registry() const { return directory_->agents; }
  void markRecordsLoaded() { recordsLoaded_ = true; }
  void markReady() { ready_ = true; }

 private:
  [[nodiscard]] Result<Plan> plan(const HostPort& target, Reach reach, Turn turn) const;
  Task<Result<Plan>> planInTime(HostPort target, Reach reach);
  Task<tunnel::DialResult> follow(const Plan& plan, const HostPort& target, tunnel::StreamTag tag);
  Task<bool> metEndOfTunnel(const Plan& used, const HostPort& target, Reach reach,
                            const Error& error);
  Task<tunnel::DialResult> followResumably(const Plan& plan, const HostPort& target);
  Task<tunnel::DialResult> dialDirectly(HostPort target);

  SharedDirectory directory_;
  const Policy& policy_ = directory_->table.policy();  // It never changes.
  Network& network_;
  Resumer resumer_{directory_, policy_.resumeTimeout};
  std::atomic<bool> recordsLoaded_ = false;
  std::atomic<bool> ready_ = false;
};

}  // namespace postern::routing
