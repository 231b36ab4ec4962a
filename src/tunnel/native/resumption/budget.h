#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace postern::tunnel::native {

// A stream starts with this window, and may always keep this much to send again.
constexpr uint32_t kFirstWindow = 64 * 1024;
constexpr uint32_t kLargestWindow = 16 * 1024 * 1024;
// What one node's streams may have beyond that, together, for each of the two purposes.
constexpr size_t kBudgetOfNode = size_t{32} * 1024 * 1024;

// Bytes that streams on any loop draw on. What they take also comes out of the parent.
class Budget {
 public:
  explicit Budget(size_t size, Budget* parent = nullptr) : size_(size), parent_(parent) {}

  // All or nothing.
  [[nodiscard]] bool take(size_t count) {
    const bool fits = taken_.fetch_add(count) + count <= size_;
    if (fits && (parent_ == nullptr || parent_->take(count))) return true;
    taken_ -= count;
    return false;
  }
  void give(size_t count) {
    if (count == 0) return;
    taken_ -= count;
    if (parent_ != nullptr) parent_->give(count);
  }
  [[nodiscard]] size_t taken() const { return taken_; }

 private:
  const size_t size_;
  Budget* const parent_;
  std::atomic<size_t> taken_ = 0;
};

// What the streams of one node have in common, at one end.
struct Account {
  explicit Account(Budget* keptByAll = nullptr, Budget* windowsOfAll = nullptr)
      : kept(kBudgetOfNode, keptByAll), windows(kBudgetOfNode, windowsOfAll) {}

  Budget kept;
  Budget windows;
  std::atomic<size_t> open = 0;  // Streams that somebody still reads or writes.
};

}  // namespace postern::tunnel::native
