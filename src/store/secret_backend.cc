#include "base/encoding.h"
#include "base/log.h"
#include "store/backend.h"
#include "store/cluster_objects.h"

namespace postern::store {
namespace {

Result<NodeRecord> recordIn(const std::string& name, const json::Value& secret) {
  // A Secret that k3s made has a password and nothing else.
  const auto made = parseTime(json::text(secret, "/metadata/creationTimestamp"));
  NodeRecord record{.name = name, .joined = made.value_or(wallNow()), .isUnfinished = true};
  if (const std::string encoded = json::text(secret, kRecordPointer); !encoded.empty()) {
    TRY_ASSIGN(record, NodeRecord::decode(name, encoded));
  }
  // k3s's Secrets are immutable, so a hash that has been ended may still be in one.
  if (record.state == NodeState::Admitted) {
    record.passwordHash = fromBase64(json::text(secret, "/data/hash")).value_or("");
  }
  record.version = kube::versionOf(secret);
  return record;
}

class SecretBackend final : public NodeBackend {
 public:
  SecretBackend(kube::Api& api, const std::string& program)
      : secrets_(api, kSecrets, "node records", "", ".node-password." + program),
        type_(program + ".cattle.io/node-password") {}

  Task<Result<std::optional<NodeRecord>>> get(std::string name) override {
    CO_TRY_ASSIGN(const json::Value secret, co_await secrets_.get(name));
    if (secret.is_null()) co_return std::nullopt;
    co_return recordIn(name, secret);
  }

  Task<Result<uint64_t>> put(NodeRecord record) override {
    const auto stored = co_await write(record);
    if (stored || stored.error().cause != Cause::ImmutableField) co_return stored;
    // An immutable Secret takes a new password only by being made again.
    CO_TRY(co_await remove(record));
    record.version = 0;
    co_return co_await write(record);
  }

  Task<Result<>> remove(NodeRecord record) override {
    return secrets_.remove(record.name, record.version);
  }

  Task<> follow(Observer observer) override {
    return secrets_.follow("labelSelector=" + percentEncode(kRecordKey),
                           std::bind_front(report, observer), observer.loaded);
  }

 private:
  static void report(const Observer& observer, const std::string& name, const json::Value* secret,
                     uint64_t version) {
    if (secret == nullptr) return observer.changed(name, std::nullopt, version);
    auto record = recordIn(name, *secret);
    if (!record) {
      log::error("{}; the node is refused", record.error().message);
      record = NodeRecord{.name = name, .state = NodeState::Revoked, .version = version};
    }
    observer.changed(name, *std::move(record), version);
  }

  Task<Result<uint64_t>> write(const NodeRecord& record) {
    json::Object secret{
        {"metadata", json::Object{{"labels", json::Object{{kRecordKey, "true"}}},
                                  {"annotations", json::Object{{kRecordKey, record.encode()}}}}}};
    if (record.version == 0) secret["type"] = type_;
    if (record.state == NodeState::Admitted) {
      secret["data"] = json::Object{{"hash", toBase64(record.passwordHash)}};
    }
    return secrets_.put(record.name, record.version, std::move(secret));
  }

  Collection secrets_;
  std::string type_;
};

}  // namespace

std::unique_ptr<NodeBackend> openSecrets(kube::Api& api, const std::string& program) {
  return std::make_unique<SecretBackend>(api, program);
}

}  // namespace postern::store
