#include "net/pre_auth_limiter.h"

#include <algorithm>
#include <bit>

#include "base/log.h"
#include "base/scope_exit.h"

namespace postern {
namespace {

// Weights are compared in steps of this. Were they compared exactly, a newcomer's first request
// would make it the heaviest among silent connections.
constexpr size_t kWeightStep = 8 * PreAuthLimiter::kConnectionWeight;

ptrdiff_t heaviestFirst(size_t weight) { return -static_cast<ptrdiff_t>(weight / kWeightStep); }

}  // namespace

Ip originOf(const Ip& address) { return address.isV4() ? address : Cidr(address, 64).network(); }

PreAuthLimiter::OriginRank PreAuthLimiter::Origin::rank() const {
  return {heaviestFirst(weight), members.begin()->first};
}

bool PreAuthLimiter::evictOne() {
  if (nextToGo_.empty()) return false;
  UnauthenticatedConnection& victim = *nextToGo_.begin()->second;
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

Task<> PreAuthLimiter::untilTurnOf(Origin& origin) {
  origin.lastRound = std::max(origin.lastRound, round_) + 1;
  Latch called;
  const auto place = readers_.emplace(origin.lastRound, &called);
  const ScopeExit forget([&] { readers_.erase(place); });
  if (calling_.size() == 0) calling_.spawn(callReaders());
  co_await called.wait();
}

Task<> PreAuthLimiter::callReaders() {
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

class UnauthenticatedConnection::Paced final : public Stream {
 public:
  Paced(UnauthenticatedConnection& unauthenticated, std::unique_ptr<Stream> stream)
      : unauthenticated_(unauthenticated), stream_(std::move(stream)) {}

  Task<Result<Bytes>> read() override {
    return unauthenticated_.hasLeft() && held_.empty() ? stream_->read() : readInTurn();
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
      unauthenticated_.carry(held_.size());
    }
    if (!unauthenticated_.hasLeft() && !held_.empty()) {
      co_await unauthenticated_.limiter_.untilTurnOf(unauthenticated_.origin_->second);
    }
    // Its owner has yet to hear, and until then nothing more is to be done for it.
    if (unauthenticated_.wasEvicted_) co_await forever();
    unauthenticated_.putDown(held_.size());
    co_return std::exchange(held_, {});
  }

  UnauthenticatedConnection& unauthenticated_;
  std::unique_ptr<Stream> stream_;
  Bytes held_;  // Here, so that a cancelled read loses nothing.
};

UnauthenticatedConnection::UnauthenticatedConnection(PreAuthLimiter& limiter, const Ip& address)
    : limiter_(limiter),
      origin_(limiter.origins_.try_emplace(originOf(address)).first),
      arrival_(limiter.arrived_++) {
  ++limiter.size_;
  ++limiter.everywhere_.present;
  carry(PreAuthLimiter::kConnectionWeight);
}

UnauthenticatedConnection::~UnauthenticatedConnection() {
  leave();
  if (wasEvicted_) --limiter_.everywhere_.leaving;
}

void UnauthenticatedConnection::moveTo(const Ip& address) {
  if (hasLeft_) return;
  const size_t weight = weight_;
  weigh(0);
  if (origin_->second.members.empty()) limiter_.origins_.erase(origin_);
  origin_ = limiter_.origins_.try_emplace(originOf(address)).first;
  weigh(weight);
}

void UnauthenticatedConnection::leave() {
  if (hasLeft_) return;
  weigh(0);
  hasLeft_ = true;
  --limiter_.size_;
  --limiter_.everywhere_.present;
  if (origin_->second.members.empty()) limiter_.origins_.erase(origin_);
}

void UnauthenticatedConnection::carry(size_t bytes) {
  if (hasLeft_) return;
  weigh(weight_ + bytes);
  while (limiter_.weight_ > limiter_.capacity_) limiter_.evictOne();
}

void UnauthenticatedConnection::putDown(size_t bytes) {
  if (!hasLeft_) weigh(weight_ - bytes);
}

PreAuthLimiter::Rank UnauthenticatedConnection::rank() const {
  return {heaviestFirst(weight_), arrival_};
}

void UnauthenticatedConnection::weigh(size_t weight) {
  PreAuthLimiter::Origin& origin = origin_->second;
  if (!origin.members.empty()) limiter_.nextToGo_.erase(origin.rank());
  origin.members.erase(rank());

  origin.weight = origin.weight - weight_ + weight;
  limiter_.weight_ = limiter_.weight_ - weight_ + weight;
  weight_ = weight;

  if (weight > 0) origin.members.emplace(rank(), this);
  if (origin.members.empty()) return;
  limiter_.nextToGo_.emplace(origin.rank(), origin.members.begin()->second);
}

Task<> UnauthenticatedConnection::untilEvicted() {
  if (!wasEvicted_) co_await evicted_.wait();
}

std::unique_ptr<Stream> UnauthenticatedConnection::paced(std::unique_ptr<Stream> stream) {
  return std::make_unique<Paced>(*this, std::move(stream));
}

}  // namespace postern
