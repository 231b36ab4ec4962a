#include "store/records.h"

#include "base/scope_exit.h"

namespace postern::store {
namespace {

constexpr int kMostAttempts = 8;

}  // namespace

template <typename Record>
Task<> RecordStore<Record>::load() {
  background_.spawn(backend_->follow({std::bind_front(&RecordStore::noteReport, this), [this] {
                                        loaded_ = true;
                                        loading_.notify();
                                      }}));
  while (!loaded_) co_await loading_.wait();
}

template <typename Record>
Task<Result<Record>> RecordStore<Record>::read(std::string name) {
  CO_TRY_ASSIGN(const std::optional<Record> stored, co_await backend_->get(name));
  co_return stored.value_or(Record{.name = name});
}

template <typename Record>
Task<Result<>> RecordStore<Record>::update(std::string name, Edit edit) {
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    CO_TRY_ASSIGN(const std::optional<Record> stored, co_await reread(name));
    Record record = stored.value_or(Record{.name = name});
    CO_TRY(co_await edit(record));
    if (record == stored) {
      remember(name, stored, record.version);
      co_return {};
    }
    const Result<> saved = co_await apart(save(std::move(record)));
    if (saved || saved.error().fault != Fault::Conflict) co_return saved;
  }
  co_return fail(Fault::Busy, "the record of {} keeps changing; try again", name);
}

template <typename Record>
Task<Result<bool>> RecordStore<Record>::removeIf(std::string name,
                                                 std::function<bool(const Record&)> test) {
  CO_TRY_ASSIGN(const std::optional<Record> stored, co_await backend_->get(name));
  if (!stored || !test(*stored)) co_return false;
  CO_TRY(co_await apart(erase(*stored)));
  co_return true;
}

template <typename Record>
Task<Result<>> RecordStore<Record>::apart(Task<Result<>> write) {
  const auto writing = std::make_shared<Writing>();
  background_.spawn([](Task<Result<>> task, std::shared_ptr<Writing> shared) -> Task<> {
    shared->outcome = co_await task;
    shared->ended.notify();
  }(std::move(write), writing));
  while (!writing->outcome) co_await writing->ended.wait();
  co_return *writing->outcome;
}

template <typename Record>
Task<Result<>> RecordStore<Record>::save(Record record) {
  if (record.version == 0 && additionCheck_) CO_TRY(additionCheck_(record));
  const auto place = saving_.insert(saving_.end(), &record);
  const ScopeExit ended([&] { saving_.erase(place); });
  CO_TRY_ASSIGN(record.version, co_await backend_->put(record));
  remember(record.name, record, record.version);
  co_return {};
}

template <typename Record>
Task<Result<>> RecordStore<Record>::erase(Record record) {
  CO_TRY(co_await backend_->remove(record));
  remember(record.name, std::nullopt, record.version);
  co_return {};
}

template <typename Record>
std::map<std::string_view, const Record*> RecordStore<Record>::beingAdded() const {
  std::map<std::string_view, const Record*> adding;
  for (const Record* record : saving_) {
    if (!records_.contains(record->name)) adding.emplace(record->name, record);
  }
  return adding;
}

template <typename Record>
RecordStore<Record>::Shared RecordStore<Record>::find(const std::string& name) const {
  const auto found = records_.find(name);
  return found != records_.end() ? found->second : nullptr;
}

template <typename Record>
Task<Result<std::optional<Record>>> RecordStore<Record>::reread(std::string name) {
  const Shared known = find(name);
  CO_TRY_ASSIGN(std::optional<Record> stored, co_await backend_->get(name));
  // Versions go back when the store is restored from a backup, and then the store is right.
  if (known && known == find(name) && (!stored || stored->version < known->version)) {
    remember(name, stored, known->version);
  }
  co_return stored;
}

// An older version means a watch that lags, or a store that was restored. Only a read tells which.
template <typename Record>
void RecordStore<Record>::noteReport(const std::string& name, std::optional<Record> record,
                                     uint64_t version) {
  const Shared known = find(name);
  if (!known || known->version <= version) return remember(name, std::move(record), version);
  doubted_.insert(name);
  if (settling_.size() == 0) settling_.spawn(settleDoubts());
}

template <typename Record>
Task<> RecordStore<Record>::settleDoubts() {
  Backoff backoff(200ms, 5s);
  // In turns, so that one record that cannot be read does not hold up the others.
  while (!doubted_.empty()) {
    co_await sleepFor(backoff.next());
    for (const std::string& name : std::exchange(doubted_, {})) {
      if (!co_await reread(name)) doubted_.insert(name);
    }
  }
}

template <typename Record>
void RecordStore<Record>::remember(const std::string& name, std::optional<Record> record,
                                   uint64_t version) {
  // A watch may report an older state after our own write has told us a newer one.
  const Shared known = find(name);
  if (known ? known->version > version || record == *known : !record) return;
  if (record) {
    records_[name] = std::make_shared<const Record>(*std::move(record));
  } else {
    records_.erase(name);
  }
  if (listener_) listener_(name, find(name));
}

template class RecordStore<NodeRecord>;
template class RecordStore<BootstrapToken>;

}  // namespace postern::store
