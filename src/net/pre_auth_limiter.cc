#include "net/pre_auth_limiter.h"

#include <bit>

#include "base/log.h"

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

bool PreAuthLimiter::makeRoom(const std::atomic<size_t>& open, size_t most) {
  const std::scoped_lock lock(mutex_);
  while (open > most + leaving_) {
    if (nextToGo_.empty()) return false;
    evictOne();
  }
  return true;
}

void PreAuthLimiter::evictOne() {
  UnauthenticatedConnection& victim = *nextToGo_.begin()->second;
  if (const uint64_t count = ++evicted_; std::has_single_bit(count)) {
    log::warning("dropped an unauthenticated connection from {}, to make room; {} so far",
                 victim.origin_->first.text(), count);
  }
  ++leaving_;
  victim.wasEvicted_ = true;  // First, or its loop could take it for one that has been let in.
  victim.quit();
  victim.evicted_.open();
}

class UnauthenticatedConnection::Paced final : public Stream {
 public:
  Paced(UnauthenticatedConnection& unauthenticated, std::unique_ptr<Stream> stream,
        ReadPacer& pacer)
      : unauthenticated_(unauthenticated), stream_(std::move(stream)), pacer_(pacer) {}

  Task<Result<Bytes>> read() override {
    const bool isLetIn = unauthenticated_.hasLeft() && !unauthenticated_.wasEvicted_;
    return isLetIn && held_.empty() ? stream_->read() : readInTurn();
  }
  Task<Result<>> write(Bytes bytes) override { return stream_->write(std::move(bytes)); }
  Task<Result<>> closeWrite() override { return stream_->closeWrite(); }
  Task<Error> untilUnwritable() override { return stream_->untilUnwritable(); }
  [[nodiscard]] bool hasUndelivered() const override { return stream_->hasUndelivered(); }
  [[nodiscard]] bool isStalled() const override { return stream_->isStalled(); }
  [[nodiscard]] uint64_t ipBytes() const override { return stream_->ipBytes(); }
  void probeWhenSilent(bool probes) override { stream_->probeWhenSilent(probes); }
  void wakeReadsAt(size_t bytes) override { stream_->wakeReadsAt(bytes); }
  void noteHeld(size_t bytes) override { stream_->noteHeld(bytes); }

 private:
  Task<Result<Bytes>> readInTurn() {
    if (held_.empty()) {
      CO_TRY_ASSIGN(held_, co_await stream_->read());
      unauthenticated_.carry(held_.size());
    }
    if (!unauthenticated_.hasLeft() && !held_.empty()) {
      co_await pacer_.untilTurnOf(unauthenticated_.originAddress_);
    }
    // Its owner has yet to hear, and until then nothing more is to be done for it.
    if (unauthenticated_.wasEvicted_) co_await forever();
    unauthenticated_.putDown(held_.size());
    co_return std::exchange(held_, {});
  }

  UnauthenticatedConnection& unauthenticated_;
  std::unique_ptr<Stream> stream_;
  ReadPacer& pacer_;
  Bytes held_;  // Here, so that a cancelled read loses nothing.
};

UnauthenticatedConnection::UnauthenticatedConnection(PreAuthLimiter& limiter, const Ip& address)
    : limiter_(limiter), originAddress_(originOf(address)) {
  const std::scoped_lock lock(limiter.mutex_);
  origin_ = limiter.origins_.try_emplace(originAddress_).first;
  arrival_ = limiter.arrived_++;
  ++limiter.size_;
  grow(PreAuthLimiter::kConnectionWeight);
}

// Always with the lock, since another loop may be in the middle of evicting it.
UnauthenticatedConnection::~UnauthenticatedConnection() {
  const std::scoped_lock lock(limiter_.mutex_);
  quit();
  if (wasEvicted_) --limiter_.leaving_;
}

void UnauthenticatedConnection::moveTo(const Ip& address) {
  const std::scoped_lock lock(limiter_.mutex_);
  if (hasLeft_) return;
  const size_t weight = weight_;
  weigh(0);
  if (origin_->second.members.empty()) limiter_.origins_.erase(origin_);
  originAddress_ = originOf(address);
  origin_ = limiter_.origins_.try_emplace(originAddress_).first;
  weigh(weight);
}

void UnauthenticatedConnection::leave() {
  const std::scoped_lock lock(limiter_.mutex_);
  quit();
}

void UnauthenticatedConnection::carry(size_t bytes) {
  if (hasLeft_) return;  // So that one that has been let in takes no lock.
  const std::scoped_lock lock(limiter_.mutex_);
  if (!hasLeft_) grow(bytes);
}

void UnauthenticatedConnection::putDown(size_t bytes) {
  if (hasLeft_) return;
  const std::scoped_lock lock(limiter_.mutex_);
  if (!hasLeft_) weigh(weight_ - bytes);
}

void UnauthenticatedConnection::grow(size_t bytes) {
  weigh(weight_ + bytes);
  while (limiter_.weight_ > limiter_.capacity_) limiter_.evictOne();
}

void UnauthenticatedConnection::quit() {
  if (hasLeft_) return;
  weigh(0);
  hasLeft_ = true;
  --limiter_.size_;
  if (origin_->second.members.empty()) limiter_.origins_.erase(origin_);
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

std::unique_ptr<Stream> UnauthenticatedConnection::paced(std::unique_ptr<Stream> stream,
                                                         ReadPacer& pacer) {
  return std::make_unique<Paced>(*this, std::move(stream), pacer);
}

}  // namespace postern
