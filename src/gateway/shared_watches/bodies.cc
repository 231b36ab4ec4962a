#include "gateway/shared_watches/bodies.h"

#include <utility>

namespace postern::gateway::shared_watches {
namespace {

// What a caller that does not read can pin. It fits one frame of HTTP/2.
constexpr size_t kLargestPiece = 16'000;

class ListBody final : public Source {
 public:
  explicit ListBody(SharedSnapshot list) : list_(std::move(list)), unsent_(list_->bytes) {}

  Task<Result<Bytes>> read() override {
    const std::string_view piece = unsent_.substr(0, Bytes::kBatch);
    unsent_.remove_prefix(piece.size());
    co_return Bytes(piece);
  }
  [[nodiscard]] bool exhausted() const override { return unsent_.empty(); }

 private:
  SharedSnapshot list_;
  std::string_view unsent_;
};

}  // namespace

std::unique_ptr<Source> listBody(SharedSnapshot list) {
  return std::make_unique<ListBody>(std::move(list));
}

// With no timeout of its own, the API server gives a watch 30 to 60 minutes.
WatchBody::WatchBody(const Read& read, AccessMonitor& monitor, auth::SharedUser user,
                     const kube::RequestInfo& access)
    : deadline_(Clock::now() + read.timeout.value_or(Backoff(1h, 1h).next())),
      timer_(deadline_ - Clock::now()),
      grant_(monitor, std::move(user), access, timer_.elapsed),
      takesBookmarks_(read.takesBookmarks) {}

void WatchBody::begin(Start start) {
  type_ = std::move(start.type);
  events_ = std::move(start.events);
  audience_ = events_->audience();
  position_ = {after_ = start.after};
  if (start.snapshot) unsent_ = start.snapshot->bytes;
  sending_ = std::move(start.snapshot);
}

void WatchBody::beginLater(Task<Result<Start>> start) {
  starting_ = awaitStart(std::move(start));
  starting_.start();
}

Task<> WatchBody::awaitStart(Task<Result<Start>> start) {
  Result<Start> started = co_await start;
  hasFailed_ = !started;
  if (started) begin(*std::move(started));
  timer_.elapsed.notify();
}

Task<Result<Bytes>> WatchBody::read() {
  for (;; co_await Unless(timer_.elapsed, untilNews())) {
    if (hasFailed_) co_return fail(Fault::Broken, "the API server gave no streaming list");
    if (grant_.isWithdrawn() && !unsent_.empty())
      co_return fail(Fault::Forbidden, "the caller has lost the right to this watch");
    if (Bytes ready = takeReady(); !ready.empty()) co_return ready;
    if (hasEnded_ || grant_.isWithdrawn()) co_return Bytes();
    if (Clock::now() >= deadline_) co_return partingBookmark();
  }
}

Task<bool> WatchBody::untilNews() {
  if (!audience_) co_await forever();
  co_await audience_->changed.wait();
  co_return true;
}

Bytes WatchBody::takeReady() {
  Bytes ready;
  while (ready.size() < kLargestPiece && (!unsent_.empty() || takeFrame())) {
    const std::string_view piece = unsent_.substr(0, kLargestPiece - ready.size());
    ready.append(piece);
    unsent_.remove_prefix(piece.size());
  }
  if (unsent_.empty()) sending_.reset();
  return ready;
}

// A watcher that has fallen out of the log is ended, and asks again from where it was.
bool WatchBody::takeFrame() {
  while (events_ && !hasEnded_ && !grant_.isWithdrawn() && Clock::now() < deadline_) {
    auto [frame, isLost] = events_->log.read()->next(position_);
    hasEnded_ = isLost || (frame && frame->kind == Frame::Kind::Error);
    if (!frame) break;
    if (frame->kind == Frame::Kind::Bookmark && !takesBookmarks_) continue;
    unsent_ = frame->bytes;
    sending_ = std::move(frame);
    return true;
  }
  return false;
}

Bytes WatchBody::partingBookmark() {
  hasEnded_ = true;
  // Unless the log has no more, that version may have further events.
  Position ahead = position_;
  if (!takesBookmarks_ || position_.version == after_ || events_->log.read()->next(ahead).frame)
    return {};
  return Bytes(kube::cache::Event::bookmark(type_, position_.version));
}

}  // namespace postern::gateway::shared_watches
