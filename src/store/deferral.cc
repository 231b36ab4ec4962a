#include "store/deferral.h"

#include "async/concurrency.h"
#include "async/fair_queue.h"
#include "base/crypto.h"
#include "base/encoding.h"
#include "base/last_failure.h"
#include "base/log.h"
#include "base/text.h"
#include "store/cluster_objects.h"

namespace postern::store {
namespace {

// A webhook may hang for 30 s, and k3s's agents wait for 10.
constexpr Duration kTimeForSecret = 3s;
// A fleet that joins at once must not slow the API server so much that its Secrets are deferred.
constexpr size_t kMostAtOnce = 16;
constexpr Duration kTimeInQueue = 20s;

Result<NodeRecord> decodeClaim(const std::string& name, const json::Value& lease) {
  const json::Value claim = json::parse(json::text(lease, kRecordPointer)).value_or(nullptr);
  return NodeRecord::decode(name, json::text(claim, "/record"));
}

class DeferringBackend final : public NodeBackend {
 public:
  DeferringBackend(kube::Api& api, const std::string& program, Deferral deferral)
      : api_(api),
        secrets_(openSecrets(api, program)),
        leases_(api, kLeases, "the claim in a Lease", "", ".node-password." + program),
        deferral_(std::move(deferral)) {}

  // The Lease is read first, since it is deleted last.
  Task<Result<std::optional<NodeRecord>>> get(std::string name) override {
    CO_TRY_ASSIGN(const FairQueue::Seat seat, co_await takeSeat(name));
    CO_TRY_ASSIGN(const json::Value lease, co_await leases_.get(name));
    if (auto claim = claimIn(name, lease)) {
      CO_TRY(decodeClaim(name, lease));
      co_return claim;
    }
    // Whoever took its label or signature off could put that back, once the Secret has moved on.
    if (!lease.is_null() && !isBeingDeleted(lease)) {
      std::ignore = co_await leases_.remove(name, kube::versionOf(lease));
    }
    co_return co_await secrets_->get(name);
  }

  Task<Result<uint64_t>> put(NodeRecord record) override {
    CO_TRY_ASSIGN(const FairQueue::Seat seat, co_await takeSeat(record.name));
    if (record.deferredOver) co_return co_await writeLease(record);
    const auto stored =
        co_await withTimeout(kTimeForSecret, "writing the Secret", secrets_->put(record));
    if (stored || stored.error().fault == Fault::Conflict || stored.error().fault == Fault::Busy) {
      co_return stored;
    }

    // A webhook is asked before the version is checked, so it may have hidden a conflict.
    CO_TRY_ASSIGN(const auto present, co_await secrets_->get(record.name));
    if (present && present->version != record.version) {
      co_return fail(Fault::Conflict, "the record was changed meanwhile");
    }
    record.deferredOver = std::exchange(record.version, 0);
    const auto leased = co_await writeLease(record);
    if (!leased) co_return leased.error().within("{}; and", stored.error().message);
    log::warning("the record of node {} waits in a Lease: {}", record.name, stored.error().message);
    co_return leased;
  }

  Task<Result<>> remove(NodeRecord record) override {
    if (!record.deferredOver) co_return co_await secrets_->remove(record);
    CO_TRY_ASSIGN(const auto secret, co_await secrets_->get(record.name));
    if (secret && secret->version == record.deferredOver) {
      CO_TRY(co_await secrets_->remove(*secret));
    }
    co_return co_await leases_.remove(record.name, record.version);
  }

  Task<> follow(Observer observer) override {
    Latch leasesListed;
    TaskSet following;
    following.spawnEssential(
        "watches the records in Leases",
        leases_.follow("labelSelector=" + percentEncode(kRecordKey),
                       std::bind_front(&DeferringBackend::onLease, this, observer),
                       [&] { leasesListed.open(); }));
    co_await leasesListed.wait();
    const auto unlessDeferred = [&](const std::string& name, auto record, uint64_t version) {
      if (!deferred_.contains(name)) observer.changed(name, std::move(record), version);
    };
    co_await secrets_->follow({unlessDeferred, observer.loaded});
  }

 private:
  Task<Result<FairQueue::Seat>> takeSeat(std::string name) {
    auto seat = co_await queue_.take(name);
    if (seat) co_return seat;
    co_return seat.error().within("too many reads and writes of node records are under way");
  }

  // With the Lease's UID, so that a copy of one that has been deleted does not count.
  static std::string signatureOf(const std::string& key, const std::string& name,
                                 const json::Value& lease, const std::string& claim) {
    const std::string uid = json::text(lease, "/metadata/uid");
    return toHex(hmacBytes("SHA256", key, fmt::format("{}\n{}\n{}", name, uid, claim)));
  }

  static bool isSignedWith(const std::string& key, const std::string& name,
                           const json::Value& lease) {
    const std::string wanted = signatureOf(key, name, lease, json::text(lease, kRecordPointer));
    const std::string signatures = json::text(lease, "/metadata/annotations/postern~1signature");
    return std::ranges::any_of(splitList(signatures),
                               [&](std::string_view one) { return secretsEqual(one, wanted); });
  }

  // The Lease to write the record in. One that no server has signed is nobody's.
  Task<Result<json::Value>> leaseFor(const NodeRecord& record) {
    CO_TRY_ASSIGN(json::Value lease, co_await leases_.get(record.name));
    if (lease.is_null()) {
      CO_TRY(co_await leases_.put(record.name, 0, {{"metadata", json::Object()}}));
      CO_TRY_ASSIGN(lease, co_await leases_.get(record.name));
    }
    if (isBeingDeleted(lease)) {
      co_return fail(Fault::Unavailable, "a finalizer holds the node's Lease");
    }
    const uint64_t claimed = claimIn(record.name, lease) ? kube::versionOf(lease) : 0;
    if (!lease.is_null() && claimed == record.version) co_return lease;
    co_return fail(Fault::Conflict, "the claim was changed meanwhile");
  }

  Task<Result<uint64_t>> writeLease(const NodeRecord& record) {
    CO_TRY_ASSIGN(const json::Value lease, co_await leaseFor(record));
    const std::string claim =
        json::serialize(json::Object{{"record", record.encode()},
                                     {"passwordHash", record.passwordHash},
                                     {"secretVersion", *record.deferredOver}});
    // With each key, for a server that has not taken the new CA yet.
    std::vector<std::string> signatures;
    for (const std::string& key : deferral_.signingKeys())
      signatures.push_back(signatureOf(key, record.name, lease, claim));
    json::Object annotations{{kRecordKey, claim}, {"postern/signature", joinWith(signatures, ",")}};
    json::Object metadata{{"labels", json::Object{{kRecordKey, "true"}}},
                          {"annotations", std::move(annotations)}};
    co_return co_await leases_.put(record.name, kube::versionOf(lease),
                                   {{"metadata", std::move(metadata)}});
  }

  // Nothing, unless a server signed it.
  [[nodiscard]] std::optional<NodeRecord> claimIn(const std::string& name,
                                                  const json::Value& lease) const {
    const std::string text = json::text(lease, kRecordPointer);
    // With no label it would not be watched, and so never be settled.
    const bool isLabelled = json::at(lease, "/metadata/labels/postern~1node-record").is_string();
    const auto signedIt = [&](const std::string& key) { return isSignedWith(key, name, lease); };
    // What was verified stands, though its key has been dropped since.
    const auto known = deferred_.find(name);
    const bool wasVerified =
        known != deferred_.end() && known->second.verifiedAt == kube::versionOf(lease);
    if (!isLabelled || isBeingDeleted(lease) ||
        (!wasVerified && std::ranges::none_of(deferral_.signingKeys(), signedIt))) {
      return std::nullopt;
    }
    const json::Value claim = json::parse(text).value_or(nullptr);
    auto record = decodeClaim(name, lease);
    // One of a newer format stands, and bars its node.
    if (!record) record = NodeRecord{.name = name, .state = NodeState::Revoked};
    record->passwordHash = json::text(claim, "/passwordHash");
    record->deferredOver = json::number(claim, "/secretVersion");
    record->version = kube::versionOf(lease);
    return *record;
  }

  void onLease(const Observer& observer, const std::string& name, const json::Value* lease,
               uint64_t version) {
    if (auto claim = lease != nullptr ? claimIn(name, *lease) : std::nullopt) {
      observer.changed(name, std::move(claim), version);
      const auto [entry, isNew] = deferred_.try_emplace(name);
      entry->second = {.verifiedAt = kube::versionOf(*lease)};
      if (isNew) settling_.spawn(settle(observer, name));
    } else if (const auto entry = deferred_.find(name); entry != deferred_.end()) {
      entry->second = {.goneAt = version};
      leaseGone_.notify();
    }
  }

  // Runs from a Lease's coming until the Secret has been reported in its place.
  Task<> settle(Observer observer, std::string name) {
    for (LastFailure failure;;) {
      const std::optional<uint64_t> goneAt = deferred_.at(name).goneAt;
      if (goneAt) {
        const auto secret = co_await secrets_->get(name);
        if (secret && deferred_.at(name).goneAt == goneAt) {
          deferred_.erase(name);
          observer.changed(name, *secret, std::max(*goneAt, *secret ? (*secret)->version : 0));
          co_return;
        }
      } else if (const Result<> moved = co_await moveToSecret(name);
                 !moved && moved.error().fault != Fault::Conflict && failure.isNew(moved)) {
        reporting_.spawn(reportSettlement(api_, name, moved));
      }
      const auto until = Clock::now() + kSettleInterval;
      while (deferred_.at(name).goneAt == goneAt && Clock::now() < until) {
        co_await Unless(leaseGone_, then<bool>(sleepFor(until - Clock::now()), true));
      }
    }
  }

  Task<Result<>> moveToSecret(const std::string& name) {
    CO_TRY_ASSIGN(const json::Value lease, co_await leases_.get(name));
    const std::optional<NodeRecord> claim = claimIn(name, lease);
    if (!claim) co_return {};
    CO_TRY(decodeClaim(name, lease));
    if (!isSignedWith(deferral_.signingKeys().back(), name, lease)) {
      CO_TRY(co_await writeLease(*claim));
      co_return {};
    }
    CO_TRY_ASSIGN(const auto secret, co_await secrets_->get(name));

    NodeRecord record = *claim;
    record.version = secret ? secret->version : 0;
    // An administrator's revocation stands over anything. A password must be the Secret's, if
    // someone has written that since.
    bool stands = true;
    if (secret && secret->version != claim->deferredOver && claim->state != NodeState::Revoked) {
      CO_TRY_ASSIGN(stands,
                    co_await deferral_.haveSamePassword(claim->passwordHash, secret->passwordHash));
      stands = stands && secret->state == claim->state;
      record.passwordHash = secret->passwordHash;
    }
    if (stands) CO_TRY(co_await secrets_->put(record));
    CO_TRY(co_await leases_.remove(name, claim->version));
    reporting_.spawn(
        reportSettlement(api_, name, stands ? Result<>() : fail(passwordDiffers(name))));
    co_return {};
  }

  kube::Api& api_;
  std::unique_ptr<NodeBackend> secrets_;
  Collection leases_;
  Deferral deferral_;
  FairQueue queue_{kMostAtOnce, kTimeInQueue};
  // Versions of a Lease.
  struct Deferred {
    std::optional<uint64_t> verifiedAt;
    std::optional<uint64_t> goneAt;
  };
  std::map<std::string, Deferred> deferred_;  // The names that a Lease speaks for.
  Signal leaseGone_;
  TaskSet reporting_;
  TaskSet settling_;
};

}  // namespace

std::unique_ptr<NodeBackend> openSecretsOrLeases(kube::Api& api, const std::string& program,
                                                 Deferral deferral) {
  return std::make_unique<DeferringBackend>(api, program, std::move(deferral));
}

Error passwordDiffers(const std::string& node) {
  return {Fault::Forbidden,
          fmt::format("the Secret of node {} holds another password, so the claim's keys are ended",
                      node)};
}

Task<> reportSettlement(kube::Api& api, std::string node, Result<> outcome) {
  const std::string message =
      outcome ? "The deferred node password is verified, and is in its Secret"
              : "The deferred node password is not verified: " + outcome.error().message;
  log::write(outcome ? log::Level::Info : log::Level::Warning, "node {}: {}",
             fmt::make_format_args(node, message));
  const std::string now = formatTime(wallNow());
  json::Object event{
      {"metadata", json::Object{{"generateName", "node-password-"}}},
      // A kubelet's Events give the Node's name as its UID too, and kubectl looks for that.
      {"involvedObject", json::Object{{"kind", "Node"}, {"name", node}, {"uid", node}}},
      {"type", outcome ? "Normal" : "Warning"},
      {"reason", outcome ? "NodePasswordValidationComplete" : "NodePasswordValidationFailed"},
      {"message", message},
      {"source", json::Object{{"component", "postern"}}},
      {"firstTimestamp", now},
      {"lastTimestamp", now},
      {"count", 1}};
  const auto made =
      co_await api.call("POST", "/api/v1/namespaces/default/events", std::move(event));
  if (!made) log::warning("making an Event for node {}: {}", node, made.error().message);
}

}  // namespace postern::store
