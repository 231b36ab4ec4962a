#include "routing/resumer.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/scope_exit.h"

namespace postern::routing {
namespace {

using tunnel::native::ResumableStream;

constexpr Duration kTimeToAnswerResumption = 15s;
constexpr Duration kTimeToTellAgents = 1s;

Error serverIsStopping() { return {Fault::Unavailable, "the server is shutting down"}; }

// A renewal keeps the key before it. A revocation, a replacement and a deletion leave none.
bool isSameMachine(const store::NodeRecord& then, const store::NodeRecord* now) {
  if (now == nullptr || now->state != store::NodeState::Admitted) return false;
  if (then.keys.empty()) return now->certifiedAfter == then.certifiedAfter;
  return std::ranges::any_of(then.keys,
                             [&](const auto& key) { return now->listsKey(key.fingerprint); });
}

// After any other failure of a dial, the agent may have the stream.
bool provesNoStream(const Error& error) {
  return error.fault == Fault::Forbidden || error.fault == Fault::Unreachable ||
         error.fault == Fault::Busy;
}

// A stopping agent keeps its tunnel for a while, but knows nothing of its successor's streams.
bool isOfEarlierAgent(const tunnel::Tunnel& tunnel, const tunnel::Tunnel& own) {
  return tunnel.instance != 0 && own.instance != 0 && tunnel.instance != own.instance &&
         tunnel.opened() < own.opened();
}

}  // namespace

struct Resumer::NodeStreams {
  explicit NodeStreams(Resumer& owner) : account(&owner.keptBytes_, &owner.windowBytes_) {}

  tunnel::native::Account account;
  std::atomic<size_t> streams = 0;  // With dials, and with those that have lost their caller.
  std::atomic<uint64_t> resumed = 0;
  std::atomic<uint64_t> lost = 0;
  // Under the mutex.
  std::shared_ptr<SharedLatch> nextChange;  // Null while nobody waits.
  bool isForgotten = false;                 // It goes with its last stream.
};

// A stream's place in the counts, and what it takes to find its agent again.
struct Resumer::Kept {
  Kept(Resumer& itsOwner, std::shared_ptr<NodeStreams> itsNode, const Plan& plan)
      : owner(itsOwner),
        node(std::move(itsNode)),
        record(plan.record),
        tunnel(*plan.tunnel),
        id(owner.run_.idOfStream(++owner.opened_)),
        stream(std::make_shared<ResumableStream>(
            std::shared_ptr<tunnel::native::Account>(node, &node->account), owner.timeout_)) {}
  Kept(const Kept&) = delete;
  Kept& operator=(const Kept&) = delete;
  ~Kept() { owner.leave(record->name, *node); }

  // Its leg may only seem to be there.
  [[nodiscard]] bool needsTunnel() const { return stream->isDetached() || tunnel->isStalled; }

  Resumer& owner;
  std::shared_ptr<NodeStreams> node;
  store::SharedRecord record;
  std::shared_ptr<tunnel::Tunnel> tunnel;  // Of its newest leg.
  std::string id;
  std::shared_ptr<ResumableStream> stream;
};

Task<tunnel::DialResult> Resumer::open(const Plan& plan, Dial dial) {
  CO_TRY_ASSIGN(auto node, enter(plan.route.node));
  auto kept = std::make_unique<Kept>(*this, std::move(node), plan);
  bool isAnswered = false;
  // If the answer is lost or the caller leaves, the agent could not tell that from an outage, and
  // would hold its target for the whole timeout. So such a stream is kept too, to be reset.
  const ScopeExit handOver([&] {
    if (!kept) return;
    if (!isAnswered) kept->stream->reset({Fault::Broken, "its dial was given up"});
    tasksOfThisLoop().spawn(keep(std::move(kept)));
  });
  tunnel::DialResult leg = co_await dial({.id = kept->id, .timeout = timeout_});
  isAnswered = leg.has_value();
  if (!leg) {
    if (provesNoStream(leg.error())) kept.reset();
    co_return leg;
  }
  kept->stream->attach(*std::move(leg));
  co_return kept->stream->open();
}

Result<std::shared_ptr<Resumer::NodeStreams>> Resumer::enter(const std::string& node) {
  if (phase_ != Phase::Running) return fail(serverIsStopping());
  const std::scoped_lock lock(mutex_);
  if (streams_ >= mostStreams_)
    return fail(Fault::Busy, "the server is at its limit of {} streams", mostStreams_);
  std::shared_ptr<NodeStreams>& entry = nodes_[node];
  if (!entry) entry = std::make_shared<NodeStreams>(*this);
  if (const Result<> room = tunnel::checkStreamLimit(entry->streams); !room)
    return room.error().within("node {}", node);
  if (std::exchange(entry->isForgotten, false)) entry->resumed = entry->lost = 0;
  if (++entry->streams == 1) suspects_.insert(node);
  ++streams_;
  return entry;
}

void Resumer::leave(const std::string& name, NodeStreams& node) {
  const std::scoped_lock lock(mutex_);
  --streams_;
  if (--node.streams == 0 && node.isForgotten) drop(name);
}

// Under the mutex.
void Resumer::drop(const std::string& node) {
  suspects_.erase(node);
  nodes_.erase(node);
}

TaskSet& Resumer::tasksOfThisLoop() {
  const std::scoped_lock lock(mutex_);
  return tasks_[&Loop::current()];
}

std::shared_ptr<SharedLatch> Resumer::nextChangeOf(NodeStreams& node) {
  const std::scoped_lock lock(mutex_);
  if (!node.nextChange) node.nextChange = std::make_shared<SharedLatch>();
  return node.nextChange;
}

void Resumer::noteChange(const std::string& node) {
  const std::scoped_lock lock(mutex_);
  const auto found = nodes_.find(node);
  if (found == nodes_.end()) return;
  if (const auto change = std::exchange(found->second->nextChange, nullptr)) change->open();
  suspects_.insert(node);
  const bool hasTally = found->second->resumed > 0 || found->second->lost > 0;
  if (found->second.use_count() == 1 && !hasTally) drop(node);
}

void Resumer::forget(const std::string& node) {
  const std::scoped_lock lock(mutex_);
  const auto found = nodes_.find(node);
  if (found == nodes_.end()) return;
  found->second->isForgotten = true;
  if (found->second->streams == 0) drop(node);
}

Task<> Resumer::keep(std::unique_ptr<Kept> kept) {
  co_await race(kept->stream->run(), follow(*kept));
  if (const auto why = kept->stream->loss()) {
    ++lost_;
    ++kept->node->lost;
    log::warning("lost a stream to node {}: {}", kept->record->name, why->message);
  }
  kept.reset();
}

Task<> Resumer::follow(Kept& kept) {
  std::shared_ptr<tunnel::Tunnel> asked;  // Most recently.
  bool isUnknownThere = false;
  Clock::time_point askAgain;
  for (Backoff backoff(50ms, 2s);;) {
    const std::shared_ptr<SharedLatch> change = nextChangeOf(*kept.node);
    const auto best = bestTunnelFor(kept);
    if (!best) co_return kept.stream->giveUp(best.error());
    if (*best != asked) {
      isUnknownThere = false;
      askAgain = {};
      backoff.reset();
    }
    // An agent that is stopping finishes its own streams, beside its successor.
    if (!*best || (!kept.needsTunnel() && (*best == kept.tunnel || isUnknownThere))) {
      co_await race(change->wait(), untilNotified(kept.stream->changed()));
    } else if (isUnknownThere) {
      const bool hasRestarted = asked->instance != kept.tunnel->instance;
      co_return kept.stream->giveUp({Fault::Broken, hasRestarted
                                                        ? "the node's agent has restarted"
                                                        : "the node's agent has given it up"});
    } else if (const auto now = Clock::now(); now < askAgain) {
      co_await race(change->wait(), sleepFor(askAgain - now));
    } else {
      asked = *best;
      const Result<> resumed = co_await resumeOn(kept, asked);
      isUnknownThere = !resumed && resumed.error().fault == Fault::NotFound;
      askAgain = Clock::now() + backoff.next();
    }
  }
}

// Null if the node has none now. An error if the stream must end.
Result<std::shared_ptr<tunnel::Tunnel>> Resumer::bestTunnelFor(Kept& kept) {
  if (const Phase phase = phase_; phase != Phase::Running) {
    kept.stream->reset(serverIsStopping());
    if (phase == Phase::Stopped || kept.needsTunnel()) return fail(serverIsStopping());
  }
  const auto directory = directory_.read();
  const std::string& name = kept.record->name;
  store::SharedRecord record = directory->table.recordOf(name);
  if (!isSameMachine(*kept.record, record.get()))
    return fail(Fault::Forbidden, "node {} was revoked, replaced or deleted", name);
  const auto best = directory->agentOf(name).value_or(nullptr);
  kept.record = std::move(record);
  return best && isOfEarlierAgent(*best, *kept.tunnel) ? nullptr : best;
}

Task<Result<>> Resumer::resumeOn(Kept& kept, std::shared_ptr<tunnel::Tunnel> tunnel) {
  const HostPort anyPort{kept.record->name, 1};
  auto asking = withTimeout(kTimeToAnswerResumption, "resuming the stream",
                            tunnel->dial(anyPort, {.id = kept.id, .resumes = true}));
  CO_TRY_ASSIGN(auto leg, co_await race(std::move(asking), failOnceReplaced(kept, *tunnel)));
  kept.stream->attach(std::move(leg));
  const bool hasMoved = std::exchange(kept.tunnel, tunnel) != tunnel;
  if (kept.stream->hasFailed()) co_return {};  // The leg carries only the reset.
  ++resumed_;
  ++kept.node->resumed;
  if (hasMoved) ++moved_;
  co_return {};
}

Task<tunnel::DialResult> Resumer::failOnceReplaced(Kept& kept, const tunnel::Tunnel& tunnel) {
  for (;;) {
    const std::shared_ptr<SharedLatch> change = nextChangeOf(*kept.node);
    if (bestTunnelFor(kept).value_or(nullptr).get() != &tunnel)
      co_return fail(Fault::Broken, "the tunnel is no longer the node's best");
    co_await change->wait();
  }
}

size_t Resumer::streamsOf(const std::string& node) const {
  const std::scoped_lock lock(mutex_);
  const auto found = nodes_.find(node);
  return found != nodes_.end() ? found->second->account.open.load() : 0;
}

Resumer::Tally Resumer::tallyOf(const std::string& node) const {
  const std::scoped_lock lock(mutex_);
  const auto found = nodes_.find(node);
  return found != nodes_.end() ? Tally{found->second->resumed, found->second->lost} : Tally();
}

void Resumer::report(metrics::Report& report) const {
  size_t nodes = 0;
  size_t streams = 0;
  {
    const std::scoped_lock lock(mutex_);
    std::erase_if(suspects_, [this](const std::string& name) {
      return nodes_.at(name)->streams == 0 || directory_->agentOf(name);
    });
    for (const std::string& name : suspects_) {
      const size_t open = nodes_.at(name)->account.open;
      if (open == 0) continue;
      ++nodes;
      streams += open;
    }
  }
  report.gauge({"postern_nodes_detached", "Nodes with no tunnel whose streams are kept."}, {},
               nodes);
  report.gauge({"postern_streams_detached", "Streams that wait for their node."}, {}, streams);
  report.counter({"postern_streams_resumed_total", "Times that a stream was resumed."}, {},
                 resumed_.load());
  report.counter({"postern_streams_moved_total", "Streams that moved to a newer tunnel."}, {},
                 moved_.load());
  report.counter({"postern_streams_lost_total", "Streams that could not be resumed."}, {},
                 lost_.load());
}

void Resumer::enterPhase(Phase phase) {
  phase_ = phase;
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, node] : nodes_) {
    if (const auto change = std::exchange(node->nextChange, nullptr)) change->open();
  }
}

Task<> Resumer::stop() {
  enterPhase(Phase::Resetting);
  const auto deadline = Clock::now() + kTimeToTellAgents;
  while (streams_ > 0 && Clock::now() < deadline) co_await sleepFor(5ms);
  enterPhase(Phase::Stopped);
}

}  // namespace postern::routing
