#include "ha/peers/peer_leases.h"

#include "base/crypto.h"
#include "base/encoding.h"
#include "base/last_failure.h"
#include "base/log.h"
#include "base/text.h"
#include "routing/directory.h"

namespace postern::peers {
namespace {

constexpr int64_t kEntryFormat = 1;
constexpr std::string_view kEntryKey = "postern/server";
constexpr size_t kMostHosts = 256;
constexpr Duration kBetweenWrites = 5s;

std::string leaseNameFor(const HostPort& address) { return sha256(address.text()).substr(0, 16); }

Result<json::Value> annotationOf(const json::Value& lease) {
  json::Value value =
      json::parse(json::text(lease, "/metadata/annotations/postern~1server")).value_or(nullptr);
  if (json::number(value, "/format") <= kEntryFormat) return value;
  return fail(Fault::Internal, "the Lease {} was written by a newer Postern",
              json::text(lease, "/metadata/name"));
}

}  // namespace

PeerLeases::PeerLeases(kube::Api& api, PeerEntry own, std::function<void()> changed)
    : leases_(api, store::kLeases, "the list of servers", "postern-server-", ""),
      own_(std::move(own)),
      changed_(std::move(changed)) {
  own_.hosts.resize(std::min(own_.hosts.size(), kMostHosts));
}

Task<> PeerLeases::run() {
  const auto observer = [this](const std::string& name, const json::Value* lease, uint64_t) {
    onLease(name, lease);
  };
  return race(leases_.follow("labelSelector=" + percentEncode(kEntryKey), observer,
                             [this] { listed_.open(); }),
              keepOwn());
}

void PeerLeases::onLease(const std::string& name, const json::Value* lease) {
  const Result<PeerEntry> entry =
      lease != nullptr ? entryIn(name, *lease) : fail(Fault::NotFound, "it is gone");
  if (name == leaseNameFor(own_.address)) {
    isOwnListed_ = entry == own_;
    ownChanged_.notify();
    return;
  }
  if (entry) {
    others_[name] = *entry;
  } else {
    others_.erase(name);
    if (lease != nullptr) log::warning("a server is left out: {}", entry.error().message);
  }
  changed_();
}

Result<PeerEntry> PeerLeases::entryIn(const std::string& name, const json::Value& lease) const {
  TRY_ASSIGN(const json::Value value, annotationOf(lease));
  const auto address = HostPort::parse(json::text(value, "/address"));
  const auto ip = address ? address->ip() : std::nullopt;
  if (!ip || leaseNameFor(*address) != name)
    return fail(Fault::Invalid, "the Lease postern-server-{} is damaged", name);
  const bool isBesideUs = ip->isLoopback() && own_.address.ip().value_or(Ip()).isLoopback();
  if (ip->isMachineLocal() && !isBesideUs) {
    return fail(Fault::Invalid,
                "{} is no address for another machine; give that server a --peer-address",
                address->text());
  }
  if (others_.size() + 1 >= routing::kMostServers && !others_.contains(name) &&
      *address != own_.address) {
    return fail(Fault::TooLarge, "{} is past the limit of {}", address->text(),
                routing::kMostServers);
  }
  PeerEntry entry{*address, json::texts(value, "/hosts")};
  // A wider pattern would bar every node's name.
  std::erase_if(entry.hosts, [](const std::string& host) {
    return !Ip::parse(host) && !isDnsName(host.starts_with("*.") ? host.substr(2) : host);
  });
  entry.hosts.resize(std::min(entry.hosts.size(), kMostHosts));
  return entry;
}

Task<> PeerLeases::keepOwn() {
  co_await listed_.wait();
  for (LastFailure failure;;
       co_await sleepFor(failure.cause().empty() ? kBetweenWrites : Duration(1s))) {
    while (isOwnListed_) co_await ownChanged_.wait();
    const Result<> written = co_await writeOwn();
    if (failure.isNew(written))
      log::warning("other servers cannot find this one: {}", failure.cause());
  }
}

Task<Result<>> PeerLeases::writeOwn() {
  const std::string name = leaseNameFor(own_.address);
  CO_TRY_ASSIGN(const json::Value lease, co_await leases_.get(name));
  CO_TRY(annotationOf(lease));
  const json::Object value{{"format", kEntryFormat},
                           {"address", own_.address.text()},
                           {"hosts", json::arrayOf(own_.hosts)}};
  json::Object metadata{{"labels", json::Object{{kEntryKey, "true"}}},
                        {"annotations", json::Object{{kEntryKey, json::serialize(value)}}}};
  CO_TRY(co_await leases_.put(name, kube::versionOf(lease), {{"metadata", std::move(metadata)}}));
  log::info("listed as server {}, which no other may have as its --peer-address",
            own_.address.text());
  co_return {};
}

Task<Result<>> PeerLeases::remove(HostPort address) {
  const std::string name = leaseNameFor(address);
  CO_TRY_ASSIGN(const json::Value lease, co_await leases_.get(name));
  if (lease.is_null()) co_return fail(Fault::NotFound, "there is no server at {}", address.text());
  CO_TRY(co_await leases_.remove(name, kube::versionOf(lease)));
  onLease(name, nullptr);
  co_return {};
}

}  // namespace postern::peers
