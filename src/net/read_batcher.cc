#include "net/read_batcher.h"

#include "async/loop.h"

namespace postern {
namespace {

constexpr size_t kGathered = Bytes::kBatch * 3 / 4;
constexpr Duration kTimeToGather = 2ms;
// So many batches, at that pace, make a link fast.
constexpr int kBatchesOfProof = 5;

}  // namespace

void ReadBatcher::noteRead(size_t size) {
  read_ += size;
  if (batching_.size() > 0) return;
  if (const auto now = Clock::now(); now - countedSince_ > kBatchesOfProof * kTimeToGather) {
    countedSince_ = now;
    read_ = size;
  }
  if (read_ >= kBatchesOfProof * kGathered) batching_.spawn(batchWhileFast());
}

Task<> ReadBatcher::batchWhileFast() {
  link_.wakeReadsAt(kGathered);
  while (std::exchange(read_, 0) >= kGathered) co_await sleepFor(kTimeToGather);
  link_.wakeReadsAt(1);
}

}  // namespace postern
