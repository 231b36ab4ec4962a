#include "nodes/approval/run_lease.h"

#include "async/concurrency.h"
#include "base/crypto.h"
#include "nodes/approval/objects.h"

namespace postern::approval {
namespace {

constexpr const char* kLeaseNamespace = "kube-system";
constexpr Duration kBetweenRenewals = 1s;
constexpr Duration kTimeToRenew = 3s;
constexpr Duration kSilenceOfDeadRun = 8s;

constexpr std::string_view kLeaseForm = R"({
  "metadata": {"name": "$name", "labels": "$labels", "annotations": {"postern/node": "$node"}},
  "spec": {"holderIdentity": "$run"}})";

Task<Result<json::Array>> listRunLeases(kube::Api& api) {
  return kube::listObjects(api, kLeases.pathIn(kLeaseNamespace), std::string(kRunLabel));
}

Task<Result<std::set<std::string>>> textsOfRunLeases(kube::Api& api, std::string_view pointer) {
  CO_TRY_ASSIGN(const json::Array leases, co_await listRunLeases(api));
  std::set<std::string> texts;
  for (const json::Value& lease : leases) texts.insert(json::text(lease, pointer));
  co_return texts;
}

bool isGoneOrChanged(const Error& error) {
  return error.fault == Fault::NotFound || error.fault == Fault::Conflict;
}

Task<Result<>> deleteLease(kube::Api& api, std::string name, json::Object preconditions) {
  const auto deleted =
      co_await api.call("DELETE", kLeases.pathOf({kLeaseNamespace, std::move(name)}),
                        json::Object{{"preconditions", std::move(preconditions)}});
  if (!deleted && !isGoneOrChanged(deleted.error())) co_return fail(deleted.error());
  co_return {};
}

}  // namespace

RunLease::RunLease(kube::Api& api, std::string run, const std::string& node)
    : api_(api),
      run_(std::move(run)),
      node_(node),
      name_("postern-admission-" + sha256(node).substr(0, 16)) {}

Task<Result<>> RunLease::take() {
  json::Value lease = filledIn(kLeaseForm, {{"name", name_},
                                            {"labels", json::Object{{kRunLabel, run_}}},
                                            {"node", node_},
                                            {"run", run_}});
  const auto made = co_await api_.call("POST", kLeases.pathIn(kLeaseNamespace), std::move(lease));
  if (!made && made.error().fault == Fault::Conflict)
    co_return fail(Fault::Conflict, "another `postern node approve {}` is running", node_);
  if (!made) co_return made.error().within("making this run's Lease");
  uid_ = json::text(*made, "/metadata/uid");
  co_return {};
}

Task<Error> RunLease::keep() {
  for (;;) {
    co_await sleepFor(kBetweenRenewals);
    json::Value patch = filledIn(R"({"metadata": {"uid": "$uid"}, "spec": {"renewTime": "$now"}})",
                                 {{"uid", uid_}, {"now", formatMicroTime(systemNow())}});
    const auto renewed =
        co_await withTimeout(kTimeToRenew, "it",
                             api_.call("PATCH", kLeases.pathOf({kLeaseNamespace, name_}),
                                       std::move(patch), "application/merge-patch+json"));
    // Another UID is Invalid.
    if (!renewed && (isGoneOrChanged(renewed.error()) || renewed.error().fault == Fault::Invalid))
      co_return Error{Fault::Conflict, "another run took this one for dead, and has cleaned up"};
  }
}

Task<Result<>> RunLease::release() {
  if (uid_.empty()) co_return {};
  co_return co_await deleteLease(api_, name_, {{"uid", uid_}});
}

Task<Result<>> RunLease::releaseDead(kube::Api& api) {
  constexpr std::string_view kVersion = "/metadata/resourceVersion";
  CO_TRY_ASSIGN(const json::Array leases, co_await listRunLeases(api));
  std::vector<json::Value> silent(leases.begin(), leases.end());
  for (const auto until = Clock::now() + kSilenceOfDeadRun;
       !silent.empty() && Clock::now() < until;) {
    co_await sleepFor(kBetweenRenewals / 2);
    CO_TRY_ASSIGN(const auto versions, co_await textsOfRunLeases(api, kVersion));
    std::erase_if(silent,
                  [&](const auto& one) { return !versions.contains(json::text(one, kVersion)); });
  }
  for (const json::Value& lease : silent) {
    CO_TRY(co_await deleteLease(api, nameOf(lease).name,
                                {{"resourceVersion", json::text(lease, kVersion)}}));
  }
  co_return {};
}

Task<Result<std::set<std::string>>> RunLease::liveRuns(kube::Api& api) {
  return textsOfRunLeases(api, "/spec/holderIdentity");
}

Task<Result<std::set<std::string>>> RunLease::nodesUnderTest(kube::Api& api) {
  return textsOfRunLeases(api, "/metadata/annotations/postern~1node");
}

}  // namespace postern::approval
