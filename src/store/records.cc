#include "store/records.h"

namespace postern::store {
namespace {

constexpr int kMostAttempts = 8;

}  // namespace

Task<> Records::load() {
  background_.spawn(backend_->follow({std::bind_front(&Records::remember, this), [this] {
                                        loaded_ = true;
                                        loading_.notify();
                                      }}));
  while (!loaded_) co_await loading_.wait();
}

Task<Result<>> Records::update(std::string name, Edit edit) {
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    const SharedRecord known = find(name);
    CO_TRY_ASSIGN(const std::optional<NodeRecord> stored, co_await backend_->get(name));
    // Versions go back when the store is restored from a backup, and then the store is right.
    if (known && known == find(name) && (!stored || stored->version < known->version)) {
      remember(name, stored, known->version);
    }
    NodeRecord record = stored.value_or(NodeRecord{.name = name});
    CO_TRY(co_await edit(record));
    if (record == stored) {
      remember(name, stored, record.version);
      co_return {};
    }
    // The write runs apart, so that a caller who hangs up cannot leave it stored but not known.
    const auto saving = std::make_shared<Saving>();
    background_.spawn(save(std::move(record), saving));
    while (!saving->outcome) co_await saving->ended.wait();
    if (*saving->outcome || saving->outcome->error().fault != Fault::Conflict) {
      co_return *saving->outcome;
    }
  }
  co_return fail(Fault::Busy, "the record of node {} keeps changing; try again", name);
}

Task<> Records::save(NodeRecord record, std::shared_ptr<Saving> saving) {
  const auto version = co_await backend_->put(record);
  if (version) {
    record.version = *version;
    remember(record.name, record, *version);
  }
  saving->outcome = version ? Result<>() : fail(version.error());
  saving->ended.notify();
}

Task<Result<>> Records::release(std::string name) {
  CO_TRY_ASSIGN(const std::optional<NodeRecord> stored, co_await backend_->get(name));
  if (!stored || stored->state != NodeState::Admitted) co_return {};
  CO_TRY(co_await backend_->remove(*stored));
  remember(name, std::nullopt, stored->version);
  co_return {};
}

SharedRecord Records::find(const std::string& name) const {
  const auto found = records_.find(name);
  return found != records_.end() ? found->second : nullptr;
}

void Records::remember(const std::string& name, std::optional<NodeRecord> record,
                       uint64_t version) {
  // A watch may report an older state after our own write has told us a newer one.
  const SharedRecord known = find(name);
  if (known ? known->version > version || record == *known : !record) return;
  if (record) {
    listener_(name, records_[name] = std::make_shared<const NodeRecord>(*std::move(record)));
  } else {
    records_.erase(name);
    listener_(name, nullptr);
  }
}

}  // namespace postern::store
