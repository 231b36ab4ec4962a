#pragma once

#include <optional>

#include "agent/dial_rules.h"
#include "agent/tunnels.h"
#include "kube/watch.h"
#include "net/http/client.h"

namespace postern::agent {

// An agent's work while it has a tunnel: it dials for the server, and keeps its rules, its
// Node's label and its record in step with the cluster.
class Session {
 public:
  explicit Session(SharedState& shared);

  // Says why there is no tunnel.
  Task<Error> run() { return tunnels_.run(); }
  [[nodiscard]] const std::optional<Error>& refusal() const { return tunnels_.refusal(); }
  [[nodiscard]] bool hasLasted(Duration time) const {
    return connected_ && Clock::now() - *connected_ >= time;
  }

 private:
  void onConnected(std::optional<Ip> linkAddress);
  void logConnection() const;
  Task<> fetchHello();
  void onHello(tunnel::native::Hello hello);
  void followCluster(const tunnel::native::Hello& hello);
  Task<tunnel::DialResult> dial(HostPort target);
  Task<Result<std::vector<Ip>>> untilPermitted(const HostPort& target);

  Task<> watch(std::string path, std::string selector, kube::Watch::Observer observer);
  void onNode(const kube::Watch::Change& change);
  void onPod(const kube::Watch::Change& change);
  Task<> keepLabel();
  Task<> sendLabelsAndTaints();
  Task<> keepRecord();
  Task<> saveServers();
  [[nodiscard]] http::Endpoint endpoint() const;
  [[nodiscard]] std::vector<Ip> wantedAddresses() const;

  SharedState& shared_;
  const Config& config_;
  Membership& membership_;

  http::Client client_;
  kube::Api api_;

  std::optional<Clock::time_point> connected_;
  std::optional<std::string> toldAuthorities_;  // Until the membership has been told.
  std::optional<Ip> linkAddress_;
  std::optional<tunnel::native::Hello> hello_;
  DialRules rules_;
  bool nodeListed_ = false;
  bool nodeExists_ = false;
  Signal changed_;
  TaskSet following_;
  TaskSet background_;
  Tunnels tunnels_;
};

}  // namespace postern::agent
