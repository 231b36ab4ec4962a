#include "base/encoding.h"
#include "base/log.h"
#include "kube/watch.h"
#include "store/backend.h"

namespace postern::store {
namespace {

constexpr std::string_view kSecrets = "/api/v1/namespaces/kube-system/secrets";
// Both the label that marks a record and the annotation that holds it.
constexpr std::string_view kRecordKey = "postern/node-record";
constexpr std::string_view kRecordPointer = "/metadata/annotations/postern~1node-record";

// Whatever the API server says against Postern's own credentials is no fault of the node's.
std::unexpected<Error> storageTrouble(const Error& error) {
  const bool raced = error.fault == Fault::Conflict || error.fault == Fault::NotFound;
  return error.as(raced ? Fault::Conflict : Fault::Unavailable).within("storing node records");
}

// A Secret that k3s made has a password and nothing else.
Result<NodeRecord> recordIn(const std::string& name, const json::Value& secret) {
  NodeRecord record{.name = name};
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

class SecretBackend final : public Backend {
 public:
  SecretBackend(kube::Api& api, const std::string& program)
      : api_(api),
        suffix_(".node-password." + program),
        type_(program + ".cattle.io/node-password") {}

  Task<Result<std::optional<NodeRecord>>> get(std::string name) override {
    const auto secret = co_await api_.get(pathOf(name));
    if (secret) co_return recordIn(name, *secret);
    if (secret.error().fault == Fault::NotFound) co_return std::nullopt;
    co_return storageTrouble(secret.error());
  }

  Task<Result<uint64_t>> put(NodeRecord record) override {
    auto stored = co_await (record.version == 0 ? create(record) : patch(record));
    // An immutable Secret takes a new password only by being made again.
    if (!stored && record.version != 0 && stored.error().message.contains("field is immutable")) {
      CO_TRY(co_await remove(record));
      stored = co_await create(record);
    }
    if (!stored) co_return storageTrouble(stored.error());
    co_return kube::versionOf(*stored);
  }

  Task<Result<>> remove(NodeRecord record) override {
    json::Object options{{"preconditions", json::Object{{"resourceVersion", versionText(record)}}}};
    const auto removed = co_await api_.call("DELETE", pathOf(record.name), std::move(options));
    if (!removed) co_return storageTrouble(removed.error());
    co_return {};
  }

  Task<> follow(Observer observer) override {
    kube::Watch watch(api_, std::string(kSecrets), "labelSelector=" + percentEncode(kRecordKey),
                      [&](const kube::Watch::Change& change) { report(change, observer); });
    TaskSet watching;
    watching.spawn(watch.run());
    co_await watch.untilListed();
    observer.loaded();
    co_await forever();
  }

 private:
  void report(const kube::Watch::Change& change, const Observer& observer) const {
    if (!change.key.ends_with(suffix_)) return;
    const size_t start = change.key.find('/') + 1;
    const std::string name = change.key.substr(start, change.key.size() - start - suffix_.size());
    if (change.object == nullptr) {
      observer.changed(name, std::nullopt, change.version);
      return;
    }
    auto record = recordIn(name, *change.object);
    if (!record) {
      log::error("{}; the node is refused until its Secret is deleted", record.error().message);
      record = NodeRecord{.name = name, .state = NodeState::Revoked, .version = change.version};
    }
    observer.changed(name, *std::move(record), change.version);
  }

  Task<Result<json::Value>> create(const NodeRecord& record) {
    json::Object secret = contentsOf(record);
    secret["type"] = type_;
    return api_.call("POST", std::string(kSecrets), std::move(secret));
  }

  Task<Result<json::Value>> patch(const NodeRecord& record) {
    json::Object secret = contentsOf(record);
    secret["metadata"].as_object()["resourceVersion"] = versionText(record);
    return api_.call("PATCH", pathOf(record.name), std::move(secret),
                     "application/merge-patch+json");
  }

  [[nodiscard]] json::Object contentsOf(const NodeRecord& record) const {
    json::Object secret{
        {"metadata", json::Object{{"name", record.name + suffix_},
                                  {"labels", json::Object{{kRecordKey, "true"}}},
                                  {"annotations", json::Object{{kRecordKey, record.encode()}}}}}};
    if (record.state == NodeState::Admitted) {
      secret["data"] = json::Object{{"hash", toBase64(record.passwordHash)}};
    }
    return secret;
  }

  static std::string versionText(const NodeRecord& record) {
    return std::to_string(record.version);
  }

  [[nodiscard]] std::string pathOf(const std::string& name) const {
    return fmt::format("{}/{}{}", kSecrets, percentEncode(name), suffix_);
  }

  kube::Api& api_;
  std::string suffix_;
  std::string type_;
};

}  // namespace

std::unique_ptr<Backend> openSecrets(kube::Api& api, const std::string& program) {
  return std::make_unique<SecretBackend>(api, program);
}

}  // namespace postern::store
