#pragma once

// For tests alone.

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "async/concurrency.h"
#include "net/stream.h"

namespace postern::tunnel::native {

// A connection in memory, whose two ends are 0 and 1. A test can hold back what either end is to
// receive, from any byte on, and cut either end without the other's knowing.
class MemoryLink : public std::enable_shared_from_this<MemoryLink> {
 public:
  // As a kernel's buffers do, it takes so much for each end before writes wait.
  static constexpr size_t kCapacity = size_t{64} * 1024;

  // Once for each.
  std::unique_ptr<Stream> end(size_t which) {
    return std::make_unique<End>(shared_from_this(), which);
  }

  // That end gets so many more bytes, and then nothing: not even a close or a reset.
  void holdAfter(size_t which, size_t count) {
    sides_[which].allowance = count;
    changed_.notify();
  }
  void hold() { sides_[0].allowance = sides_[1].allowance = 0; }
  void flow() {
    sides_[0].allowance = sides_[1].allowance = kNoLimit;
    changed_.notify();
  }
  // What was on its way to that end is lost. The other end hears nothing.
  void cut(size_t which) {
    sides_[which].isCut = true;
    changed_.notify();
  }
  void cut() {
    cut(0);
    cut(1);
  }

  bool isStalled = false;  // What both ends say.
  bool isAboutToSend = false;
  bool isProbed = false;

 private:
  static constexpr size_t kNoLimit = std::numeric_limits<size_t>::max();

  struct Side {
    ByteQueue input;
    size_t allowance = kNoLimit;
    bool hasClosed = false;
    bool isGone = false;
    bool isCut = false;
  };

  class End final : public Stream {
   public:
    End(std::shared_ptr<MemoryLink> link, size_t which)
        : link_(std::move(link)), own_(link_->sides_[which]), peer_(link_->sides_[1 - which]) {}
    End(const End&) = delete;
    End& operator=(const End&) = delete;
    ~End() override {
      own_.isGone = !own_.isCut;
      link_->changed_.notify();
    }

    Task<Result<Bytes>> read() override {
      while (own_.isCut || own_.allowance == 0 || own_.input.empty()) {
        if (!own_.isCut && own_.allowance > 0 && peer_.hasClosed) co_return Bytes();
        if (isBroken()) co_return fail(reset());
        co_await link_->changed_.wait();
      }
      const size_t count = std::min({own_.input.size(), own_.allowance, Bytes::kBatch});
      Bytes bytes = Bytes::withCapacity(count);
      own_.input.copyTo(bytes, 0, count);
      own_.input.drop(count);
      own_.allowance -= count;
      link_->changed_.notify();
      co_return bytes;
    }

    Task<Result<>> write(Bytes bytes) override {
      if (!isBroken()) peer_.input.append(std::move(bytes));
      link_->changed_.notify();
      while (!isBroken() && peer_.input.size() > kCapacity) co_await link_->changed_.wait();
      if (isBroken()) co_return fail(reset());
      co_return {};
    }

    Task<Result<>> closeWrite() override {
      if (own_.isCut) co_return fail(reset());
      own_.hasClosed = true;
      link_->changed_.notify();
      co_return {};
    }

    Task<Error> untilUnwritable() override {
      while (!isBroken()) co_await link_->changed_.wait();
      co_return reset();
    }

    [[nodiscard]] bool isAboutToSend() const override { return link_->isAboutToSend; }
    [[nodiscard]] bool isStalled() const override { return link_->isStalled; }
    void probeWhenSilent(bool probes) override { link_->isProbed = probes; }

   private:
    static Error reset() { return {Fault::Broken, "connection reset"}; }
    [[nodiscard]] bool isBroken() const {
      return own_.isCut || (peer_.isGone && own_.allowance > 0);
    }

    std::shared_ptr<MemoryLink> link_;
    Side& own_;
    Side& peer_;
  };

  std::array<Side, 2> sides_;
  Signal changed_;
};

// Writes what it is told to on one end of a stream, and checks each byte that it reads.
class StreamUser {
 public:
  // Streams with different numbers carry different bytes. `end` is 0 or 1.
  StreamUser(size_t number, size_t end)
      : writesFrom_(2 * number + end), readsFrom_(2 * number + 1 - end) {}

  // Orders that come before it are carried out then.
  void adopt(std::unique_ptr<Stream> stream) {
    hasBegun = true;
    if (hasLeft) return;
    stream_ = std::move(stream);
    tasks_.spawn(read());
    tasks_.spawn(writeAndClose());
    tasks_.spawn(watch());
  }

  void write(size_t count) {
    if (!isClosing) ordered += count;
    changed_.notify();
  }
  void close() {
    isClosing = true;
    changed_.notify();
  }
  void pause(bool isPaused) {
    isPaused_ = isPaused;
    changed_.notify();
  }
  // That is a reset, unless both ways have ended.
  void leave() {
    hasLeft = true;
    tasks_.cancelAll();
    stream_.reset();
  }

  [[nodiscard]] bool hasEnded() const { return hasLeft || (readEnd && writeEnd); }
  [[nodiscard]] bool endedCleanly() const { return readEnd && *readEnd && writeEnd && *writeEnd; }
  [[nodiscard]] bool hasFailed() const { return hasLeft || failure.has_value(); }

  size_t ordered = 0;
  size_t written = 0;
  size_t received = 0;
  bool isIntact = true;
  bool hasBegun = false;
  bool isClosing = false;
  bool hasClosed = false;
  bool hasLeft = false;
  std::optional<Result<>> readEnd;
  std::optional<Result<>> writeEnd;
  std::optional<Error> failure;  // The first that it saw.

 private:
  // A prime, so that bytes which slip by a batch or a window do not match.
  static constexpr size_t kPeriod = 150'001;

  // At most a batch.
  static std::string_view patternAt(size_t origin, size_t offset, size_t count) {
    static const std::string kTwoPeriods = [] {
      std::string period(kPeriod, '\0');
      uint32_t state = 1;
      for (char& byte : period) {
        state = state * 1'664'525U + 1'013'904'223U;
        byte = static_cast<char>(state >> 24U);
      }
      return period + period;
    }();
    return std::string_view(kTwoPeriods).substr((origin * 1009 + offset) % kPeriod, count);
  }

  Task<> read() {
    for (;;) {
      while (isPaused_) co_await changed_.wait();
      const Result<Bytes> bytes = co_await stream_->read();
      if (!bytes) co_return noteEnd(readEnd, fail(bytes.error()));
      if (bytes->empty()) co_return noteEnd(readEnd, {});
      isIntact = isIntact && bytes->view() == patternAt(readsFrom_, received, bytes->size());
      received += bytes->size();
    }
  }

  Task<> writeAndClose() {
    for (;;) {
      while (written == ordered && !isClosing) co_await changed_.wait();
      hasClosed = written == ordered;
      if (hasClosed) co_return noteEnd(writeEnd, co_await stream_->closeWrite());
      const size_t count = std::min(ordered - written, Bytes::kBatch);
      const Result<> taken = co_await stream_->write(Bytes(patternAt(writesFrom_, written, count)));
      if (!taken) co_return noteEnd(writeEnd, taken);
      written += count;
    }
  }

  Task<> watch() {
    const Error why = co_await stream_->untilUnwritable();
    if (!failure && !writeEnd) failure = why;
  }

  void noteEnd(std::optional<Result<>>& end, const Result<>& outcome) {
    end.emplace(outcome);
    if (!outcome && !failure) failure = outcome.error();
  }

  size_t writesFrom_;
  size_t readsFrom_;
  bool isPaused_ = false;
  Signal changed_;
  std::unique_ptr<Stream> stream_;
  TaskSet tasks_;
};

}  // namespace postern::tunnel::native
