#include "async/connection_share.h"

#include <bit>
#include <utility>

#include "base/log.h"
#include "base/text.h"

namespace postern {

bool ConnectionShare::claim(FairShare::Holder holder) {
  auto slot = connections_.take(holder, displaced_);
  if (slot) {
    slot_ = *std::move(slot);
    holder_ = std::move(holder);
    carry(0);
  } else if (!std::exchange(wasRefused_, true) && std::has_single_bit(++refusals_)) {
    log::warning("a connection may be dropped to make room: {}; see --max-connections; {} so far",
                 printable(slot.error().message), refusals_.load());
  }
  return hasSlot();
}

// The first block is part of what any connection costs.
bool ConnectionShare::carry(size_t bytes) {
  bytes_ += bytes;
  while (hasSlot() && blocks_.size() < bytes_ / kBlock) {
    auto block = memoryBlocks_.take(holder_, displaced_);
    if (!block) {
      displaced_->open();
      return false;
    }
    blocks_.push_back(*std::move(block));
  }
  return true;
}

void ConnectionShare::putDown(size_t bytes) {
  bytes_ -= bytes;
  // Rounded up, so that a load that hovers at a block's edge does not take and return it each time.
  const size_t kept = (bytes_ + kBlock / 2) / kBlock;
  if (blocks_.size() > kept) blocks_.resize(kept);
}

}  // namespace postern
