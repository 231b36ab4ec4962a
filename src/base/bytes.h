#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <span>
#include <string_view>
#include <utility>

namespace postern {

// C libraries take bytes as unsigned char.
inline uint8_t* asOctets(char* data) { return reinterpret_cast<uint8_t*>(data); }
inline const uint8_t* asOctets(const char* data) { return reinterpret_cast<const uint8_t*>(data); }
inline std::string_view asText(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// A buffer with one owner. It is filled at the back and consumed from the front.
class Bytes {
 public:
  // The most that one read returns and one write batches: large enough to make a system call
  // cheap, small enough to stay in the processor's cache.
  static constexpr size_t kBatch = size_t{128} * 1024;

  Bytes() = default;
  explicit Bytes(std::string_view text) { append(text); }
  Bytes(Bytes&& other) noexcept { swap(other); }
  Bytes& operator=(Bytes&& other) noexcept {
    Bytes taken(std::move(other));
    swap(taken);
    return *this;
  }
  ~Bytes() {
    if (memory_ != nullptr) release();
  }

  static Bytes withCapacity(size_t capacity);

  [[nodiscard]] std::string_view view() const { return {memory_ + begin_, size()}; }
  [[nodiscard]] size_t size() const { return end_ - begin_; }
  [[nodiscard]] bool empty() const { return begin_ == end_; }
  std::span<char> contents() { return {memory_ + begin_, size()}; }

  // The unused room at the back. Write into it, then commit what was written.
  std::span<char> room() { return {memory_ + end_, capacity_ - end_}; }
  void commit(size_t count) { end_ += count; }

  void append(std::string_view text);
  void consume(size_t count) { begin_ += count; }
  // Keeps only so many, from the front.
  void truncate(size_t count) { end_ = begin_ + count; }

  // Trades a mostly empty buffer for one that fits, so that a keystroke does not pin a batch.
  void shrink();

 private:
  void release() noexcept;
  void swap(Bytes& other) noexcept {
    std::swap(memory_, other.memory_);
    std::swap(begin_, other.begin_);
    std::swap(end_, other.end_);
    std::swap(capacity_, other.capacity_);
  }

  char* memory_ = nullptr;
  size_t begin_ = 0;
  size_t end_ = 0;
  size_t capacity_ = 0;
};

// Bytes waiting for a reader, packed so that the memory held stays near the bytes held.
class ByteQueue {
 public:
  void append(std::string_view text);
  // The same, but a buffer that is worth keeping is not copied.
  void append(Bytes bytes);
  // At most one batch. The queue must not be empty.
  Bytes take();
  // For these, the queue must hold that many.
  void drop(size_t count);
  void copyTo(Bytes& bytes, size_t offset, size_t count) const;

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }

 private:
  std::list<Bytes> blocks_;
  size_t size_ = 0;
};

}  // namespace postern
