#pragma once

#include "kube/watch.h"

// What the backends that keep records in Kubernetes share.
namespace postern::store {

constexpr std::string_view kSecrets = "/api/v1/namespaces/kube-system/secrets";
constexpr std::string_view kLeases = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
// Both the label that marks a node's record and the annotation that holds it.
constexpr std::string_view kRecordKey = "postern/node-record";
constexpr std::string_view kRecordPointer = "/metadata/annotations/postern~1node-record";

inline bool isBeingDeleted(const json::Value& object) {
  return !json::at(object, "/metadata/deletionTimestamp").is_null();
}

// A collection in kube-system. An error is Fault::Conflict or Busy, or else Unavailable: whatever
// the API server says against Postern's own credentials is no fault of the caller's.
class Collection {
 public:
  // An object's name is a record's, between the prefix and the suffix. `what` is for errors.
  Collection(kube::Api& api, std::string_view path, std::string_view what, std::string prefix,
             std::string suffix);

  // Null if there is none.
  Task<Result<json::Value>> get(std::string name);
  // Creates the object if the version is zero, and otherwise patches that version of it.
  Task<Result<uint64_t>> put(std::string name, uint64_t version, json::Object object);
  Task<Result<>> remove(std::string name, uint64_t version);

  // With null for an object that was deleted.
  using Observer = std::function<void(const std::string& name, const json::Value*, uint64_t)>;
  // Never ends. `listed` is called once.
  Task<> follow(std::string selector, Observer observer, std::function<void()> listed);

 private:
  [[nodiscard]] std::string pathOf(const std::string& name) const;
  [[nodiscard]] std::unexpected<Error> trouble(const Error& error) const;

  kube::Api& api_;
  std::string path_;
  std::string_view what_;
  std::string prefix_;
  std::string suffix_;
};

}  // namespace postern::store
