#pragma once

#include <atomic>
#include <string>

#include "http/message.h"
#include "io/network.h"
#include "tunnel/directory.h"

namespace postern::tunnel {

// Connects callers on any loop to targets. The directory stays on the loop that makes the
// switchboard, the control loop; bytes never pass through it.
class Switchboard {
 public:
  Switchboard(Policy policy, Network& network) : directory_(std::move(policy)), network_(network) {}

  // From any loop.
  Task<DialResult> dial(HostPort target);
  Task<Result<Route>> explain(HostPort target);
  // Answers a CONNECT, with 200 only once the far end has connected.
  Task<Result<http::Response>> serveConnect(const http::Request& request);
  // Until the table is loaded, a target might be dialled directly by mistake, so none is dialled.
  [[nodiscard]] Result<> checkReady() const;
  // The records come first, and are all that the API and revocation need.
  [[nodiscard]] Result<> checkRecordsLoaded() const;
  [[nodiscard]] Loop& loop() const { return control_; }
  [[nodiscard]] const Policy& policy() const { return directory_.table.policy(); }

  // On the control loop.
  Directory& directory() { return directory_; }
  RoutingTable& table() { return directory_.table; }
  Registry& registry() { return directory_.agents; }
  void markRecordsLoaded() { recordsLoaded_ = true; }
  void markReady() { ready_ = true; }

 private:
  Task<Result<Plan>> plan(HostPort target);
  Task<DialResult> dialDirectly(HostPort target);

  Loop& control_ = Loop::current();
  Directory directory_;
  Network& network_;
  std::atomic<bool> recordsLoaded_ = false;
  std::atomic<bool> ready_ = false;
};

// Holds a dialer's place in the registry while it lives. Made and destroyed on the dialer's loop.
class Registration {
 public:
  Registration(Switchboard& switchboard, std::string node, Dialer& dialer, HostPort from);
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration();

  // Ends once dials find the tunnel.
  Task<> publish();
  void noteEnd(std::string why) { end_ = std::move(why); }

 private:
  Switchboard& switchboard_;
  std::string node_;
  std::shared_ptr<Tunnel> tunnel_;
  std::string end_;
};

}  // namespace postern::tunnel
