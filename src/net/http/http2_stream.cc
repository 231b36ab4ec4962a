#include "net/http/http2_stream.h"

#include <nghttp2/nghttp2.h>

#include <algorithm>

#include "net/http/http2_session.h"

namespace postern::http {

Http2Stream::Http2Stream(Http2Session& session, int32_t id)
    : session_(&session),
      id_(id),
      window_(session.limits_.firstWindow, session.limits_.largestWindow) {
  session.streams_.emplace(id, this);
  session.progressed_.notify();
}

Http2Stream::~Http2Stream() {
  if (session_ != nullptr) session_->forget(*this);
}

void Http2Stream::moveToBackground() {
  isBackground_ = true;
  if (session_ != nullptr) ++session_->backgroundStreams_;
}

Task<Result<>> Http2Stream::untilHead() {
  while (!headReceived_) {
    if (closed_) co_return fail(*closed_);
    co_await readable_.wait();
  }
  co_return {};
}

void Http2Stream::releaseHead(size_t kept) {
  const auto freed = static_cast<uint32_t>(headHeld_ - std::min<size_t>(kept, headHeld_));
  headHeld_ -= freed;
  if (session_ != nullptr) session_->headBytes_ -= freed;
}

Result<> Http2Stream::respond(const Response& response, bool last) {
  if (closed_) return fail(*closed_);
  return session_->respond(*this, response, last);
}

void Http2Stream::abortAt(Clock::time_point deadline) {
  deadline_ = deadline;
  if (session_ != nullptr) session_->noteDeadline(deadline);
}

void Http2Stream::cancel(Error why) {
  if (!closed_) session_->reset(*this);
  close(std::move(why));
}

Task<Result<Bytes>> Http2Stream::read() {
  while (received_.empty()) {
    if (endReceived_) co_return Bytes();
    if (closed_) co_return fail(*closed_);
    co_await readable_.wait();
  }
  Bytes bytes = received_.take();
  if (!closed_ && !endReceived_) session_->grantCredit(*this, bytes.size());
  co_return bytes;
}

Task<Result<>> Http2Stream::write(Bytes bytes) {
  unsent_ = std::move(bytes);
  if (!closed_) session_->resumeSending(*this);
  while (!unsent_.empty()) {
    if (closed_) co_return fail(*closed_);
    co_await sent_.wait();
  }
  co_return {};
}

Task<Result<>> Http2Stream::finish(Bytes bytes) {
  unsent_ = std::move(bytes);
  endWanted_ = true;
  if (!closed_) session_->resumeSending(*this);
  while (!endSent_) {
    if (closed_) co_return fail(*closed_);
    co_await sent_.wait();
  }
  co_return {};
}

Task<Result<>> Http2Stream::finishWith(Headers trailers) {
  trailers_ = std::make_unique<Headers>(std::move(trailers));
  return finish(std::move(unsent_));
}

Task<Result<>> Http2Stream::untilReceived() {
  if (session_ != nullptr) session_->ping();
  for (const uint32_t sent = session_ != nullptr ? session_->pingsSent_ : 0; session_ != nullptr;) {
    if (session_->pingsAnswered_ >= sent) co_return {};
    co_await session_->progressed_.wait();
  }
  co_return fail(Fault::Broken, "the connection ended before the server confirmed it");
}

void Http2Stream::limitSilence(Duration silence) {
  if (!closed_) session_->limitSilence(silence);
}

Task<Error> Http2Stream::untilUnwritable() {
  while (!closed_) co_await closing_.wait();
  co_return *closed_;
}

bool Http2Stream::isAboutToSend() const {
  return !closed_ && nghttp2_session_want_write(session_->session_) != 0;
}

void Http2Stream::close(Error why) {
  if (!closed_) closed_ = std::move(why);
  readable_.notify();
  sent_.notify();
  closing_.notify();
}

}  // namespace postern::http
