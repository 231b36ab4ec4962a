#pragma once

#include "tenant/hooks.h"
#include "tenant/sync/object_key.h"

namespace postern::tenant::sync {

// The tenant's API server or the host's. Every write passes the operator's hook, and applies only
// to the object as it was read.
class ClusterClient {
 public:
  ClusterClient(kube::Api& api, tenant::Hooks& hooks, tenant::Direction ofWrites,
                bool isDryRun = false)
      : api_(api), hooks_(hooks), direction_(ofWrites), isDryRun_(isDryRun) {}

  // Null if there is none.
  Task<Result<json::Value>> read(kube::Kind kind, ObjectName name);
  Task<Result<json::Value>> create(kube::Kind kind, json::Value object);
  // Writes only if there is a difference. Gives the object as it then is.
  Task<Result<json::Value>> update(kube::Kind kind, json::Value present, json::Value wanted,
                                   std::string_view subresource = {});
  // Whichever of the two applies.
  Task<Result<json::Value>> write(kube::Kind kind, json::Value present, json::Value wanted);
  // Gives it the other's status, whether or not its kind has that subresource.
  Task<Result<>> giveStatus(kube::Kind kind, json::Value present, const json::Value& from);
  // An object that is going already is only ever hurried.
  Task<Result<>> remove(kube::Kind kind, json::Value present,
                        std::optional<int64_t> graceSeconds = {});

  kube::Api& api() { return api_; }

 private:
  Task<Result<json::Value>> send(std::string method, std::string path, json::Value object);
  Task<Result<json::Value>> hooked(tenant::Operation operation, kube::Kind kind,
                                   json::Value object);

  kube::Api& api_;
  tenant::Hooks& hooks_;
  tenant::Direction direction_;
  bool isDryRun_;
};

inline std::string uidOf(const json::Value& object) { return json::text(object, "/metadata/uid"); }

inline bool isGoing(const json::Value& object) {
  return !json::at(object, "/metadata/deletionTimestamp").is_null();
}

}  // namespace postern::tenant::sync
