#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <set>
#include <string>

#include "kube/api.h"

namespace postern::kube {

// Lists a collection and then watches it, for ever, listing again whenever the watch cannot
// resume. What was deleted meanwhile is reported as deleted.
//
// An etcd that was restored or lost has gone back in time. An API server accepts a watch from a
// version that it has yet to reach, and says nothing, so the watch has to find that out by itself.
class Watch {
 public:
  struct Change {
    std::string key;            // "name", or "namespace/name".
    const json::Value* object;  // Null if it was deleted.
    uint64_t version;           // After a restore, it can be less than an earlier one.
    // Its last state, if its deletion was seen. Null for one that is only missing from a list.
    const json::Value* deleted = nullptr;
  };
  using Observer = std::function<void(const Change&)>;

  // `selector` is a query such as "labelSelector=a%3Db", or empty.
  Watch(Api& api, std::string path, std::string selector, Observer observer);

  // Makes a collection that the cluster does not have read as empty.
  void makeOptional() { optional_ = true; }

  // For a link on which each renewal costs money.
  void renewSeldom() { length_ = 30min; }

  // From events, for an observer that keeps their objects.
  void dropManagedFields() { dropsManagedFields_ = true; }

  Task<> run();
  // Ends once the first list has been reported in full.
  Task<> untilListed();
  [[nodiscard]] bool isListed() const { return listed_; }
  // How long it has not been following the collection: zero while it is. From any thread.
  [[nodiscard]] Duration staleness() const;

 private:
  Task<Result<http::Response>> send(std::string query);
  Task<Result<json::Value>> fetch(std::string query);
  Task<Result<json::Value>> fetchPage(std::string cursor);
  Task<Result<>> checkVersion();
  Task<Result<>> list();
  Task<Result<>> follow();
  Result<> applyEvent(std::string_view line);
  void report(const json::Value& object, bool deleted);

  Api& api_;
  std::string path_;
  std::string selector_;
  Observer observer_;
  std::set<std::string> keys_;
  std::string version_;  // Empty when a list is needed.
  bool isVersionInDoubt_ = false;
  Duration length_ = 5min;    // Of one request.
  Duration retryAfter_ = 0s;  // What the API server last asked for.
  bool optional_ = false;
  bool dropsManagedFields_ = false;
  bool listed_ = false;
  Signal listing_;
  std::atomic<Clock::time_point> currentUntil_ = Clock::now();
};

}  // namespace postern::kube
