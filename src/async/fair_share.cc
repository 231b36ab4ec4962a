#include "async/fair_share.h"

#include <bit>

#include "base/log.h"
#include "base/text.h"

namespace postern {

FairShare::Slot::~Slot() {
  const std::scoped_lock lock(pool_.mutex_);
  if (account_ != nullptr) pool_.release(*this);
}

Result<std::unique_ptr<FairShare::Slot>> FairShare::take(const Holder& holder,
                                                         std::weak_ptr<Latch> displaced) {
  // Before the lock, which its destructor takes.
  auto slot = std::make_unique<Slot>(*this, std::move(displaced));
  const std::scoped_lock lock(mutex_);
  auto own = accounts_.find(holder.name);
  const bool isNew = own == accounts_.end();
  if (!isNew && own->second.slots.size() >= mostForOne_) {
    return fail(Fault::Busy, "{} has {} {} already", holder.name, mostForOne_, what_);
  }
  if (taken_ == slots_) {
    // With a difference of one, the two would only change places.
    const ptrdiff_t excess = isNew ? -holder.reserved : own->second.excess;
    if (byExcess_.empty() || byExcess_.rbegin()->first <= excess + 1) {
      return fail(pastShare(holder.name));
    }
    displaceFrom(*byExcess_.rbegin()->second, holder.name);
  }
  if (isNew) {
    own = accounts_.try_emplace(holder.name).first;
    own->second = {&own->first, -holder.reserved};
  }
  Account& account = own->second;
  slot->place_ = account.slots.insert(account.slots.end(), slot.get());
  slot->account_ = &account;
  ++taken_;
  rerank(account, +1);
  return slot;
}

Error FairShare::pastShare(const std::string& holder) const {
  return {Fault::Busy, fmt::format("the server is at its limit of {} {}, and {} has its share",
                                   slots_, what_, holder)};
}

void FairShare::displaceFrom(Account& account, const std::string& newcomer) {
  if (std::has_single_bit(++displacements_)) {
    log::warning("at the limit of {} {}: {} has {} of them, and loses one to {}; {} so far", slots_,
                 what_, printable(*account.name, 300), account.slots.size(),
                 printable(newcomer, 300), displacements_);
  }
  Slot& newest = *account.slots.back();
  newest.home_.post([displaced = newest.displaced_] {
    if (const auto latch = displaced.lock()) latch->open();
  });
  release(newest);
}

void FairShare::release(Slot& slot) {
  Account& account = *std::exchange(slot.account_, nullptr);
  account.slots.erase(slot.place_);
  --taken_;
  rerank(account, -1);
  if (account.slots.empty()) accounts_.erase(accounts_.find(*account.name));
}

void FairShare::rerank(Account& account, ptrdiff_t change) {
  byExcess_.erase({account.excess, &account});
  account.excess += change;
  if (!account.slots.empty()) byExcess_.emplace(account.excess, &account);
}

}  // namespace postern
