#include "net/batched_stream.h"

#include <optional>
#include <utility>

#include "async/concurrency.h"
#include "net/compression.h"

namespace postern {
namespace {

// So much is worth a packet, and holds the writer back.
constexpr size_t kEnoughToSend = size_t{32} * 1024;

class BatchedStream final : public Stream {
 public:
  BatchedStream(Stream& stream, const Batching& batching)
      : stream_(stream), batching_(batching), compressor_(batching.sentHistory) {
    sending_.spawn(keepSending());
  }

  Task<Result<Bytes>> read() override {
    if (batching_.receivedHistory == 0) co_return co_await stream_.read();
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
  Task<> keepSending() {
    while (sent_) {
      while (unsent_.empty()) co_await changed_.wait();
      co_await race(untilEnough(), sleepFor(batching_.pause));
      Bytes batch = std::exchange(unsent_, {});
      isSending_ = true;
      changed_.notify();
      if (batching_.sentHistory != 0) batch = compressor_.compress(batch.view());
      sent_ = co_await stream_.write(std::move(batch));
      isSending_ = false;
      changed_.notify();
    }
  }

  Task<> untilEnough() {
    while (unsent_.size() < kEnoughToSend) co_await changed_.wait();
  }

  Stream& stream_;
  Batching batching_;
  Compressor compressor_;
  std::optional<Decompressor> decompressor_;
  Bytes received_;
  Bytes unsent_;
  Result<> sent_;
  bool isSending_ = false;
  Signal changed_;
  TaskSet sending_;
};

}  // namespace

std::unique_ptr<Stream> batched(Stream& stream, const Batching& batching) {
  return std::make_unique<BatchedStream>(stream, batching);
}

}  // namespace postern
