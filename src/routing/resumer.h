#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "async/shared_latch.h"
#include "base/metrics.h"
#include "routing/directory.h"
#include "tunnel/native/resumption/resumable_stream.h"
#include "tunnel/native/resumption/server_run.h"

namespace postern::routing {

// For all nodes together.
struct ResumerLimits {
  size_t streams = 1'000'000;
  size_t keptBytes = size_t{256} * 1024 * 1024;  // Beyond what each stream may always keep.
  size_t windowBytes = size_t{1} << 30;  // Likewise. Only a stalled reader fills its window.
};

// Keeps the resumable streams that this server has accepted, and takes each to its node's best
// tunnel: after a loss, and also as soon as there is a newer one. Any loop may call it, and a
// stream stays on the loop that opened it.
class Resumer {
 public:
  using Dial = std::function<Task<tunnel::DialResult>(tunnel::StreamTag)>;

  // Of one node's streams, since the server started.
  struct Tally {
    uint64_t resumed = 0;
    uint64_t lost = 0;
  };

  // With a timeout of zero, no stream is resumable.
  Resumer(const SharedDirectory& directory, Duration timeout, ResumerLimits limits = {})
      : directory_(directory),
        timeout_(timeout),
        mostStreams_(limits.streams),
        keptBytes_(limits.keptBytes),
        windowBytes_(limits.windowBytes) {}

  // Before the first stream.
  void useRun(tunnel::native::ServerRun run) { run_ = std::move(run); }

  [[nodiscard]] bool canResumeOn(const tunnel::Tunnel& tunnel) const {
    return timeout_ > 0s && tunnel.instance != 0;
  }
  // `dial` follows the plan, whose tunnel is the node's own agent's.
  Task<tunnel::DialResult> open(const Plan& plan, Dial dial);
  // The node's tunnels or its record have changed. The directory may be locked.
  void noteChange(const std::string& node);
  // For a node whose record is gone, after that change has been noted.
  void forget(const std::string& node);

  // Those that have a caller. A node that has some, and no tunnel, is detached.
  [[nodiscard]] size_t streamsOf(const std::string& node) const;
  [[nodiscard]] Tally tallyOf(const std::string& node) const;
  // Of all nodes, with dials and with those whose end has yet to reach their agent.
  [[nodiscard]] size_t size() const { return streams_; }
  [[nodiscard]] size_t keptBytes() const { return keptBytes_.taken(); }
  // On the control loop.
  void report(metrics::Report& report) const;
  // Likewise, while the other loops and the tunnels still run. Resets every stream, and refuses
  // new ones.
  Task<> stop();

 private:
  enum class Phase : uint8_t { Running, Resetting, Stopped };
  struct NodeStreams;
  struct Kept;

  Result<std::shared_ptr<NodeStreams>> enter(const std::string& node);
  void leave(const std::string& name, NodeStreams& node);
  void drop(const std::string& node);
  TaskSet& tasksOfThisLoop();
  std::shared_ptr<SharedLatch> nextChangeOf(NodeStreams& node);
  void enterPhase(Phase phase);

  Task<> keep(std::unique_ptr<Kept> kept);
  Task<> follow(Kept& kept);
  Result<std::shared_ptr<tunnel::Tunnel>> bestTunnelFor(Kept& kept);
  Task<Result<>> resumeOn(Kept& kept, std::shared_ptr<tunnel::Tunnel> tunnel);
  Task<tunnel::DialResult> failOnceReplaced(Kept& kept, const tunnel::Tunnel& tunnel);

  const SharedDirectory& directory_;
  const Duration timeout_;
  const size_t mostStreams_;
  tunnel::native::Budget keptBytes_;
  tunnel::native::Budget windowBytes_;
  tunnel::native::ServerRun run_;
  std::atomic<Phase> phase_ = Phase::Running;
  std::atomic<size_t> streams_ = 0;
  std::atomic<uint64_t> opened_ = 0;
  std::atomic<uint64_t> resumed_ = 0;
  std::atomic<uint64_t> moved_ = 0;
  std::atomic<uint64_t> lost_ = 0;

  mutable std::mutex mutex_;  // Never held while the directory is locked anew.
  std::map<std::string, std::shared_ptr<NodeStreams>> nodes_;
  // Those of them that may be detached. A report drops the ones that are not.
  mutable std::set<std::string> suspects_;
  std::map<const Loop*, TaskSet> tasks_;  // Only its own loop uses each. stop() empties them.
};

}  // namespace postern::routing
