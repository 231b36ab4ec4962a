#include "tenant/sync/quota_ledger.h"

#include <algorithm>

namespace postern::tenant::sync {

bool QuotaLedger::note(const ObjectKey& onHost, const json::Value* copy) {
  if (quota_.empty()) return false;
  Entry entry = entryOf(onHost);
  Amounts seen = copy != nullptr ? countedOf(onHost, *copy) : Amounts();
  if (seen == entry.seen) return false;
  // A promise that outlasts a deletion is for the next object of that name.
  if (copy != nullptr) entry.promised.clear();
  entry.seen = std::move(seen);
  replace(onHost, std::move(entry));
  return true;
}

Result<> QuotaLedger::check(const ObjectKey& onHost, const json::Value& draft) {
  expirePromises();
  Amounts held = heldBy(entryOf(onHost));
  for (const auto& [resource, amount] : countedOf(onHost, draft)) {
    const int64_t more = amount - held[resource];
    if (more <= 0 || used_[resource] + more <= quota_.at(resource)) continue;
    return fail(Fault::Forbidden,
                "exceeded quota: it needs {} more of {}, and this cluster uses {} of its {}",
                formatAmount(resource, more), resource, formatAmount(resource, used_[resource]),
                formatAmount(resource, quota_.at(resource)));
  }
  return {};
}

void QuotaLedger::promise(const ObjectKey& onHost, const json::Value& draft) {
  Entry entry = entryOf(onHost);
  Amounts wanted = countedOf(onHost, draft);
  if (wanted == entry.seen) return;
  entry.promised = std::move(wanted);
  entry.promisedUntil = Clock::now() + kLongestPromise;
  promises_.emplace_back(entry.promisedUntil, onHost);
  replace(onHost, std::move(entry));
}

kube::Labels QuotaLedger::describe() const {
  Amounts seen;
  for (const auto& [key, entry] : entries_) {
    for (const auto& [resource, amount] : entry.seen) seen[resource] += amount;
  }
  kube::Labels lines;
  for (const auto& [resource, most] : quota_) {
    lines[resource] = fmt::format("{} of {}", formatAmount(resource, seen[resource]),
                                  formatAmount(resource, most));
  }
  return lines;
}

Amounts QuotaLedger::countedOf(const ObjectKey& onHost, const json::Value& object) const {
  if (quota_.empty()) return {};
  Amounts usage = usageOf(kindOf(onHost.objectType), object);
  std::erase_if(usage, [this](const auto& one) { return !quota_.contains(one.first); });
  return usage;
}

Amounts QuotaLedger::heldBy(const Entry& entry) {
  Amounts held = entry.seen;
  for (const auto& [resource, amount] : entry.promised)
    held[resource] = std::max(held[resource], amount);
  return held;
}

void QuotaLedger::replace(const ObjectKey& onHost, Entry entry) {
  for (const auto& [resource, amount] : heldBy(entryOf(onHost))) used_[resource] -= amount;
  const Amounts held = heldBy(entry);
  for (const auto& [resource, amount] : held) used_[resource] += amount;
  if (held.empty()) {
    entries_.erase(onHost);
  } else {
    entries_.insert_or_assign(onHost, std::move(entry));
  }
}

QuotaLedger::Entry QuotaLedger::entryOf(const ObjectKey& onHost) const {
  const auto found = entries_.find(onHost);
  return found != entries_.end() ? found->second : Entry();
}

void QuotaLedger::expirePromises() {
  const auto now = Clock::now();
  for (; !promises_.empty() && promises_.front().first <= now; promises_.pop_front()) {
    const ObjectKey& onHost = promises_.front().second;
    if (entryOf(onHost).promisedUntil <= now) withdraw(onHost);
  }
}

}  // namespace postern::tenant::sync
