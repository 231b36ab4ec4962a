#include "net/compression.h"

#include <zstd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <new>
#include <utility>

namespace postern {
namespace {

constexpr size_t kRecentBytes = size_t{1} << kShortHistory;
// Room for the prefix, and as much again of the batch.
constexpr int kWindowOfFrames = kShortHistory + 1;
// Every such frame could begin so, and none is sent with it: the magic number, no options, and the
// window. RFC 8878, 3.1.1.
constexpr std::array<uint8_t, 6> kFrameHeader{0x28, 0xb5, 0x2f,
                                              0xfd, 0,    (kWindowOfFrames - 10) << 3};

auto newCompressionContext(int level, int window, int tables) {
  std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  if (!context) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, level);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_contentSizeFlag, 0);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_windowLog, window);
  for (const ZSTD_cParameter table : {ZSTD_c_hashLog, ZSTD_c_chainLog})
    ZSTD_CCtx_setParameter(context.get(), table, tables);
  return context;
}

using DecompressionContext = std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)>;

DecompressionContext newDecompressionContext(int window) {
  DecompressionContext context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  ZSTD_DCtx_setParameter(context.get(), ZSTD_d_windowLogMax, window);
  return context;
}

// With a short history, a decompressor needs a context only during a frame.
DecompressionContext& spareDecompressionContext() {
  thread_local DecompressionContext spare{nullptr, ZSTD_freeDCtx};
  return spare;
}

Bytes compressAll(ZSTD_CCtx* context, std::string_view plain, ZSTD_EndDirective end) {
  Bytes output = Bytes::withCapacity(ZSTD_compressBound(plain.size()));
  ZSTD_inBuffer from{plain.data(), plain.size(), 0};
  ZSTD_outBuffer into{output.room().data(), output.room().size(), 0};
  // With so much room, it fails only for want of memory.
  if (ZSTD_compressStream2(context, &into, &from, end) != 0) throw std::bad_alloc();
  output.commit(into.pos);
  return output;
}

void noteRecent(std::string& recent, std::string_view text) {
  text.remove_prefix(text.size() - std::min(text.size(), kRecentBytes));
  recent.erase(0, recent.size() - std::min(recent.size(), kRecentBytes - text.size()));
  // Left to itself, a string would double.
  if (recent.size() + text.size() > recent.capacity()) {
    std::string larger;
    larger.reserve(recent.size() + text.size());
    recent.swap(larger.append(recent));
  }
  recent.append(text);
}

}  // namespace

Bytes Compressor::compress(std::string_view batch) {
  return history_ == kShortHistory ? makeFrame(batch) : continueFrame(batch);
}

Bytes Compressor::continueFrame(std::string_view batch) {
  if (!context_) context_ = newCompressionContext(5, history_, history_ - 3);
  return compressAll(context_.get(), batch, ZSTD_e_flush);
}

Bytes Compressor::makeFrame(std::string_view batch) {
  // Being shared, it can afford large tables, with which a quicker level does as well.
  thread_local const auto kContext = newCompressionContext(3, kWindowOfFrames, kShortHistory);
  ZSTD_CCtx_reset(kContext.get(), ZSTD_reset_session_only);
  ZSTD_CCtx_refPrefix(kContext.get(), recent_.data(), recent_.size());
  Bytes frame = compressAll(kContext.get(), batch, ZSTD_e_end);
  frame.consume(kFrameHeader.size());
  noteRecent(recent_, batch);
  return frame;
}

Decompressor::Decompressor(int history) : history_(history), context_(nullptr, ZSTD_freeDCtx) {
  if (history != kShortHistory)
    context_ = newDecompressionContext(std::max(history, kWindowOfFrames));
}

void Decompressor::endFrame() {
  spareDecompressionContext() = std::move(context_);
  std::string().swap(prefix_);
}

void Decompressor::startFrame() {
  context_ = std::move(spareDecompressionContext());
  if (!context_) context_ = newDecompressionContext(kWindowOfFrames);
  prefix_ = recent_;
  ZSTD_DCtx_refPrefix(context_.get(), prefix_.data(), prefix_.size());
  ZSTD_inBuffer header{kFrameHeader.data(), kFrameHeader.size(), 0};
  ZSTD_outBuffer nothing{};
  if (ZSTD_isError(ZSTD_decompressStream(context_.get(), &nothing, &header)) != 0)
    throw std::bad_alloc();
}

Result<Bytes> Decompressor::decompress(Bytes& input) {
  if (history_ == kShortHistory && !isInFrame_) startFrame();
  Bytes output = Bytes::withCapacity(Bytes::kBatch);
  ZSTD_inBuffer from{input.view().data(), input.size(), 0};
  ZSTD_outBuffer into{output.room().data(), output.room().size(), 0};
  const size_t outcome = ZSTD_decompressStream(context_.get(), &into, &from);
  isInFrame_ = outcome != 0;
  if (ZSTD_isError(outcome) != 0)
    return fail(Fault::Invalid, "decompressing: {}", ZSTD_getErrorName(outcome));
  input.consume(from.pos);
  mayHaveMore_ = isInFrame_ && into.pos == into.size;
  output.commit(into.pos);
  if (history_ == kShortHistory) noteRecent(recent_, output.view());
  if (history_ == kShortHistory && !isInFrame_) endFrame();
  return output;
}

}  // namespace postern
