#include "net/pre_auth_limiter.h"

#include <algorithm>
#include <bit>

#include "base/log.h"
#include "base/scope_exit.h"

namespace postern {
namespace {

// Weights are compared in steps of this. Were they compared exactly, a newcomer's first request
// would make it the heaviest in a room of silent ones.
constexpr size_t kWeightStep = 8 * Lobby::kConnectionWeight;

ptrdiff_t heaviestFirst(size_t weight) { return -static_cast<ptrdiff_t>(weight / kWeightStep); }

}  // namespace

Ip originOf(const Ip& address) { return address.isV4() ? address : Cidr(address, 64).network(); }

Lobby::OriginRank Lobby::Origin::rank() const {
  return {heaviestFirst(weight), members.begin()->first};
}

bool Lobby::evictOne() {
  if (nextToGo_.empty()) return false;
  Stranger& victim = *nextToGo_.begin()->second;
  if (std::has_single_bit(++evicted_)) {
    log::warning("dropped an unauthenticated connection from {}, to make room; {} so far",
                 victim.origin_->first.text(), evicted_);
  }
  ++everywhere_.leaving;
  victim.leave();
  victim.wasEvicted_ = true;
  victim.evicted_.notify();
  return true;
}

Task<> Lobby::untilTurnOf(Origin& origin) {
  origin.lastRound = std::max(origin.lastRound, round_) + 1;
  Latch called;
  const auto place = readers_.emplace(origin.lastRound, &called);
  const ScopeExit forget([&] { readers_.erase(place); });
  if (calling_.size() == 0) calling_.spawn(callReaders());
  co_await called.wait();
}

Task<> Lobby::callReaders() {
  while (!readers_.empty()) {
    co_await Loop::current().nextTurn();
    size_t called = 0;
    for (const auto& [round, reader] : readers_) {
      round_ = round;
      reader->open();
      if (++called == kReadsPerTurn) break;
    }
  }
}

class Stranger::Paced final : public Stream {
 public:
  Paced(Stranger& stranger, std::unique_ptr<Stream> stream)
      : stranger_(stranger), stream_(std::move(stream)) {}

  Task<Result<Bytes>> read() override {
    return stranger_.hasLeft() && held_.empty() ? stream_->read() : readInTurn();
  }
  Task<Result<>> write(Bytes bytes) override { return stream_->write(std::move(bytes)); }
  Task<Result<>> closeWrite() override { return stream_->closeWrite(); }
  Task<Error> untilUnwritable() override { return stream_->untilUnwritable(); }
  [[nodiscard]] bool hasUndelivered() const override { return stream_->hasUndelivered(); }
  void wakeReadsAt(size_t bytes) override { stream_->wakeReadsAt(bytes); }
  void noteHeld(size_t bytes) override { stream_->noteHeld(bytes); }

 private:
  Task<Result<Bytes>> readInTurn() {
    if (held_.empty()) {
      CO_TRY_ASSIGN(held_, co_await stream_->read());
      stranger_.carry(held_.size());
    }
    if (!stranger_.hasLeft() && !held_.empty()) {
      co_await stranger_.lobby_.untilTurnOf(stranger_.origin_->second);
    }
    // Its owner has yet to hear, and until then nothing more is to be done for it.
    if (stranger_.wasEvicted_) co_await forever();
    stranger_.putDown(held_.size());
    co_return std::exchange(held_, {});
  }

  Stranger& stranger_;
  std::unique_ptr<Stream> stream_;
  Bytes held_;  // Here, so that a cancelled read loses nothing.
};

Stranger::Stranger(Lobby& lobby, const Ip& address)
    : lobby_(lobby),
      origin_(lobby.origins_.try_emplace(originOf(address)).first),
      arrival_(lobby.arrived_++) {
  ++lobby.size_;
  ++lobby.everywhere_.present;
  carry(Lobby::kConnectionWeight);
}

Stranger::~Stranger() {
  leave();
  if (wasEvicted_) --lobby_.everywhere_.leaving;
}

void Stranger::moveTo(const Ip& address) {
  if (hasLeft_) return;
  const size_t weight = weight_;
  weigh(0);
  if (origin_->second.members.empty()) lobby_.origins_.erase(origin_);
  origin_ = lobby_.origins_.try_emplace(originOf(address)).first;
  weigh(weight);
}

void Stranger::leave() {
  if (hasLeft_) return;
  weigh(0);
  hasLeft_ = true;
  --lobby_.size_;
  --lobby_.everywhere_.present;
  if (origin_->second.members.empty()) lobby_.origins_.erase(origin_);
}

void Stranger::carry(size_t bytes) {
  if (hasLeft_) return;
  weigh(weight_ + bytes);
  while (lobby_.weight_ > lobby_.capacity_) lobby_.evictOne();
}

void Stranger::putDown(size_t bytes) {
  if (!hasLeft_) weigh(weight_ - bytes);
}

Lobby::Rank Stranger::rank() const { return {heaviestFirst(weight_), arrival_}; }

void Stranger::weigh(size_t weight) {
  Lobby::Origin& origin = origin_->second;
  if (!origin.members.empty()) lobby_.nextToGo_.erase(origin.rank());
  origin.members.erase(rank());

  origin.weight = origin.weight - weight_ + weight;
  lobby_.weight_ = lobby_.weight_ - weight_ + weight;
  weight_ = weight;

  if (weight > 0) origin.members.emplace(rank(), this);
  if (origin.members.empty()) return;
  lobby_.nextToGo_.emplace(origin.rank(), origin.members.begin()->second);
}

Task<> Stranger::untilEvicted() {
  if (!wasEvicted_) co_await evicted_.wait();
}

std::unique_ptr<Stream> Stranger::paced(std::unique_ptr<Stream> stream) {
  return std::make_unique<Paced>(*this, std::move(stream));
}

}  // namespace postern
