#pragma once

#include <optional>
#include <string_view>

#include "agent/dial_rules.h"
#include "agent/shared_state.h"
#include "agent/tunnels.h"
#include "kube/watch.h"
#include "net/http/client.h"

namespace postern::agent {

// An agent's work while it has a tunnel: it dials for the server, and keeps its rules, its
// Node's label and its record in step with the cluster.
class Session {
 public:
  explicit Session(SharedState& shared);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // Says why there is no tunnel.
  Task<Error> run() { return tunnels_.run(); }
  [[nodiscard]] const std::optional<Error>& refusal() const { return tunnels_.refusal(); }
  [[nodiscard]] bool hasConnected() const { return hasConnected_; }

 private:
  void onConnected(std::optional<Ip> linkAddress, bool followsOutage);
  void onSuspected(std::string_view why);
  void logConnection() const;
  Task<> carryChannel(Stream& stream, bool isPrivate);
  Task<Result<http::Response>> send(http::Request request);
  Task<> fetchHello();
  void onHello(tunnel::native::Hello hello);
  void followCluster(const tunnel::native::Hello& hello);
  void runWatches();
  Task<tunnel::DialResult> dial(HostPort target);
  Task<Result<std::vector<Ip>>> untilPermitted(const HostPort& target);

  Task<> awaitNodeList();
  void onNode(const kube::Watch::Change& change);
  void onPod(const kube::Watch::Change& change);
  Task<> keepLabels();
  Task<> sendLabelsAndTaints();
  Task<> keepRecord();
  Task<> saveServers();
  [[nodiscard]] http::Endpoint endpoint() const;
  [[nodiscard]] std::vector<Ip> wantedAddresses() const;

  SharedState& shared_;
  const Config& config_;
  Membership& membership_;

  std::optional<http::Client> client_;  // For a server that opens no channel.
  kube::Api api_;

  bool hasConnected_ = false;
  std::optional<std::string> toldAuthorities_;  // Until the membership has been told.
  std::optional<Ip> linkAddress_;
  std::optional<tunnel::native::Hello> hello_;
  DialRules rules_;
  bool nodeListed_ = false;
  bool nodeExists_ = false;
  std::optional<kube::Watch> nodeWatch_;
  std::optional<kube::Watch> podWatch_;
  Signal changed_;
  TaskSet following_;
  TaskSet background_;
  Tunnels tunnels_;
};

}  // namespace postern::agent
