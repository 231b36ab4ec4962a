#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "async/helper_pool.h"
#include "async/worker_threads.h"
#include "base/metrics.h"
#include "kube/watch.h"
#include "net/network.h"
#include "routing/directory.h"
#include "tunnel/ssh/session.h"
#include "tunnel/ssh/settings.h"

namespace postern::routing {

// Keeps one connection to each listed or selected node, and the key installed. It lives on the
// control loop, and spreads the connections evenly over the workers.
class SshConnector {
 public:
  // The settings must outlive it. `api` may be null if they have no selector.
  SshConnector(const tunnel::ssh::Settings& settings, tunnel::ssh::ClientKey key,
               SharedDirectory& directory, const WorkerThreads& workers, Network& network,
               kube::Api* api);

  // Ends once the selected Nodes are known.
  Task<> untilListed();
  // Call it while the workers still run, and keep this object until they have stopped.
  void stop();

  // From any loop.
  [[nodiscard]] Result<> checkNodeSync() const;
  [[nodiscard]] Result<> checkKeySync() const;

  void report(metrics::Report& report) const;

 private:
  struct Member {
    HostPort address;
    TaskSet keeping;
  };

  void onNode(const kube::Watch::Change& change);
  void add(const std::string& node, const HostPort& address);
  void remove(const std::string& node);
  Task<> keepOpen(std::string node, HostPort address);
  Task<Error> openAndRun(const std::string& node, const HostPort& address, Loop& worker);
  Task<Result<std::shared_ptr<tunnel::Tunnel>>> open(const std::string& node,
                                                     const HostPort& address,
                                                     tunnel::ssh::Session& session, Loop& worker);
  Task<> keepKeyInstalled();
  [[nodiscard]] Duration nodeSyncAge() const;
  [[nodiscard]] Duration keySyncAge() const;

  const tunnel::ssh::Settings& settings_;
  tunnel::ssh::ClientKey key_;
  SharedDirectory& directory_;
  const WorkerThreads& workers_;
  std::vector<size_t> nodesOnWorker_;
  Network& network_;
  HelperPool disk_{"reads of known hosts", 1, 262'144};
  std::optional<kube::Watch> watch_;
  std::atomic<Clock::time_point> keyInstalled_ = Clock::now();
  uint64_t opened_ = 0;
  uint64_t failed_ = 0;
  std::map<std::string, Member> members_;
  TaskSet background_;
};

}  // namespace postern::routing
