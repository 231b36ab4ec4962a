#include "podnet/outlet.h"

#include <utility>

namespace postern::podnet {
namespace {

constexpr size_t kQueueWhenScarce = 2 * Bytes::kBatch + 8192;

}  // namespace

void Outlet::send(uint32_t flow, Bytes capsules) {
  const std::scoped_lock lock(mutex_);
  if (isClosed_) return;
  queue_.push(flow, std::move(capsules), Clock::now());
  queue_.trimTo(totals_.memory < kMemoryForAll ? kLargestQueue : kQueueWhenScarce);
  addToTotals();
  if (!std::exchange(isAwaited_, false)) return;
  if (home_.isCurrent()) {
    readable_.notify();
  } else {
    home_.post([self = shared_from_this()] { self->readable_.notify(); });
  }
}

void Outlet::sendMessage(std::string_view text) {
  message_ = Capsule::of(Capsule::kMessage, text);
  readable_.notify();
}

Task<Result<Bytes>> Outlet::read() {
  for (;; co_await readable_.wait()) {
    if (!message_.empty()) co_return std::move(message_);
    if (Bytes batch = take(); !batch.empty()) co_return batch;
  }
}

Bytes Outlet::take() {
  const std::scoped_lock lock(mutex_);
  Bytes batch = queue_.take(Clock::now());
  addToTotals();
  isAwaited_ = batch.empty();
  return batch;
}

void Outlet::close() {
  const std::scoped_lock lock(mutex_);
  isClosed_ = true;
  queue_.trimTo(0);
  addToTotals();
}

void Outlet::addToTotals() {
  totals_.memory += queue_.memory() - std::exchange(countedMemory_, queue_.memory());
  if (queue_.dropped() != countedDrops_)
    totals_.dropped += queue_.dropped() - std::exchange(countedDrops_, queue_.dropped());
}

std::span<char> Batcher::room() {
  if (run_.room().size() < Capsule::kLargest) {
    flush();
    run_ = Bytes::withCapacity(Bytes::kBatch);
  }
  return run_.room().first(Capsule::kLargest);
}

void Batcher::add(const std::shared_ptr<Outlet>& outlet, uint32_t flow, const Capsule& capsule) {
  const bool joinsRun = run_.empty() || (outlet == outlet_ && flow == flow_);
  if (joinsRun && capsule.whole.data() == run_.room().data()) {
    run_.commit(capsule.whole.size());
  } else if (joinsRun && capsule.whole.size() <= run_.room().size()) {
    run_.append(capsule.whole);
  } else {
    // It may lie in the room of the run that is about to leave.
    Bytes next = capsule.buffer != nullptr ? std::move(*capsule.buffer) : Bytes();
    if (next.empty()) (next = Bytes::withCapacity(Bytes::kBatch)).append(capsule.whole);
    flush();
    run_ = std::move(next);
  }
  if (outlet_ != outlet) outlet_ = outlet;
  flow_ = flow;
}

void Batcher::flush() {
  Bytes run = std::move(run_);
  if (run.empty()) return;
  run.shrink();
  std::exchange(outlet_, nullptr)->send(flow_, std::move(run));
}

}  // namespace postern::podnet
