#include "net/stream_drainer.h"

namespace postern {
namespace {

constexpr Duration kFirstQuiet = 256ms;
constexpr Duration kLastQuiet = 2ms;
constexpr Duration kTimeForEachQuiet = 250ms;
// A target that has said nothing for so long is not taken to be answering.
constexpr Duration kLongestAnswer = 5s;

}  // namespace

class StreamDrainer::Watched final : public Stream {
 public:
  Watched(StreamDrainer& drainer, std::unique_ptr<Stream> target)
      : drainer_(drainer),
        target_(std::move(target)),
        place_(drainer.streams_.insert(drainer.streams_.end(), this)) {
    drainer_.open_.enter();
  }
  Watched(const Watched&) = delete;
  Watched& operator=(const Watched&) = delete;
  ~Watched() override {
    drainer_.streams_.erase(place_);
    drainer_.open_.leave();
  }

  Task<Result<Bytes>> read() override {
    std::optional<Result<Bytes>> bytes;
    if (!isCut_) bytes = co_await Unless(cutting_, target_->read());
    if (!bytes) co_return fail(Fault::Broken, "Postern is stopping");
    note(/*answered=*/true);
    co_return *std::move(bytes);
  }
  Task<Result<>> write(Bytes bytes) override {
    note(/*answered=*/false);
    return target_->write(std::move(bytes));
  }
  Task<Result<>> closeWrite() override { return target_->closeWrite(); }
  Task<Error> untilUnwritable() override { return target_->untilUnwritable(); }
  [[nodiscard]] bool hasUndelivered() const override { return target_->hasUndelivered(); }

  void cutIfQuietFor(Duration quiet, Clock::time_point now) {
    if (now - lastUsed_ < (isAnswered_ ? quiet : kLongestAnswer)) return;
    isCut_ = true;
    cutting_.notify();
  }

 private:
  void note(bool answered) {
    isAnswered_ = answered;
    lastUsed_ = Clock::now();
  }

  StreamDrainer& drainer_;
  std::unique_ptr<Stream> target_;
  std::list<Watched*>::iterator place_;
  Clock::time_point lastUsed_ = Clock::now();
  bool isAnswered_ = false;
  bool isCut_ = false;
  Signal cutting_;
};

std::unique_ptr<Stream> StreamDrainer::watch(std::unique_ptr<Stream> target) {
  return std::make_unique<Watched>(*this, std::move(target));
}

Task<> StreamDrainer::cutWhenQuiet() {
  for (Duration quiet = kFirstQuiet; quiet >= kLastQuiet; quiet /= 2) {
    const auto until = Clock::now() + kTimeForEachQuiet;
    for (auto now = Clock::now(); now < until && !streams_.empty(); now = Clock::now()) {
      for (Watched* stream : streams_) stream->cutIfQuietFor(quiet, now);
      co_await sleepFor(std::min<Duration>(quiet / 2, 10ms));
    }
  }
}

}  // namespace postern
