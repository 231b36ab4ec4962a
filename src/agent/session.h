#pragma once

#include <optional>

#include "agent/config.h"
#include "agent/dial_rules.h"
#include "agent/membership.h"
#include "http/client.h"
#include "kube/watch.h"
#include "tunnel/native/agent_end.h"

namespace postern::agent {

// An agent's work while one tunnel lasts: it dials for the server, and keeps its rules, its
// Node's label and its record in step with the cluster.
class Session {
 public:
  // `marked` says whether this process has sent the node's labels and taints, and outlives it.
  Session(Network& network, const Config& config, Membership& membership, bool& marked);

  // Says why the tunnel ended.
  Task<Error> run();
  // Whether one end turned the other down, as opposed to not reaching it or hanging up later.
  [[nodiscard]] bool wasRefused() const { return reached_ && !greeted_; }

 private:
  Task<Error> runRemotedialer(std::unique_ptr<Stream> connection);
  Task<> fetchHello();
  void onHello(tunnel::native::Hello hello);
  Task<tunnel::DialResult> dial(HostPort target);
  Task<Result<std::vector<Ip>>> untilPermitted(const HostPort& target);

  Task<> watch(std::string path, std::string selector, kube::Watch::Observer observer);
  void onNode(const kube::Watch::Change& change);
  void onPod(const kube::Watch::Change& change);
  Task<> keepLabel();
  Task<> sendMarks();
  Task<> keepRecord();
  Task<> untilNews(Duration longest);
  [[nodiscard]] std::vector<Ip> wantedAddresses() const;

  Network& network_;
  const Config& config_;
  Membership& membership_;
  bool& marked_;
  http::Client client_;
  kube::Api api_;

  bool reached_ = false;
  bool greeted_ = false;
  std::optional<Ip> linkAddress_;
  std::optional<tunnel::native::Hello> hello_;
  DialRules rules_;
  bool nodeListed_ = false;
  bool nodeExists_ = false;
  Signal news_;
  TaskSet background_;
};

}  // namespace postern::agent
