#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "auth/credentials/identity.h"
#include "base/crypto.h"
#include "net/http/message.h"
#include "net/network.h"
#include "routing/directory.h"

// routing/ decides where a dial goes: through which node's tunnel, directly, or nowhere. The
// RoutingTable says which node owns the target, the Directory picks a tunnel to that node, and the
// DialDispatcher opens the stream.

namespace postern::routing {

// What a CONNECT to that host's port 0 is told.
std::string refusalOfPortZero(const std::string& host);

// Connects callers on any loop to targets. The directory stays on the loop that makes the
// dispatcher, the control loop; bytes never pass through it.
class DialDispatcher {
 public:
  DialDispatcher(Policy policy, Network& network)
      : directory_(std::move(policy)), network_(network) {}

  // From any loop.
  // `vet` may refuse each route that the dial is about to take.
  Task<tunnel::DialResult> dial(HostPort target, std::function<Result<>(const Route&)> vet = {});
  Task<Result<Route>> explain(HostPort target);
  // Answers a CONNECT, with 200 only once the far end has connected.
  Task<Result<http::Response>> serveConnect(const http::Request& request);
  // Likewise for one to NODE:0, which that node's own agent answers with its host checks.
  Task<Result<http::Response>> serveInspect(const http::Request& request);
  // Likewise for one that another server relays.
  Task<Result<http::Response>> serveRelay(const http::Request& request);

  // Refuses a node's new tunnel while another agent with its key uses one.
  Task<Result<>> vetNewTunnel(std::string node, HostPort from);

  // Until the table is loaded, a target might be dialled directly by mistake, so none is dialled.
  [[nodiscard]] Result<> checkReady() const;
  // The records come first, and are all that the API and revocation need.
  [[nodiscard]] Result<> checkRecordsLoaded() const;
  [[nodiscard]] Loop& loop() const { return control_; }
  [[nodiscard]] const Policy& policy() const { return directory_.table.policy(); }

  // On the control loop.
  Directory& directory() { return directory_; }
  RoutingTable& table() { return directory_.table; }
  TunnelRegistry& registry() { return directory_.agents; }
  // For a dial of the API server's to a kubelet. Warns if it may have meant another node.
  void noteKubeletDial(const HostPort& target);
  void markRecordsLoaded() { recordsLoaded_ = true; }
  void markReady() { ready_ = true; }
  // From now on streams are opened so that they can move, which costs a little.
  void markShared() { isShared_ = true; }
  [[nodiscard]] uint64_t streamsMoved() const { return moved_; }

 private:
  Task<Result<Plan>> plan(HostPort target, Reach reach);
  Task<Result<Plan>> planInTime(HostPort target, Reach reach);
  Task<tunnel::DialResult> follow(const Plan& plan, const HostPort& target,
                                  const tunnel::StreamTag& tag);
  Task<bool> metEndOfTunnel(const Plan& used, const HostPort& target, Reach reach,
                            const Error& error);
  Task<tunnel::DialResult> followMovably(const Plan& plan, const HostPort& target);
  Task<std::shared_ptr<tunnel::Tunnel>> findAgent(std::string node, Reach reach);
  Task<tunnel::DialResult> resume(std::string node, std::string id, tunnel::Tunnel& tunnel);
  Task<tunnel::DialResult> dialForPeer(HostPort target, tunnel::StreamTag tag);
  Task<tunnel::DialResult> dialInspection(std::string node, Reach reach);
  Task<tunnel::DialResult> dialDirectly(HostPort target);

  Loop& control_ = Loop::current();
  Directory directory_;
  Network& network_;
  std::atomic<bool> recordsLoaded_ = false;
  std::atomic<bool> ready_ = false;
  std::atomic<bool> isShared_ = false;
  std::atomic<uint64_t> moved_ = 0;
  std::atomic<uint64_t> tagged_ = 0;
  Clock::time_point nextAddressWarning_;
  const std::string tagPrefix_ = randomSecret().substr(0, 16);
};

// Holds a dialer's place in the registry while it lives. Made and destroyed on the dialer's loop.
class Registration {
 public:
  Registration(DialDispatcher& dispatcher, std::string node, tunnel::Dialer& dialer,
               const auth::Peer& peer);
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration();

  // Ends once dials find the tunnel.
  Task<> publish();
  void noteEnd(std::string why) { end_ = std::move(why); }

 private:
  Task<> checkForDuplicate();

  DialDispatcher& dispatcher_;
  std::string node_;
  std::shared_ptr<tunnel::Tunnel> tunnel_;
  std::string end_;
  TaskSet checking_;
};

}  // namespace postern::routing
