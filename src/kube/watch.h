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
class Watch {
 public:
  struct Change {
    std::string key;            // "name", or "namespace/name".
    const json::Value* object;  // Null if it was deleted.
    uint64_t version;
  };
  using Observer = std::function<void(const Change&)>;

  // `selector` is a query such as "labelSelector=a%3Db", or empty.
  Watch(Api& api, std::string path, std::string selector, Observer observer);

  // Makes a collection that the cluster does not have read as empty.
  void makeOptional() { optional_ = true; }

  Task<> run();
  // Ends once the first list has been reported in full.
  Task<> untilListed();
  // How long it has not been following the collection: zero while it is. From any thread.
  [[nodiscard]] Duration staleness() const;

 private:
  Task<Result<json::Value>> fetchPage(std::string cursor);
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
  bool optional_ = false;
  bool listed_ = false;
  Signal listing_;
  std::atomic<Clock::time_point> currentUntil_ = Clock::now();
};

}  // namespace postern::kube
