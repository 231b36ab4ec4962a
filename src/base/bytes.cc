#include "base/bytes.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <utility>

namespace postern {
namespace {

// A batch, with room for the HTTP/2 and TLS framing around it.
constexpr size_t kBlockSize = Bytes::kBatch + 2048;
// Anything from one full TLS record up is part of a bulk copy, and gets a whole block.
constexpr size_t kSmallestBulk = size_t{16} * 1024;

// Keeps a few blocks a thread: malloc would give their pages back and fault them in again.
class BlockCache {
 public:
  BlockCache() = default;
  BlockCache(const BlockCache&) = delete;
  BlockCache& operator=(const BlockCache&) = delete;
  ~BlockCache() {
    while (count_ > 0) delete[] blocks_[--count_];
  }

  char* take() { return count_ > 0 ? blocks_[--count_] : new char[kBlockSize]; }

  void give(char* block) {
    if (count_ < blocks_.size()) {
      blocks_[count_++] = block;
    } else {
      delete[] block;
    }
  }

 private:
  std::array<char*, 16> blocks_{};
  size_t count_ = 0;
};

thread_local BlockCache blockCache;

// Above 2 KiB, glibc copies with `rep movsb`. On AMD's Zen 3 that is 15 times slower if the target
// lies a few bytes further into its page than the source, which is where a frame's header puts it.
void copyBytes(std::string_view text, char* to) {
  constexpr size_t kPage = 4096;
  constexpr size_t kSlowDistance = 32;
  const size_t distance =
      (reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(text.data())) % kPage;
  constexpr size_t kStep = kPage / 2;
  if (text.size() <= kStep || distance >= kSlowDistance) {
    std::memcpy(to, text.data(), text.size());
    return;
  }
  for (size_t at = 0; at < text.size(); at += kStep) text.copy(to + at, kStep, at);
}

}  // namespace

Bytes Bytes::withCapacity(size_t capacity) {
  Bytes bytes;
  const bool block = capacity >= kSmallestBulk && capacity <= kBlockSize;
  bytes.memory_ = block ? blockCache.take() : std::allocator<char>().allocate(capacity);
  bytes.capacity_ = block ? kBlockSize : capacity;
  return bytes;
}

void Bytes::release() noexcept {
  if (capacity_ == kBlockSize) {
    blockCache.give(memory_);
  } else {
    std::allocator<char>().deallocate(memory_, capacity_);
  }
}

void Bytes::append(std::string_view text) {
  if (text.empty()) return;
  if (text.size() > room().size()) {
    Bytes larger = withCapacity(size() + std::max(text.size(), size()));
    std::ranges::copy(view(), larger.memory_);
    larger.commit(size());
    swap(larger);
  }
  copyBytes(text, memory_ + end_);
  commit(text.size());
}

void Bytes::shrink() {
  if (capacity_ >= kSmallestBulk && size() < kSmallestBulk) *this = Bytes(view());
}

void ByteQueue::append(std::string_view text) {
  size_ += text.size();
  while (!text.empty()) {
    if (blocks_.empty() || blocks_.back().size() == Bytes::kBatch) blocks_.emplace_back();
    const auto part = text.substr(0, Bytes::kBatch - blocks_.back().size());
    blocks_.back().append(part);
    text.remove_prefix(part.size());
  }
}

void ByteQueue::append(Bytes bytes) {
  const size_t size = bytes.size();
  if (size == 0 || size > Bytes::kBatch || (size < Bytes::kBatch / 2 && !empty())) {
    append(bytes.view());
    return;
  }
  size_ += size;
  blocks_.push_back(std::move(bytes));
  blocks_.back().shrink();
}

void ByteQueue::drop(size_t count) {
  if (count == 0) return;
  size_ -= count;
  for (; !blocks_.empty() && blocks_.front().size() <= count; blocks_.pop_front())
    count -= blocks_.front().size();
  if (blocks_.empty()) return;
  blocks_.front().consume(count);
  if (blocks_.size() == 1) blocks_.front().shrink();
}

// From the back, since what is wanted is usually the newest.
void ByteQueue::copyTo(Bytes& bytes, size_t offset, size_t count) const {
  auto block = blocks_.end();
  size_t start = size_;
  while (start > offset) start -= (--block)->size();
  for (size_t skipped = offset - start; count > 0; ++block) {
    const std::string_view part = block->view().substr(std::exchange(skipped, 0), count);
    bytes.append(part);
    count -= part.size();
  }
}

Bytes ByteQueue::take() {
  Bytes bytes = std::move(blocks_.front());
  blocks_.pop_front();
  size_ -= bytes.size();
  return bytes;
}

}  // namespace postern
