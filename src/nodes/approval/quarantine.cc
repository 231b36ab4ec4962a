#include "nodes/approval/quarantine.h"

#include <algorithm>

#include "base/encoding.h"
#include "base/text.h"
#include "kube/status.h"
#include "nodes/approval/eligibility.h"

namespace postern::approval {
namespace {

constexpr Duration kBetweenLooks = 1s;
constexpr Duration kTimeForKubelet = 10s;
// An agent that restarts, or moves to another server, is back by then.
constexpr Duration kLongestAbsence = 10s;

std::string nodePath(const Run& run) {
  return "/api/v1/nodes/" + percentEncode(run.candidate.name);
}

std::string recordPath(const Run& run) {
  return "/postern/v1/nodes/" + percentEncode(run.candidate.name);
}

// Null if the Node is so already. A null label is to be absent.
json::Value patchOfLabelsAndTaints(const json::Value& node, json::Object labels,
                                   json::Array taints) {
  const Labels present = labelsAt(node, "/metadata/labels");
  const auto isSo = [&](const auto& label) {
    const auto found = present.find(label.key());
    return found == present.end() ? label.value().is_null()
                                  : label.value() == json::Value(found->second);
  };
  if (taints == json::items(node, "/spec/taints") && std::ranges::all_of(labels, isSo))
    return nullptr;
  return filledIn(R"({"metadata": {"labels": "$labels"}, "spec": {"taints": "$taints"}})",
                  {{"labels", std::move(labels)}, {"taints", std::move(taints)}});
}

json::Value quarantinePatch(const json::Value& node, const json::Value& record,
                            const Profile& profile) {
  json::Object labels;
  for (const std::string& key : json::texts(record, "/approvalLabels")) labels[key] = nullptr;
  for (const auto& [key, value] : profile.approval.labels) labels[key] = nullptr;
  json::Array taints = json::items(node, "/spec/taints");
  for (const kube::LabelsAndTaints::Taint& wanted : profile.approval.taints) {
    const auto isIt = [&](const json::Value& taint) {
      return json::text(taint, "/key") == wanted.key &&
             json::text(taint, "/effect") == wanted.effect;
    };
    if (std::ranges::any_of(taints, isIt)) continue;
    taints.push_back(
        json::Object{{"key", wanted.key}, {"value", wanted.value}, {"effect", wanted.effect}});
  }
  return patchOfLabelsAndTaints(node, std::move(labels), std::move(taints));
}

json::Value approvalPatch(const json::Value& node, const Profile& profile) {
  json::Array taints;
  for (const json::Value& taint : json::items(node, "/spec/taints")) {
    const std::string key = json::text(taint, "/key");
    if (std::ranges::count(profile.approval.taints, key, &kube::LabelsAndTaints::Taint::key) == 0)
      taints.push_back(taint);
  }
  return patchOfLabelsAndTaints(node, toJson(profile.approvalLabelsOf(nameOf(node).name)),
                                std::move(taints));
}

Error replacedDuringRun(std::string_view how) {
  return {Fault::Conflict, fmt::format("it was replaced during the run: {}", how)};
}

Task<Result<>> checkRecordHasKey(Run& run) {
  if (run.candidate.key.empty()) co_return {};
  CO_TRY_ASSIGN(const json::Value record, co_await run.api.get(recordPath(run)));
  for (const json::Value& key : json::items(record, "/keys")) {
    if (json::text(key, "/sha256") == run.candidate.key) co_return {};
  }
  co_return fail(replacedDuringRun("its record no longer lists its key"));
}

}  // namespace

// The record is the authority, so it goes first into quarantine, and first out.
Task<Result<std::string>> quarantine(Run& run) {
  CO_TRY_ASSIGN(const json::Value record,
                co_await run.api.call("POST", recordPath(run) + "/quarantine", {}));
  CO_TRY(co_await kube::patchLocked(run.api, nodePath(run),
                                    [&](const json::Value& node) -> Task<Result<json::Value>> {
                                      co_return quarantinePatch(node, record, run.profile);
                                    }));
  co_return "it has the taint, and none of the approval's labels";
}

Task<Result<std::string>> release(Run& run) {
  CO_TRY(co_await checkCandidateUnchanged(run));
  std::vector<std::string> keys;
  for (const auto& [key, value] : run.profile.approval.labels) keys.push_back(key);
  json::Object terms{
      {"uid", run.candidate.uid}, {"key", run.candidate.key}, {"labels", json::arrayOf(keys)}};
  CO_TRY(co_await run.api.call("POST", recordPath(run) + "/release", std::move(terms)));
  const auto edit = [&](const json::Value& node) -> Task<Result<json::Value>> {
    CO_TRY(checkUnchanged(run.candidate, Member::from(node, run.profile)));
    // After the Node is read: a replacement writes the record first, and then the Node.
    CO_TRY(co_await checkRecordHasKey(run));
    co_return approvalPatch(node, run.profile);
  };
  CO_TRY_ASSIGN(const bool changed, co_await kube::patchLocked(run.api, nodePath(run), edit));
  co_return changed ? "it has " + joinWith(keys, ", ") + ", and its taint is lifted"
                    : "it was approved already";
}

Task<Result<>> checkKubeletAnswers(Run& run) {
  http::Request request{.target = nodePath(run) + "/proxy/healthz"};
  const auto answer = co_await withTimeout(
      kTimeForKubelet, "it",
      kube::bodyOfSuccess(run.api.send(std::move(request)), http::kSmallMessage));
  if (answer) co_return {};
  co_return answer.error().as(Fault::Unreachable).within("its kubelet does not answer");
}

Task<Result<>> checkCandidateUnchanged(Run& run) {
  const auto node = co_await run.api.get(nodePath(run));
  if (!node && node.error().fault == Fault::NotFound)
    co_return fail(replacedDuringRun("its Node was deleted"));
  if (!node) co_return node.error().within("reading its Node");
  CO_TRY(checkUnchanged(run.candidate, Member::from(*node, run.profile)));
  CO_TRY(co_await checkRecordHasKey(run));
  const Result<> answers = co_await checkKubeletAnswers(run);
  if (!answers) co_return answers.error().within("it went offline during the run");
  co_return {};
}

Task<Error> untilCandidateIsLost(Run& run) {
  for (auto lastSeen = Clock::now();;) {
    co_await sleepFor(kBetweenLooks);
    const Result<> unchanged = co_await checkCandidateUnchanged(run);
    if (unchanged) {
      lastSeen = Clock::now();
    } else if (unchanged.error().fault == Fault::Conflict ||
               Clock::now() - lastSeen > kLongestAbsence) {
      co_return unchanged.error();
    }
  }
}

}  // namespace postern::approval
