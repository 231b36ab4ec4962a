#include "net/stream.h"

#include <utility>

namespace postern {
namespace {

class TextSource final : public Source {
 public:
  explicit TextSource(std::string_view text) : bytes_(text) {}
  Task<Result<Bytes>> read() override { co_return std::move(bytes_); }
  [[nodiscard]] bool exhausted() const override { return bytes_.empty(); }

 private:
  Bytes bytes_;
};

class BorrowedSource final : public Source {
 public:
  explicit BorrowedSource(Source& source) : source_(source) {}
  Task<Result<Bytes>> read() override { return source_.read(); }
  [[nodiscard]] bool exhausted() const override { return source_.exhausted(); }

 private:
  Source& source_;
};

class PrefixedStream final : public Stream {
 public:
  PrefixedStream(Bytes prefix, std::unique_ptr<Stream> stream)
      : prefix_(std::move(prefix)), stream_(std::move(stream)) {}

  Task<Result<Bytes>> read() override { return prefix_.empty() ? stream_->read() : takePrefix(); }
  Task<Result<>> write(Bytes bytes) override { return stream_->write(std::move(bytes)); }
  Task<Result<>> closeWrite() override { return stream_->closeWrite(); }
  Task<Error> untilUnwritable() override { return stream_->untilUnwritable(); }
  [[nodiscard]] bool hasUndelivered() const override { return stream_->hasUndelivered(); }
  [[nodiscard]] bool isStalled() const override { return stream_->isStalled(); }
  [[nodiscard]] uint64_t ipBytes() const override { return stream_->ipBytes(); }
  void probeWhenSilent(bool probes) override { stream_->probeWhenSilent(probes); }
  void wakeReadsAt(size_t bytes) override { stream_->wakeReadsAt(bytes); }

 private:
  Task<Result<Bytes>> takePrefix() { co_return std::move(prefix_); }

  Bytes prefix_;
  std::unique_ptr<Stream> stream_;
};

}  // namespace

Task<Result<std::string>> readAll(Source& source, size_t limit) {
  std::string text;
  for (;;) {
    CO_TRY_ASSIGN(const Bytes bytes, co_await source.read());
    if (bytes.empty()) co_return text;
    if (text.size() + bytes.size() > limit) {
      co_return fail(Fault::TooLarge, "the body is larger than the limit of {} bytes", limit);
    }
    text += bytes.view();
  }
}

std::unique_ptr<Source> sourceOf(std::string_view text) {
  return std::make_unique<TextSource>(text);
}

std::unique_ptr<Source> borrow(Source& source) { return std::make_unique<BorrowedSource>(source); }

std::unique_ptr<Stream> withPrefix(Bytes prefix, std::unique_ptr<Stream> stream) {
  if (prefix.empty()) return stream;
  return std::make_unique<PrefixedStream>(std::move(prefix), std::move(stream));
}

}  // namespace postern
