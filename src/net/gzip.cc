#include "net/gzip.h"

#include <zlib.h>

#include <new>
#include <utility>

#include "async/loop.h"
#include "base/scope_exit.h"

namespace postern {
namespace {

constexpr int kGzipOnly = 16;

class Gunzip final : public Source {
 public:
  explicit Gunzip(std::unique_ptr<Source> compressed) : compressed_(std::move(compressed)) {
    if (inflateInit2(&state_, MAX_WBITS + kGzipOnly) != Z_OK) throw std::bad_alloc();
  }
  Gunzip(const Gunzip&) = delete;
  Gunzip& operator=(const Gunzip&) = delete;
  ~Gunzip() override { inflateEnd(&state_); }

  Task<Result<Bytes>> read() override {
    // Or one read of the input could have the loop to itself for a thousand batches.
    if (hasMoreOutput_) co_await Loop::current().nextTurn();
    for (;;) {
      if (input_.empty() && !hasMoreOutput_) {
        CO_TRY_ASSIGN(input_, co_await compressed_->read());
        if (input_.empty() && hasEnded_) co_return Bytes();
        if (input_.empty()) co_return fail(Fault::Invalid, "the gzip data is cut short");
      }
      CO_TRY_ASSIGN(Bytes output, inflateSome());
      if (!output.empty()) co_return output;
    }
  }

 private:
  Result<Bytes> inflateSome() {
    if (hasEnded_) return fail(Fault::Invalid, "more follows the end of the gzip data");
    Bytes output = Bytes::withCapacity(Bytes::kBatch);
    state_.next_in = asOctets(input_.contents().data());
    state_.avail_in = static_cast<uInt>(input_.size());
    state_.next_out = asOctets(output.room().data());
    state_.avail_out = static_cast<uInt>(output.room().size());
    const int outcome = inflate(&state_, Z_NO_FLUSH);
    if (outcome != Z_OK && outcome != Z_STREAM_END && outcome != Z_BUF_ERROR)
      return fail(Fault::Invalid, "the gzip data is damaged");
    input_.consume(input_.size() - state_.avail_in);
    output.commit(output.room().size() - state_.avail_out);
    hasEnded_ = outcome == Z_STREAM_END;
    hasMoreOutput_ = !hasEnded_ && state_.avail_out == 0;
    return output;
  }

  std::unique_ptr<Source> compressed_;
  z_stream state_{};
  Bytes input_;
  bool hasMoreOutput_ = false;
  bool hasEnded_ = false;
};

}  // namespace

std::string gzipped(std::string_view plain) {
  constexpr int kUsualMemoryLevel = 8;
  z_stream state{};
  if (deflateInit2(&state, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + kGzipOnly, kUsualMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  const ScopeExit end([&] { deflateEnd(&state); });
  std::string output(deflateBound(&state, plain.size()), '\0');
  state.next_in = const_cast<uint8_t*>(asOctets(plain.data()));
  state.avail_in = static_cast<uInt>(plain.size());
  state.next_out = asOctets(output.data());
  state.avail_out = static_cast<uInt>(output.size());
  if (deflate(&state, Z_FINISH) != Z_STREAM_END) throw std::bad_alloc();
  return output.substr(0, state.total_out);
}

std::unique_ptr<Source> gunzipped(std::unique_ptr<Source> compressed) {
  return std::make_unique<Gunzip>(std::move(compressed));
}

}  // namespace postern
