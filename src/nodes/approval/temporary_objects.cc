#include "nodes/approval/temporary_objects.h"

#include "nodes/approval/run_lease.h"

namespace postern::approval {
namespace {

constexpr Duration kTimeForPodsToEnd = 10s;

struct Creation {
  Result<json::Value> outcome;
  Latch ended;
};

Task<> finishCreation(Task<Result<json::Value>> request, std::shared_ptr<Creation> creation) {
  creation->outcome = co_await request;
  creation->ended.open();
}

}  // namespace

Task<Result<json::Value>> TemporaryObjects::create(Kind kind, json::Value object) {
  json::Value& labels = object.at("metadata").as_object()["labels"];
  if (labels.is_null()) labels.emplace_object();
  labels.as_object()[kRunLabel] = run_;
  const ObjectName name = nameOf(object);
  const auto creation = std::make_shared<Creation>();
  creating_.spawn(
      finishCreation(api_.call("POST", kind.pathIn(name.inNamespace), object), creation));
  co_await creation->ended.wait();
  if (creation->outcome) co_return creation->outcome;
  co_return creation->outcome.error().within("making {} {}", kind.plural, name.text());
}

Task<Result<size_t>> TemporaryObjects::sweep() {
  co_await creating_.untilEmpty();
  // Pods go before the policies that guard them. An offline kubelet never confirms their end.
  Result<size_t> swept = co_await deleteLeftOver(kPods, /*byForce=*/false);
  for (const auto until = Clock::now() + kTimeForPodsToEnd; Clock::now() < until;) {
    const auto pods = co_await findLeftOver(kPods);
    if (!pods || pods->empty()) break;
    co_await sleepFor(200ms);
  }
  for (const Kind* kind : {&kPods, &kServices, &kPolicies}) {
    const Result<size_t> deleted = co_await deleteLeftOver(*kind, /*byForce=*/true);
    if (!deleted) swept = deleted;
    if (swept && kind != &kPods) *swept += *deleted;
  }
  co_return swept;
}

Task<Result<std::vector<ObjectName>>> TemporaryObjects::findLeftOver(Kind kind) {
  CO_TRY_ASSIGN(const json::Array objects,
                co_await kube::listObjects(api_, kind.pathIn(""), std::string(kRunLabel)));
  // Read second, as a run takes its Lease first.
  CO_TRY_ASSIGN(auto live, co_await RunLease::liveRuns(api_));
  live.erase(run_);
  std::vector<ObjectName> names;
  for (const json::Value& object : objects) {
    if (!live.contains(labelsAt(object, "/metadata/labels")[std::string(kRunLabel)]))
      names.push_back(nameOf(object));
  }
  co_return names;
}

Task<Result<size_t>> TemporaryObjects::deleteLeftOver(Kind kind, bool byForce) {
  CO_TRY_ASSIGN(const std::vector<ObjectName> names, co_await findLeftOver(kind));
  Result<size_t> outcome = names.size();
  for (const ObjectName& name : names) {
    const auto deleted = co_await api_.call("DELETE", kind.pathOf(name),
                                            json::Object{{"gracePeriodSeconds", byForce ? 0 : 1}});
    if (!deleted && deleted.error().fault != Fault::NotFound)
      outcome = deleted.error().within("deleting {} {}", kind.plural, name.text());
  }
  co_return outcome;
}

}  // namespace postern::approval
