#include "tunnel/native/resumption/inbox.h"

#include <algorithm>

namespace postern::tunnel::native {
namespace {

// An idle stream's sender may be left holding less than this, which saves a packet for each line
// of a log.
constexpr uint64_t kWorthAnAck = kFirstWindow / 4;

}  // namespace

Result<std::string_view> Inbox::admit(const Frame& data) {
  const uint64_t end = data.offset + data.payload.size();
  if (data.offset > received_) return fail(Fault::Invalid, "it left a gap");
  if (end <= received_) return std::string_view();
  if (hasEnded_) return fail(Fault::Invalid, "it sent data after its end");
  if (end > limit_) return fail(Fault::Invalid, "it sent more than its window");
  const std::string_view fresh = data.payload.substr(received_ - data.offset);
  // The reader may catch up before the sender says that it is blocked, and is still the cause.
  if (isReaderBehind()) nextGrowth_ = received_ + window_;
  received_ = end;
  return fresh;
}

Result<> Inbox::noteEnd(const Frame& end) {
  if (end.offset != received_) return fail(Fault::Invalid, "its end is not after its last byte");
  hasEnded_ = true;
  return {};
}

// A sender that waits while the reader has nothing to do is held back by the window alone. HTTP/2's
// own window decides how much is on the link, so this one settles a little above that.
void Inbox::noteBlocked(const Frame& blocked) {
  if (std::min(blocked.offset, received_) < nextGrowth_ || isReaderBehind()) return;
  if (window_ == kLargestWindow || !budget_.take(window_)) return;
  window_ *= 2;
  nextGrowth_ = taken_ + window_;
}

Bytes Inbox::take() {
  Bytes bytes = queue_.take();
  taken_ += bytes.size();
  return bytes;
}

Inbox::Urgency Inbox::ackUrgency() const {
  if (!hasEnded_ && taken_ + window_ - limit_ >= window_ / 4) return Urgency::Now;
  if (position() == acknowledged_) return Urgency::None;
  return hasEnded_ || position() - acknowledged_ >= kWorthAnAck ? Urgency::Soon
                                                                : Urgency::WithOtherFrames;
}

Frame Inbox::takeAck() {
  acknowledged_ = position();
  limit_ = taken_ + window_;
  return {Frame::Type::Ack, acknowledged_, static_cast<uint32_t>(limit_ - received_)};
}

}  // namespace postern::tunnel::native
