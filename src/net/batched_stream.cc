#include "net/batched_stream.h"

#include <zstd.h>

#include <new>
#include <string>
#include <utility>

#include "async/concurrency.h"

namespace postern {
namespace {

// So much is worth a packet, and holds the writer back.
constexpr size_t kEnoughToSend = size_t{32} * 1024;

using Compressor = std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)>;
using Decompressor = std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)>;

class BatchedStream final : public Stream {
 public:
  BatchedStream(Stream& stream, const Batching& batching) : stream_(stream), batching_(batching) {
    sending_.spawn(keepSending());
  }

  Task<Result<Bytes>> read() override {
    if (batching_.receivedHistory == 0) co_return co_await stream_.read();
    // Or a few bytes could have the loop to themselves for a thousand batches.
    if (hasMoreOutput_) co_await Loop::current().nextTurn();
    for (;;) {
      if (received_.empty() && !hasMoreOutput_) {
        CO_TRY_ASSIGN(received_, co_await stream_.read());
        if (received_.empty()) co_return Bytes();
      }
      CO_TRY_ASSIGN(Bytes output, decompressSome());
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
      if (batching_.sentHistory != 0) batch = compress(batch.view());
      sent_ = co_await stream_.write(std::move(batch));
      isSending_ = false;
      changed_.notify();
    }
  }

  Task<> untilEnough() {
    while (unsent_.size() < kEnoughToSend) co_await changed_.wait();
  }

  Bytes compress(std::string_view plain) {
    if (!compressor_) {
      compressor_.reset(ZSTD_createCCtx());
      if (!compressor_) throw std::bad_alloc();
      ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_compressionLevel, 5);
      ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_windowLog, batching_.sentHistory);
      for (const ZSTD_cParameter table : {ZSTD_c_hashLog, ZSTD_c_chainLog})
        ZSTD_CCtx_setParameter(compressor_.get(), table, batching_.sentHistory - 3);
    }
    Bytes output = Bytes::withCapacity(ZSTD_compressBound(plain.size()));
    ZSTD_inBuffer from{plain.data(), plain.size(), 0};
    ZSTD_outBuffer into{output.room().data(), output.room().size(), 0};
    // With so much room, it fails only for want of memory.
    if (ZSTD_compressStream2(compressor_.get(), &into, &from, ZSTD_e_flush) != 0)
      throw std::bad_alloc();
    output.commit(into.pos);
    return output;
  }

  Result<Bytes> decompressSome() {
    if (!decompressor_) {
      decompressor_.reset(ZSTD_createDCtx());
      if (!decompressor_) throw std::bad_alloc();
      ZSTD_DCtx_setParameter(decompressor_.get(), ZSTD_d_windowLogMax, batching_.receivedHistory);
    }
    Bytes output = Bytes::withCapacity(Bytes::kBatch);
    ZSTD_inBuffer from{received_.view().data(), received_.size(), 0};
    ZSTD_outBuffer into{output.room().data(), output.room().size(), 0};
    const size_t outcome = ZSTD_decompressStream(decompressor_.get(), &into, &from);
    if (ZSTD_isError(outcome) != 0)
      return fail(Fault::Invalid, "decompressing: {}", ZSTD_getErrorName(outcome));
    received_.consume(from.pos);
    if (received_.empty()) received_ = {};
    hasMoreOutput_ = into.pos == into.size;
    output.commit(into.pos);
    return output;
  }

  Stream& stream_;
  Batching batching_;
  Compressor compressor_{nullptr, ZSTD_freeCCtx};
  Decompressor decompressor_{nullptr, ZSTD_freeDCtx};
  Bytes received_;
  Bytes unsent_;
  Result<> sent_;
  bool hasMoreOutput_ = false;
  bool isSending_ = false;
  Signal changed_;
  TaskSet sending_;
};

}  // namespace

std::unique_ptr<Stream> batched(Stream& stream, const Batching& batching) {
  return std::make_unique<BatchedStream>(stream, batching);
}

}  // namespace postern
