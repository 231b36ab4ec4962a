#include "nodes/approval/probe_pods.h"

#include <algorithm>

#include "async/concurrency.h"
#include "base/text.h"
#include "kube/status.h"

namespace postern::approval {
namespace {

constexpr Duration kBetweenPolls = 250ms;
constexpr Duration kTimeForLog = 30s;
constexpr size_t kLargestLog = size_t{2} << 20;

std::string reasonAt(const json::Value& state) {
  const std::string reason = json::text(state, "/reason");
  const std::string message = json::text(state, "/message");
  return message.empty() ? reason : reason + ": " + std::string(trim(message));
}

// Empty if it has none.
std::string troubleOf(const json::Value& status) {
  for (const json::Value& container : json::items(status, "/containerStatuses")) {
    const json::Value& ended = json::at(container, "/state/terminated");
    const json::Value& waiting = json::at(container, "/state/waiting");
    if (json::number(ended, "/exitCode") != 0) return reasonAt(ended);
    if (!json::text(waiting, "/message").empty()) return reasonAt(waiting);
  }
  return reasonAt(status);
}

bool hasStarted(const json::Value& status) {
  const json::Array& containers = json::items(status, "/containerStatuses");
  return !containers.empty() && std::ranges::all_of(containers, [](const json::Value& container) {
    return json::at(container, "/state/waiting").is_null();
  });
}

bool hasSucceeded(const json::Value& status) { return json::text(status, "/phase") == "Succeeded"; }

Task<Result<>> untilPod(kube::Api& api, const ObjectName& pod, bool (*isDone)(const json::Value&),
                        std::string_view verb, Duration longest) {
  std::string trouble = "the kubelet reports no cause";
  for (const auto until = Clock::now() + longest;; co_await sleepFor(kBetweenPolls)) {
    const auto object = co_await api.get(kPods.pathOf(pod));
    const bool mayPass = !object && object.error().fault != Fault::NotFound && Clock::now() < until;
    if (mayPass) continue;
    if (!object) co_return object.error().within("pod {}", pod.text());
    const json::Value& status = json::at(*object, "/status");
    if (const std::string now = troubleOf(status); !now.empty()) trouble = readable(now, 1024);
    if (json::text(status, "/phase") == "Failed" || trouble.starts_with("InvalidImageName"))
      co_return fail(Fault::Unavailable, "the pod failed: {}", trouble);
    if (isDone(status)) co_return {};
    if (Clock::now() > until) {
      co_return fail(Fault::Timeout, "the pod did not {} in {}: {}", verb, formatDuration(longest),
                     trouble);
    }
  }
}

}  // namespace

Task<Result<>> untilStarted(kube::Api& api, ObjectName pod, Duration longest) {
  co_return co_await untilPod(api, pod, hasStarted, "start", longest);
}

Task<Result<std::string>> outputOf(kube::Api& api, ObjectName pod, Duration longest) {
  CO_TRY(co_await untilPod(api, pod, hasSucceeded, "end", longest));
  http::Request request{.target = kPods.pathOf(pod) + "/log"};
  const auto log = co_await withTimeout(
      kTimeForLog, "it", kube::bodyOfSuccess(api.send(std::move(request)), kLargestLog));
  if (!log) co_return log.error().within("reading the pod's log");
  co_return log;
}

}  // namespace postern::approval
