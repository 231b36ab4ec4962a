#pragma once

#include <list>

#include "async/concurrency.h"
#include "kube/watch.h"
#include "tenant/sync/object_key.h"

namespace postern::tenant::sync {

// Queries for a watch.
std::string withLabels(std::string_view selector);
std::string withName(std::string_view name);

// Watches that begin and end together.
class Watches {
 public:
  // The object is null if it was deleted.
  using Observer = std::function<void(const ObjectName&, const json::Value*)>;

  // Given an object's last state, before the Observer hears of it, if its deletion was seen.
  using DeletionObserver = std::function<void(const json::Value&)>;

  kube::Watch& start(kube::Api& api, std::string path, Observer observer, std::string query = {},
                     DeletionObserver onDeletion = {});

  Task<> untilListed();
  [[nodiscard]] bool areListed() const { return unlisted_ == 0; }
  // Names one that has yet to list, or has lost its collection for a while.
  [[nodiscard]] Result<> checkCurrent() const;

 private:
  struct Entry {
    Entry(kube::Api& api, const std::string& itsPath, std::string query,
          kube::Watch::Observer observer)
        : path(itsPath), watch(api, itsPath, std::move(query), std::move(observer)) {}

    std::string path;
    kube::Watch watch;
    bool isListed = false;
  };

  Task<> noteListing(Entry& entry);

  std::list<Entry> entries_;
  size_t unlisted_ = 0;
  Signal listed_;
  TaskSet tasks_;
};

}  // namespace postern::tenant::sync
