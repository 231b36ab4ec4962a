#pragma once

#include <list>
#include <map>
#include <set>

#include "async/concurrency.h"
#include "store/backend.h"

// store/ keeps the node records and bootstrap tokens, which say who may be which node. A kubelet
// can write its own Node object, so that cannot be the authority. A Backend puts them in Kubernetes
// or, without it, in local files.

namespace postern::store {

// Every record of one kind, in memory and in step with a backend. Lives on one loop.
template <typename Record>
class RecordStore {
 public:
  using Shared = std::shared_ptr<const Record>;
  // With null for a record that is gone.
  using Listener = std::function<void(const std::string& name, const Shared&)>;
  // Changes a record, or refuses. A record that does not exist yet has version zero.
  using Edit = std::function<Task<Result<>>(Record&)>;

  // Has the last word on a record that is about to be stored for the first time.
  using AdditionCheck = std::function<Result<>(const Record&)>;

  explicit RecordStore(std::unique_ptr<Backend<Record>> backend, Listener listener = {})
      : backend_(std::move(backend)), listener_(std::move(listener)) {}

  // Ends once every record is known. Other writers' changes keep coming after that.
  Task<> load();
  [[nodiscard]] bool isLoaded() const { return loaded_; }

  // The stored record, which may be newer than the remembered one. If there is none, as for Edit.
  Task<Result<Record>> read(std::string name);
  // Edits the stored record, not the remembered one, and starts again if another writer wins.
  Task<Result<>> update(std::string name, Edit edit);
  // Deletes the stored record, if there is one and it passes the test. Says whether it did.
  Task<Result<bool>> removeIf(std::string name, std::function<bool(const Record&)> test);

  void checkAdditionsWith(AdditionCheck additionCheck) {
    additionCheck_ = std::move(additionCheck);
  }
  // The records that are being stored, and are not among all() yet. A limit must count them too.
  [[nodiscard]] std::map<std::string_view, const Record*> beingAdded() const;
  // No fewer than those, and cheap to ask.
  [[nodiscard]] size_t writesUnderWay() const { return saving_.size(); }

  [[nodiscard]] Shared find(const std::string& name) const;
  [[nodiscard]] const std::map<std::string, Shared>& all() const { return records_; }

 private:
  struct Writing {
    std::optional<Result<>> outcome;
    Signal ended;
  };

  // The write runs apart, so that a caller who hangs up cannot leave it stored but not known.
  Task<Result<>> apart(Task<Result<>> write);
  Task<Result<>> save(Record record);
  Task<Result<>> erase(Record record);
  // Reads the stored record, and takes it in place of a remembered one that claims to be newer.
  Task<Result<std::optional<Record>>> reread(std::string name);
  void noteReport(const std::string& name, std::optional<Record> record, uint64_t version);
  Task<> settleDoubts();
  void remember(const std::string& name, std::optional<Record> record, uint64_t version);

  std::unique_ptr<Backend<Record>> backend_;
  Listener listener_;
  std::map<std::string, Shared> records_;
  std::set<std::string> doubted_;  // Reported in an older version than the remembered one.
  AdditionCheck additionCheck_;
  std::list<const Record*> saving_;
  bool loaded_ = false;
  Signal loading_;
  TaskSet background_;
  TaskSet settling_;
};

extern template class RecordStore<NodeRecord>;
extern template class RecordStore<BootstrapToken>;

using Records = RecordStore<NodeRecord>;
using SharedRecord = Records::Shared;
using Tokens = RecordStore<BootstrapToken>;

}  // namespace postern::store
