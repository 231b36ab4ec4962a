#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/error.h"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

// zstd for a stream of batches, each of which may refer to the last two to the power of `history`
// bytes. docs/reference/protocol.md gives the format.
namespace postern {

// A history this short is quick to index again for each batch. So the sender keeps only that text,
// which is a fraction of a compressor, and each batch is a frame.
constexpr int kShortHistory = 14;

class Compressor {
 public:
  explicit Compressor(int history) : history_(history) {}

  Bytes compress(std::string_view batch);

 private:
  Bytes continueFrame(std::string_view batch);
  Bytes makeFrame(std::string_view batch);

  int history_;
  std::unique_ptr<ZSTD_CCtx_s, size_t (*)(ZSTD_CCtx_s*)> context_{nullptr, nullptr};
  std::string recent_;
};

class Decompressor {
 public:
  explicit Decompressor(int history);

  // Consumes some input, and gives at most Bytes::kBatch.
  Result<Bytes> decompress(Bytes& input);
  // With no more input.
  [[nodiscard]] bool mayHaveMore() const { return mayHaveMore_; }

 private:
  void startFrame();
  void endFrame();

  int history_;
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> context_;
  std::string recent_;
  std::string prefix_;  // What was recent when the frame began.
  bool isInFrame_ = false;
  bool mayHaveMore_ = false;
};

}  // namespace postern
