#include "tenant/sync/recorder.h"

#include "base/crypto.h"
#include "base/json_edit.h"
#include "base/log.h"
#include "base/text.h"

namespace postern::tenant::sync {
namespace {

constexpr size_t kMostWarningsHeld = 1024;
constexpr Duration kTimeBetweenRepeats = 5min;
constexpr size_t kLongestWarning = 1024;

constexpr std::string_view kWarningForm = R"({
  "apiVersion": "v1", "kind": "Event", "metadata": {"namespace": "$namespace", "name": "$name"},
  "type": "Warning", "reason": "$reason", "message": "$message", "count": 1,
  "source": {"component": "postern"}, "firstTimestamp": "$now", "lastTimestamp": "$now"})";

}  // namespace

Recorder::Recorder(kube::Api& tenant)
    : tenant_(tenant), told_(kMostWarningsHeld, kTimeBetweenRepeats) {}

void Recorder::warn(const json::Value& object, std::string_view reason, std::string_view message) {
  const auto [inNamespace, name] = kube::nameOf(object);
  const std::string uid = json::text(object, "/metadata/uid");
  if (kube::versionOf(object) == 0) return;  // It is looked at again once it is stored.
  const std::string key = eventName(name, fmt::format("{} {} {}", uid, reason, message));
  // One that finds no room is not remembered, and so is told when the object is next tried.
  if (untold_.size() == kMostWarningsHeld || told_.find(key, Clock::now()) != nullptr) return;
  told_.put(key, true, Clock::now());

  json::Value event =
      json::filledIn(kWarningForm, {{"namespace", inNamespace.empty() ? "default" : inNamespace},
                                    {"name", key},
                                    {"reason", reason},
                                    {"message", readable(message, kLongestWarning)},
                                    {"now", formatTime(wallNow())}});
  json::put(event, "/involvedObject",
            json::Object{{"apiVersion", json::text(object, "/apiVersion")},
                         {"kind", json::text(object, "/kind")},
                         {"namespace", inNamespace},
                         {"name", name},
                         {"uid", uid}});
  untold_.push_back(std::move(event));
  if (posting_.size() == 0) posting_.spawn(postAll());
}

Task<> Recorder::postAll() {
  for (; !untold_.empty(); untold_.pop_front()) {
    const json::Value& event = untold_.front();
    const ObjectName name = kube::nameOf(event);
    const auto posted = co_await tenant_.apply(kube::kEvents.pathOf(name), event.get_object());
    if (!posted) log::warning("recording Event {}: {}", name.text(), posted.error().message);
  }
}

std::string eventName(const std::string& object, std::string_view distinction) {
  std::string stem = object.substr(0, 200);
  while (stem.ends_with('.') || stem.ends_with('-')) stem.pop_back();
  return stem + "." + sha256(distinction).substr(0, 16);
}

}  // namespace postern::tenant::sync
