#include "tunnel/multiplexer.h"

#include <algorithm>
#include <ranges>

#include "base/log.h"

namespace postern::tunnel {
namespace {

constexpr size_t kPauseAt = size_t{1} << 20;
constexpr size_t kPauseAtWhenCrowded = size_t{64} * 1024;
constexpr size_t kRepeatPauseAfter = size_t{256} * 1024;

// How long the link waits for a reader that takes nothing: beside a busy stream, and alone.
constexpr Duration kShortPatience = 50ms;
constexpr Duration kLongPatience = 1s;

constexpr Duration kTimeForGoodbye = 1s;

}  // namespace

class Multiplexer::Channel final : public Stream {
 public:
  Channel(Multiplexer& itsOwner, int64_t itsId) : owner(&itsOwner), id(itsId) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  ~Channel() override {
    if (owner == nullptr) return;
    owner->close(*this, writeClosed ? Result<>() : fail(Fault::Broken, "the stream was reset"));
    owner->held_ -= received.size();
    owner->channels_.erase(id);
    owner->taken_.notify();
  }

  Task<Result<Bytes>> read() override {
    while (received.empty() && !outcome) {
      if (!writeClosed) {
        co_await readable.wait();
      } else if (co_await Unless(readable, then<bool>(sleepFor(owner->linger_), true))) {
        if (received.empty() && !outcome) owner->closeAfterLastByte(*this);
      }
    }
    if (received.empty()) {
      CO_TRY(*outcome);
      co_return Bytes();
    }
    Bytes bytes = received.take();
    if (owner != nullptr) owner->noteTaken(*this, bytes.size());
    co_return bytes;
  }

  Task<Result<>> write(Bytes bytes) override {
    while (!bytes.empty()) {
      while (pausedByPeer && !outcome) co_await writable.wait();
      lastUsed = Clock::now();
      if (!outcome && owner->sendQueue_.isFull()) co_await owner->sendQueue_.nextRound();
      if (outcome) co_return fail(whyUnwritable());
      const std::string_view piece = bytes.view().substr(0, SendQueue::kLargestPiece);
      owner->sendData(id, piece);
      bytes.consume(piece.size());
    }
    co_return {};
  }

  Task<Result<>> closeWrite() override {
    writeClosed = true;
    if (!outcome && owner->linger_ == 0s) owner->closeAfterLastByte(*this);
    readable.notify();
    co_return {};
  }

  Task<Error> untilUnwritable() override {
    while (!outcome) co_await writable.wait();
    co_return whyUnwritable();
  }

  void end(Result<> how) {
    if (outcome) return;
    outcome = std::move(how);
    readable.notify();
    writable.notify();
  }

  [[nodiscard]] Error whyUnwritable() const {
    return *outcome ? Error{Fault::Broken, "connection closed by peer"} : outcome->error();
  }

  Multiplexer* owner;  // Null once it is gone, and the stream has then ended.
  int64_t id;
  ByteQueue received;
  std::optional<Result<>> outcome;
  bool writeClosed = false;
  bool pausedByPeer = false;
  std::optional<size_t> sincePause;  // Bytes that have come since we paused the peer, if we have.
  Clock::time_point opened = Clock::now();
  Clock::time_point lastUsed = opened;  // When its user last wrote, or took something.
  Clock::time_point lastTaken = opened;
  Signal readable;
  Signal writable;
};

Multiplexer::Multiplexer(Stream& link, std::string peer, Duration linger)
    : link_(link), peer_(std::move(peer)), linger_(linger) {}

Multiplexer::~Multiplexer() {
  shutDown({Fault::Broken, "the tunnel was closed"});
  for (const auto& [id, channel] : channels_) channel->owner = nullptr;
}

Task<Error> Multiplexer::run() {
  shutDown(co_await race(serve(), sendQueue_.run()));
  co_return *ending_;
}

Task<Error> Multiplexer::serve() {
  shutDown(co_await race(then<Error>(ended_.wait(), {}), readLink()));
  sendGoodbye(ending_->message);
  co_await race(sendQueue_.flush(), sleepFor(kTimeForGoodbye));
  co_return *ending_;
}

void Multiplexer::shutDown(Error why) {
  if (ending_) return;
  ending_ = std::move(why);
  for (const auto& [id, channel] : channels_) channel->end(fail(ending_->as(Fault::Broken)));
  sendQueue_.wakeSenders();
  ended_.open();
}

Task<Error> Multiplexer::readLink() {
  for (;;) {
    auto input = co_await link_.read();
    if (!input) co_return input.error();
    if (input->empty()) co_return Error{Fault::Broken, "connection closed by peer"};
    if (const Result<> taken = receive(*std::move(input)); !taken) co_return taken.error();

    if (sendQueue_.isFlooded()) {
      co_return Error{Fault::Broken, "the peer sends messages and does not read the replies"};
    }
    if (crowding_) co_await keepPaceWith(*std::exchange(crowding_, std::nullopt));
  }
}

Task<> Multiplexer::keepPaceWith(int64_t id) {
  for (const Channel* channel = findLive(id); channel != nullptr && isCrowding(*channel);
       channel = findLive(id)) {
    const auto now = Clock::now();
    const Duration stalled = now - channel->lastTaken;
    if (stalled >= kLongPatience) co_return;
    if (stalled >= kShortPatience && hasBusyNeighbour(*channel, now)) co_return;
    co_await Unless(taken_, then<bool>(sleepFor(kShortPatience / 5), true));
  }
}

bool Multiplexer::isCrowding(const Channel& channel) const {
  return channel.received.size() > (held_ > kLinkCap / 2 ? kPauseAt : kStreamCap / 2);
}

bool Multiplexer::hasBusyNeighbour(const Channel& channel, Clock::time_point now) const {
  return (lastDial_ > channel.opened && now - lastDial_ < kLongPatience) ||
         std::ranges::any_of(channels_ | std::views::values, [&](const Channel* other) {
           return other != &channel && now - other->lastUsed < kLongPatience;
         });
}

Result<> Multiplexer::checkRoom(size_t opening) {
  if (ending_) return fail(ending_->as(Fault::Unreachable));
  lastDial_ = Clock::now();
  return checkStreamLimit(channels_.size() + opening);
}

std::unique_ptr<Stream> Multiplexer::open(int64_t id) {
  auto channel = std::make_unique<Channel>(*this, id);
  channels_.emplace(id, channel.get());
  if (ending_) channel->end(fail(ending_->as(Fault::Broken)));
  return channel;
}

void Multiplexer::deliver(int64_t id, std::string_view data) {
  Channel* channel = findLive(id);
  if (channel == nullptr || data.empty()) return;
  channel->received.append(data);
  held_ += data.size();
  channel->readable.notify();

  std::optional<size_t>& sincePause = channel->sincePause;
  if (sincePause) *sincePause += data.size();
  if (sincePause ? *sincePause >= kRepeatPauseAfter : channel->received.size() > pauseMark()) {
    sincePause = 0;
    sendPause(id, true);
  }
  if (isCrowding(*channel)) crowding_ = id;
  if (channel->received.size() > kStreamCap) overflow(*channel);
  while (held_ > kLinkCap) {
    overflow(*std::ranges::max(channels_ | std::views::values, {},
                               [](const Channel* one) { return one->received.size(); }));
  }
}

void Multiplexer::overflow(Channel& channel) {
  const Error why{Fault::Broken,
                  fmt::format("its reader is {} KiB behind, and its sender cannot be held back",
                              channel.received.size() / 1024)};
  log::warning("{}: a stream was reset: {}", peer_, why.message);
  held_ -= std::exchange(channel.received, {}).size();
  close(channel, fail(why));
  channel.outcome = fail(why);  // Even if the peer had ended it cleanly.
}

size_t Multiplexer::pauseMark() const {
  return held_ > kLinkCap / 4 ? kPauseAtWhenCrowded : kPauseAt;
}

void Multiplexer::noteTaken(Channel& channel, size_t count) {
  held_ -= count;
  channel.lastUsed = channel.lastTaken = Clock::now();
  taken_.notify();
  if (!channel.outcome && channel.received.size() <= pauseMark() / 4) resume(channel);
}

void Multiplexer::resume(Channel& channel) {
  if (!std::exchange(channel.sincePause, std::nullopt)) return;
  sendPause(channel.id, false);
  // A stock peer has one flag for both directions, and has now forgotten that it paused us. If it
  // is still behind, it will say so again.
  channel.pausedByPeer = false;
  channel.writable.notify();
}

void Multiplexer::notePause(int64_t id, bool paused) {
  Channel* channel = findLive(id);
  if (channel == nullptr) return;
  const bool wasPaused = std::exchange(channel->pausedByPeer, paused);
  channel->writable.notify();
  // That flag has stopped its own writer too, which only a resume from us will wake.
  if (wasPaused && !paused && !channel->sincePause) sendPause(id, false);
}

void Multiplexer::noteClose(int64_t id, Result<> outcome) {
  Channel* channel = findLive(id);
  if (channel == nullptr) return;
  resume(*channel);
  channel->end(std::move(outcome));
}

void Multiplexer::abort(int64_t id, Error why) {
  if (Channel* channel = findLive(id)) close(*channel, fail(std::move(why)));
}

void Multiplexer::close(Channel& channel, Result<> outcome) {
  if (channel.outcome) return;
  resume(channel);  // Or the peer's writer would wait for ever.
  sendClose(channel.id, outcome ? std::string_view() : outcome.error().message);
  channel.end(std::move(outcome));
}

// The peer has had all that was written, so it gets a clean end. But the close also stops what
// the peer sends, and nothing says that that was whole.
void Multiplexer::closeAfterLastByte(Channel& channel) {
  close(channel, {});
  channel.outcome =
      fail(Fault::Broken, "the tunnel cannot half-close, and the far end had not finished");
}

std::vector<int64_t> Multiplexer::liveIds(Clock::time_point openedBefore) const {
  std::vector<int64_t> ids;
  for (const auto& [id, channel] : channels_) {
    if (!channel->outcome && channel->opened <= openedBefore) ids.push_back(id);
  }
  std::ranges::sort(ids);
  return ids;
}

Multiplexer::Channel* Multiplexer::findLive(int64_t id) const {
  const auto found = channels_.find(id);
  return found != channels_.end() && !found->second->outcome ? found->second : nullptr;
}

}  // namespace postern::tunnel
