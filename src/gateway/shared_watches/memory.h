#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "kube/cache/collection.h"

namespace postern::gateway::shared_watches {

// What all feeds hold together. It must outlive their charges.
struct Memory {
  static constexpr size_t kMost = size_t{512} << 20;

  // These two are for the feeds' loop. What is new stops short, so that it cannot displace a feed
  // that is running.
  [[nodiscard]] size_t held() const { return items.memory() + charged; }
  [[nodiscard]] bool hasRoomForNew(size_t bytes) const { return held() + bytes <= kMost / 4 * 3; }
  // Slow readers pin old snapshots, which must leave room for the feeds.
  [[nodiscard]] bool hasRoomForSnapshot(size_t bytes) const {
    return hasRoomForNew(bytes) && inSnapshots + bytes <= kMost / 8 * 3;
  }

  kube::cache::ItemPool items;
  std::atomic<size_t> charged = 0;
  std::atomic<size_t> inSnapshots = 0;  // A part of that.
};

// Bytes that count as held for as long as it lives, on any thread.
class Charge {
 public:
  Charge(Memory& memory, size_t bytes) : Charge(memory.charged, bytes) {}
  Charge(std::atomic<size_t>& total, size_t bytes) : total_(total) { resize(bytes); }
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge() { resize(0); }

  void resize(size_t bytes) { total_ += bytes - std::exchange(bytes_, bytes); }

 private:
  std::atomic<size_t>& total_;
  size_t bytes_ = 0;
};

// A whole collection as it is sent, encoded once for all who ask at about the same time.
struct Snapshot {
  Snapshot(Memory& memory, uint64_t at, std::string text)
      : version(at),
        bytes(std::move(text)),
        charge(memory, bytes.capacity()),
        share(memory.inSnapshots, bytes.capacity()) {}

  uint64_t version;
  std::string bytes;
  Charge charge;
  Charge share;
};
using SharedSnapshot = std::shared_ptr<const Snapshot>;

}  // namespace postern::gateway::shared_watches
