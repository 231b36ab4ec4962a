#include "tunnel/native/resumption/agent_streams.h"

#include <algorithm>
#include <random>
#include <utility>

#include "base/log.h"
#include "base/scope_exit.h"
#include "net/relay.h"

namespace postern::tunnel::native {
namespace {

// Room for a full tunnel, beside as many streams that their servers have yet to take up again.
constexpr size_t kMostStreamsOfAgent = size_t{2} * kMostStreams;
// A host name and three numbers.
constexpr size_t kLongestStreamId = 512;
constexpr Duration kTimeToTellOfResets = 1s;

uint32_t randomInstance() {
  std::random_device source;
  return std::uniform_int_distribution<uint32_t>(1)(source);
}

Task<> relayToTarget(std::unique_ptr<Stream> caller, std::unique_ptr<Stream> target) {
  std::ignore = co_await relay(*caller, *target);
  // A finished task keeps its arguments for a moment.
  caller.reset();
  target.reset();
}

}  // namespace

AgentStreams::AgentStreams() : instance_(randomInstance()) {}

Result<AgentStreams::Adopter> AgentStreams::begin(const StreamTag& tag,
                                                  std::unique_ptr<Stream> target) {
  if (tag.id.size() > kLongestStreamId)
    return fail(Fault::Invalid, "a stream's id has more than {} bytes", kLongestStreamId);
  if (streams_.contains(tag.id)) return fail(Fault::Invalid, "another stream has that id");
  if (std::max(size(), openCount()) >= kMostStreamsOfAgent)
    return fail(Fault::Busy, "the agent is at its limit of {} streams", kMostStreamsOfAgent);
  return [this, tag, connected = std::move(target)](std::unique_ptr<Stream> leg) mutable {
    const auto stream = std::make_shared<ResumableStream>(account_, tag.timeout);
    stream->attach(std::move(leg));
    relaying_.spawn(relayToTarget(stream->open(), std::move(connected)));
    keeping_.spawn(keep(tag.id, stream));
  };
}

Result<AgentStreams::Adopter> AgentStreams::resume(const std::string& id) {
  const auto found = streams_.find(id);
  if (found == streams_.end()) return fail(Fault::NotFound, "this agent has no such stream");
  return [stream = found->second](std::unique_ptr<Stream> leg) { stream->attach(std::move(leg)); };
}

void AgentStreams::noteServers(std::vector<ServerRun> runs) {
  if (runs == servers_) return;
  servers_ = std::move(runs);
  for (const auto& [id, stream] : streams_) stream->changed().notify();
}

void AgentStreams::giveUpDetached(const Error& why) {
  for (const auto& [id, stream] : streams_) {
    if (stream->isDetached()) stream->giveUp(why);
  }
}

Task<> AgentStreams::resetAll() {
  const Error why{Fault::Broken, "the agent is stopping"};
  giveUpDetached(why);
  for (const auto& [id, stream] : streams_) stream->reset(why);
  co_await race(keeping_.untilEmpty(), sleepFor(kTimeToTellOfResets));
}

Task<> AgentStreams::keep(std::string id, std::shared_ptr<ResumableStream> stream) {
  streams_.emplace(id, stream);
  const ScopeExit forget([&] { streams_.erase(id); });
  co_await race(stream->run(), watchForOrphaning(id, *stream));
  if (const auto why = stream->loss()) log::warning("lost a stream: {}", why->message);
}

// Only a server can resume a stream, so one that no server knows would wait out its whole timeout.
Task<> AgentStreams::watchForOrphaning(const std::string& id, ResumableStream& stream) {
  const auto hasRestarted = [&](const ServerRun& run) { return run.outlived(id); };
  while (!stream.isDetached() || std::ranges::none_of(servers_, hasRestarted))
    co_await stream.changed().wait();
  stream.giveUp({Fault::Broken, "its server has restarted"});
}

}  // namespace postern::tunnel::native
