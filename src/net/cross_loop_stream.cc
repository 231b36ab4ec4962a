#include "net/cross_loop_stream.h"

#include "async/cross_loop.h"

namespace postern {
namespace {

class CrossLoopStream final : public Stream {
 public:
  explicit CrossLoopStream(std::unique_ptr<Stream> stream) : stream_(std::move(stream)) {}
  CrossLoopStream(const CrossLoopStream&) = delete;
  CrossLoopStream& operator=(const CrossLoopStream&) = delete;
  // Posted after the cancellation of every call, so none is left with a dangling pointer.
  ~CrossLoopStream() override {
    home_.post([stream = std::move(stream_)] {});
  }

  Task<Result<Bytes>> read() override {
    return runOn(home_, [stream = stream_.get()] { return stream->read(); });
  }

  Task<Result<>> write(Bytes bytes) override {
    return runOn(home_, [stream = stream_.get(), sent = std::move(bytes)]() mutable {
      return stream->write(std::move(sent));
    });
  }

  Task<Result<>> closeWrite() override {
    return runOn(home_, [stream = stream_.get()] { return stream->closeWrite(); });
  }

  Task<Error> untilUnwritable() override {
    return runOn(home_, [stream = stream_.get()] { return stream->untilUnwritable(); });
  }

 private:
  Loop& home_ = Loop::current();
  std::unique_ptr<Stream> stream_;
};

}  // namespace

std::unique_ptr<Stream> shareAcrossLoops(std::unique_ptr<Stream> stream) {
  return std::make_unique<CrossLoopStream>(std::move(stream));
}

}  // namespace postern
