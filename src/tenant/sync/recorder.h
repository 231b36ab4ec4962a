#pragma once

#include <deque>

#include "async/concurrency.h"
#include "base/expiring_cache.h"
#include "tenant/sync/object_key.h"

namespace postern::tenant::sync {

// Tells the tenant what is wrong with its objects, as Events.
class Recorder {
 public:
  explicit Recorder(kube::Api& tenant);

  // Does not wait. The same warning is repeated only every few minutes.
  void warn(const json::Value& object, std::string_view reason, std::string_view message);

 private:
  Task<> postAll();

  kube::Api& tenant_;
  ExpiringCache<bool> told_;
  std::deque<json::Value> untold_;
  TaskSet posting_;
};

// A name for an Event about that object, which `distinction` sets apart from its others.
std::string eventName(const std::string& object, std::string_view distinction);

}  // namespace postern::tenant::sync
