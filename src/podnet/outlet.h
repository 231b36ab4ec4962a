#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "async/loop.h"
#include "podnet/capsule.h"
#include "podnet/packet_queue.h"

namespace postern::podnet {

// What the outlets of one process have in common.
struct QueueTotals {
  std::atomic<size_t> memory = 0;
  std::atomic<uint64_t> dropped = 0;
};

// What is to be sent on one packet stream. Any loop may add packets, and never waits for that. The
// loop that makes it reads it, and must close it.
class Outlet final : public Source, public std::enable_shared_from_this<Outlet> {
 public:
  static constexpr size_t kLargestQueue = size_t{8} << 20;
  // Once all queues together hold this much, each is kept to two batches.
  static constexpr size_t kMemoryForAll = size_t{256} << 20;

  // The totals must last until it is closed.
  explicit Outlet(QueueTotals& totals) : totals_(totals) {}

  void send(uint32_t flow, Bytes capsules);
  [[nodiscard]] bool isClosed() const { return isClosed_; }

  // A message goes before the packets, and is lost only to a newer one.
  void sendMessage(std::string_view text);
  // Never ends with an empty read.
  Task<Result<Bytes>> read() override;
  void close();

 private:
  // Empty if nothing waits. The next send() then wakes the reader.
  Bytes take();
  void addToTotals();

  QueueTotals& totals_;
  Loop& home_ = Loop::current();
  Signal readable_;
  Bytes message_;

  std::mutex mutex_;
  PacketQueue queue_;
  bool isAwaited_ = false;
  std::atomic<bool> isClosed_ = false;
  size_t countedMemory_ = 0;
  uint64_t countedDrops_ = 0;
};

// Gathers consecutive packets of one flow to one outlet, so that they share a buffer and a lock.
class Batcher {
 public:
  // Where the largest capsule fits. One that is made there is added with no copy.
  std::span<char> room();
  void add(const std::shared_ptr<Outlet>& outlet, uint32_t flow, const Capsule& capsule);
  // Call it before each wait.
  void flush();

 private:
  std::shared_ptr<Outlet> outlet_;
  uint32_t flow_ = 0;
  Bytes run_;
};

}  // namespace postern::podnet
