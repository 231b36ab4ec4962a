#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "io/concurrency.h"
#include "store/backend.h"

namespace postern::store {

using SharedRecord = std::shared_ptr<const NodeRecord>;

// Every node's record, in memory and in step with a backend. Lives on one loop.
class Records {
 public:
  // With null for a record that is gone.
  using Listener = std::function<void(const std::string& name, const SharedRecord&)>;
  // Changes a record, or refuses. A record that does not exist yet has version zero.
  using Edit = std::function<Task<Result<>>(NodeRecord&)>;

  Records(std::unique_ptr<Backend> backend, Listener listener)
      : backend_(std::move(backend)), listener_(std::move(listener)) {}

  // Ends once every record is known. Other writers' changes keep coming after that.
  Task<> load();

  // Edits the stored record, not the remembered one, and starts again if another writer wins.
  Task<Result<>> update(std::string name, Edit edit);
  // Deletes an admitted node's record. One that an administrator has revoked or opened stays.
  Task<Result<>> release(std::string name);

  [[nodiscard]] SharedRecord find(const std::string& name) const;
  [[nodiscard]] const std::map<std::string, SharedRecord>& all() const { return records_; }

 private:
  struct Saving {
    std::optional<Result<>> outcome;
    Signal ended;
  };

  Task<> save(NodeRecord record, std::shared_ptr<Saving> saving);
  void remember(const std::string& name, std::optional<NodeRecord> record, uint64_t version);

  std::unique_ptr<Backend> backend_;
  Listener listener_;
  std::map<std::string, SharedRecord> records_;
  bool loaded_ = false;
  Signal loading_;
  TaskSet background_;
};

}  // namespace postern::store
