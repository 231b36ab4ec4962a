#include "bulk.h"

#include <algorithm>
#include <chrono>
#include <random>
#include <stdexcept>
#include <system_error>
#include <vector>

namespace postern::load {
namespace {

// Large enough to make system calls cheap, and small enough to stay in a core's own cache.
constexpr size_t kBlockSize = size_t{128} * 1024;

uint64_t discardUntil(const Socket& socket, Clock::time_point deadline) {
  std::vector<std::byte> buffer(kBlockSize);
  uint64_t total = 0;
  while (Clock::now() < deadline) {
    const size_t count = socket.read(buffer);
    if (count == 0) throw std::runtime_error("the bulk stream ended early");
    total += count;
  }
  return total;
}

}  // namespace

std::span<const std::byte> filler() {
  // Random, so that a proxy which compresses gains nothing by it.
  static const std::vector<std::byte> kBlock = [] {
    std::vector<std::byte> block(kBlockSize);
    std::mt19937 random(std::random_device{}());
    std::ranges::generate(block, [&] { return static_cast<std::byte>(random()); });
    return block;
  }();
  return kBlock;
}

void flood(const Socket& socket) {
  // The kernel wakes a blocked writer only once a third of its buffer is free, which costs a long
  // link a fifth of its rate. So top the buffer up early, and ever more rarely if nobody reads.
  constexpr std::chrono::milliseconds kFirstPause{1};
  constexpr std::chrono::seconds kLastPause{60};
  try {
    for (auto pause = kFirstPause; pause < kLastPause;) {
      const bool moving = socket.offer(filler()) || socket.awaitRoom(Clock::now() + pause);
      pause = moving ? kFirstPause : 2 * pause;
    }
  } catch (const std::system_error&) {
    return;  // The usual end. If it is too soon, the meter says so.
  }
}

Transfer meter(const Socket& socket, Window window) {
  const uint64_t early = discardUntil(socket, Clock::now() + window.warmup);
  const auto start = Clock::now();
  const uint64_t counted = discardUntil(socket, start + window.length);
  const std::chrono::duration<double> elapsed = Clock::now() - start;
  return {.bytes = early + counted,
          .bytes_per_second = static_cast<double>(counted) / elapsed.count()};
}

uint64_t drain(const Socket& socket) {
  std::vector<std::byte> buffer(kBlockSize);
  uint64_t total = 0;
  while (const size_t count = socket.read(buffer)) total += count;
  return total;
}

}  // namespace postern::load
