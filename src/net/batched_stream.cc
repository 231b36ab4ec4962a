#include "net/batched_stream.h"

#include <optional>
#include <utility>

#include "async/concurrency.h"
#include "net/compression.h"

namespace postern {
namespace {

// So much is worth a packet, and holds the writer back.
constexpr size_t kEnoughToSend = size_t{32} * 1024;

class FlushingSource final : public Source {
 public:
  FlushingSource(std::unique_ptr<Source> source, Flush flush)
      : source_(std::move(source)), flush_(std::move(flush)) {}

  Task<Result<Bytes>> read() override {
    Result<Bytes> bytes = co_await source_->read();
    if (!bytes || bytes->empty() || exhausted()) flush_.now();
    co_return bytes;
  }
  [[nodiscard]] bool exhausted() const override { return source_->exhausted(); }

 private:
  std::unique_ptr<Source> source_;
  Flush flush_;
};

class BatchedStream final : public Stream {
 public:
  BatchedStream(Stream& stream, const Batching& batching)
      : stream_(stream), batching_(batching), compressor_(batching.sentHistory) {
    sending_.spawn(keepSending());
    sending_.spawn(followFlushes());
  }

  Task<Result<Bytes>> read() override {
    CO_TRY_ASSIGN(Bytes bytes,
                  co_await (batching_.receivedHistory == 0 ? stream_.read() : readCompressed()));
    receivedSinceSent_ += bytes.size();
    if (!unsent_.empty()) changed_.notify();
    co_return bytes;
  }

  Task<Result<>> write(Bytes bytes) override {
    unsent_.append(bytes.view());
    changed_.notify();
    while (sent_ && unsent_.size() >= kEnoughToSend) co_await changed_.wait();
    co_return sent_;
  }

  Task<Result<>> closeWrite() override {
    while (sent_ && (isSending_ || !unsent_.empty())) co_await changed_.wait();
    CO_TRY(sent_);
    co_return co_await stream_.closeWrite();
  }

  Task<Error> untilUnwritable() override { return stream_.untilUnwritable(); }

 private:
  Task<Result<Bytes>> readCompressed() {
    if (!decompressor_) decompressor_.emplace(batching_.receivedHistory);
    // Or a few bytes could have the loop to themselves for a thousand batches.
    if (!received_.empty() || decompressor_->mayHaveMore()) co_await Loop::current().nextTurn();
    for (;;) {
      if (received_.empty() && !decompressor_->mayHaveMore()) {
        CO_TRY_ASSIGN(received_, co_await stream_.read());
        if (received_.empty()) co_return Bytes();
      }
      CO_TRY_ASSIGN(Bytes output, decompressor_->decompress(received_));
      if (received_.empty()) received_ = {};
      if (!output.empty()) co_return output;
    }
  }

  Task<> followFlushes() {
    for (;;) {
      co_await batching_.flush.untilAsked();
      isFlushing_ = true;
      changed_.notify();
    }
  }

  Task<> keepSending() {
    while (sent_) {
      while (unsent_.empty()) co_await changed_.wait();
      co_await race(untilDue(), sleepFor(batching_.pause));
      isFlushing_ = false;
      receivedSinceSent_ = 0;
      Bytes batch = std::exchange(unsent_, {});
      isSending_ = true;
      changed_.notify();
      if (batching_.sentHistory != 0) batch = compressor_.compress(batch.view());
      sent_ = co_await stream_.write(std::move(batch));
      isSending_ = false;
      changed_.notify();
    }
  }

  // A small write that follows much reading is likely the credit that the peer needs to go on.
  Task<> untilDue() {
    while (unsent_.size() < kEnoughToSend) {
      if (isFlushing_ || receivedSinceSent_ >= kEnoughToSend) {
        co_await Loop::current().nextTurn();
        co_return;
      }
      co_await changed_.wait();
    }
  }

  Stream& stream_;
  Batching batching_;
  Compressor compressor_;
  std::optional<Decompressor> decompressor_;
  Bytes received_;
  Bytes unsent_;
  size_t receivedSinceSent_ = 0;
  Result<> sent_;
  bool isSending_ = false;
  bool isFlushing_ = false;
  Signal changed_;
  TaskSet sending_;
};

}  // namespace

void Flush::after(std::unique_ptr<Source>& body) const {
  if (body) {
    body = std::make_unique<FlushingSource>(std::move(body), *this);
  } else {
    now();
  }
}

std::unique_ptr<Stream> batched(Stream& stream, const Batching& batching) {
  return std::make_unique<BatchedStream>(stream, batching);
}

}  // namespace postern
