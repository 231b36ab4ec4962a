#include "tunnel/native/resumption/outbox.h"

#include <algorithm>
#include <utility>

namespace postern::tunnel::native {

// A stream that finds the budget spent waits only for its own bytes to be acknowledged, so no
// other stream can stall it.
bool Outbox::add(Bytes& bytes) {
  if (kept_.size() >= kFirstWindow) {
    if (!budget_.take(bytes.size())) return false;
    charged_ += bytes.size();
  }
  kept_.append(std::move(bytes));
  return true;
}

void Outbox::discard() {
  release(kept_.size());
  sent_ = acknowledged_;
  isClosed_ = false;
}

size_t Outbox::sendable() const {
  const uint64_t end = std::min(written(), limit_);
  return end > sent_ ? end - sent_ : 0;
}

void Outbox::appendFrames(Bytes& batch, size_t mostData) {
  if (const size_t count = std::min(sendable(), mostData); count > 0) {
    Frame{Frame::Type::Data, sent_, static_cast<uint32_t>(count)}.appendHeaderTo(batch);
    kept_.copyTo(batch, sent_ - acknowledged_, count);
    sent_ += count;
    furthest_ = std::max(furthest_, sent_);
  }
  if (owesBlocked()) {
    Frame{Frame::Type::Blocked, sent_}.appendHeaderTo(batch);
    hasSentBlocked_ = true;
  }
  if (owesEnd()) {
    Frame{Frame::Type::End, sent_}.appendHeaderTo(batch);
    hasSentEnd_ = true;
    furthest_ = sent_ + 1;
  }
}

void Outbox::rewind() {
  sent_ = acknowledged_;
  hasSentBlocked_ = hasSentEnd_ = false;
}

Result<> Outbox::noteAck(const Frame& ack) {
  if (ack.offset > furthest_) return fail(Fault::Invalid, "it acknowledged what was never sent");
  if (ack.offset < acknowledged_) return {};
  isDelivered_ = isDelivered_ || ack.offset > written();
  release(std::min(ack.offset, written()) - acknowledged_);
  sent_ = std::max(sent_, acknowledged_);
  const uint64_t limit = acknowledged_ + std::min(ack.count, kLargestWindow);
  if (limit > limit_) {
    limit_ = limit;
    hasSentBlocked_ = false;
  }
  return {};
}

void Outbox::release(size_t count) {
  kept_.drop(count);
  acknowledged_ += count;
  // The tail that an idle stream is left holding must not tie up the budget.
  const size_t beyondOwn = kept_.size() - std::min<size_t>(kept_.size(), kFirstWindow);
  const size_t stillCharged = std::min(charged_, beyondOwn);
  budget_.give(std::exchange(charged_, stillCharged) - stillCharged);
}

}  // namespace postern::tunnel::native
