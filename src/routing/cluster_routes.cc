#include "routing/cluster_routes.h"

#include <utility>

#include "base/last_failure.h"
#include "base/log.h"

namespace postern::routing {
namespace {

// A Secret, since many may write Leases.
constexpr std::string_view kClaimOrderPath =
    "/api/v1/namespaces/kube-system/secrets/postern-claim-order";
constexpr std::string_view kClaimOrderKey = "postern/claim-order";
constexpr int kMostClaimOrderReads = 5;
constexpr Duration kBetweenClaimOrderWrites = 1s;

json::Object secretHolding(const std::string& claimOrder) {
  json::Object metadata{{"name", "postern-claim-order"},
                        {"labels", json::Object{{kClaimOrderKey, "true"}}},
                        {"annotations", json::Object{{kClaimOrderKey, claimOrder}}}};
  return {{"apiVersion", "v1"}, {"kind", "Secret"}, {"metadata", std::move(metadata)}};
}

}  // namespace

ClusterRoutes::ClusterRoutes(kube::Api& api, SharedDirectory& directory, const std::string& program,
                             std::function<void(const std::string& name, bool exists)> onNode)
    : api_(api), directory_(directory) {
  using Change = kube::Watch::Change;
  watches_.emplace_back(
      api, "/api/v1/nodes", "",
      [this, label = tunnel::egressLabel(program), tell = std::move(onNode)](const Change& node) {
        const bool exists = node.object != nullptr;
        auto read = exists ? std::optional(kube::Node::from(*node.object, label)) : std::nullopt;
        directory_.write()->table.setNode(node.key, std::move(read));
        tell(node.key, exists);
        noteChangeOn(node.key);
      });
  watches_.emplace_back(
      api, "/apis/networking.k8s.io/v1/servicecidrs", "", [this](const Change& range) {
        auto read = range.object != nullptr ? kube::rangesAt(*range.object, "/spec/cidrs")
                                            : std::vector<Cidr>();
        directory_.write()->table.setServiceRanges(range.key, std::move(read));
      });
  watches_.back().makeOptional();
  if (directory->table.policy().mode < tunnel::EgressMode::Pod) return;
  watches_.emplace_back(api, "/api/v1/pods", "", [this](const Change& pod) {
    auto read = pod.object != nullptr ? std::optional(kube::Pod::from(*pod.object)) : std::nullopt;
    directory_.write()->table.setPod(pod.key, std::move(read));
    noteChangeOn(pod.object != nullptr ? json::text(*pod.object, "/spec/nodeName") : "");
  });
}

Task<> ClusterRoutes::load() {
  for (kube::Watch& watch : watches_)
    running_.spawnEssential("watches the cluster for routes", watch.run());
  for (kube::Watch& watch : watches_) co_await watch.untilListed();
  const Result<ClaimOrder> known = co_await readClaimOrder();
  if (!known) {
    log::warning(
        "of two nodes that claim the same thing, the older now comes first: reading the "
        "Secret postern-claim-order: {}",
        known.error().message);
  }
  directory_.write()->table.settle(known.value_or(ClaimOrder()));
  isLoaded_ = true;
  for (const std::string& node : directory_->table.nodeNames()) noteChangeOn(node);
  // What could not be read is left alone, unless it is damaged.
  if (known || known.error().fault == Fault::Invalid) {
    running_.spawnEssential("stores the order of claims",
                            keepClaimOrder(known.value_or(ClaimOrder())));
  }
}

void ClusterRoutes::noteChangeOn(const std::string& node) {
  if (!isLoaded_) return;
  changed_.notify();
  std::vector<std::string> warnings = directory_->table.warningsAbout(node);
  if (warnings.empty()) {
    logged_.erase(node);
  } else if (warnings != logged_[node] && logging_.allows(Clock::now())) {
    for (const std::string& warning : warnings) log::warning("node {}: {}", node, warning);
    logged_[node] = std::move(warnings);
  }
}

Task<Result<ClaimOrder>> ClusterRoutes::readClaimOrder() {
  for (int reads = 1;; ++reads) {
    const auto secret = co_await api_.get(std::string(kClaimOrderPath));
    if (secret) {
      co_return ClaimOrder::decode(
          json::text(*secret, "/metadata/annotations/postern~1claim-order"));
    }
    if (secret.error().fault == Fault::NotFound) co_return ClaimOrder();
    if (reads == kMostClaimOrderReads) co_return fail(secret.error().as(Fault::Unavailable));
    co_await sleepFor(500ms);
  }
}

// Every server sees the same events in the same order, so they all write the same.
Task<> ClusterRoutes::keepClaimOrder(ClaimOrder stored) {
  Backoff backoff(kBetweenClaimOrderWrites, 30s);
  Duration pause = kBetweenClaimOrderWrites;
  for (LastFailure failure;; co_await sleepFor(pause)) {
    const auto start = Clock::now();
    ClaimOrder current = directory_->table.claimOrder();
    // That looks at every disputed claim, and a fleet whose sites repeat addresses has many.
    pause = std::max(kBetweenClaimOrderWrites, 100 * (Clock::now() - start));
    if (current == stored) {
      co_await changed_.wait();
      current = directory_->table.claimOrder();
      if (current == stored) continue;
    }
    const Result<> written =
        co_await api_.apply(std::string(kClaimOrderPath), secretHolding(current.encode()));
    if (failure.isNew(written))
      log::warning("writing the Secret postern-claim-order: {}", failure.cause());
    if (written) {
      stored = std::move(current);
      backoff.reset();
    } else {
      co_await sleepFor(backoff.next());
    }
  }
}

}  // namespace postern::routing
