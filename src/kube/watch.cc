#include "kube/watch.h"

#include <algorithm>

#include "base/encoding.h"
#include "base/json_edit.h"
#include "base/last_failure.h"
#include "base/log.h"
#include "base/scope_exit.h"
#include "base/text.h"
#include "kube/status.h"
#include "net/lines.h"

namespace postern::kube {
namespace {

// Small pages, since a page is parsed on a loop.
constexpr int kPageSize = 256;
constexpr auto kTimeForPage = 30s;
constexpr int64_t kLongestRetryAfterSeconds = 60;

Duration pauseOf(int64_t seconds) {
  return std::chrono::seconds(std::clamp<int64_t>(seconds, 0, kLongestRetryAfterSeconds));
}

std::string keyOf(const json::Value& object) {
  const std::string space = json::text(object, "/metadata/namespace");
  return (space.empty() ? "" : space + "/") + json::text(object, "/metadata/name");
}

}  // namespace

Watch::Watch(Api& api, std::string path, std::string selector, Observer observer)
    : api_(api),
      path_(std::move(path)),
      selector_(selector.empty() ? "" : "&" + std::move(selector)),
      observer_(std::move(observer)) {}

Task<> Watch::run() {
  Backoff backoff(200ms, 5s);
  for (LastFailure failure;;) {
    const auto start = Clock::now();
    Result<> outcome;
    if (!version_.empty() && isVersionInDoubt_) outcome = co_await checkVersion();
    if (outcome && version_.empty()) outcome = co_await list();
    if (outcome && version_.empty()) {
      co_await sleepFor(length_);  // The cluster has no such collection.
    } else if (outcome) {
      outcome = co_await withTimeout(length_ + 30s, "the watch", follow());
    }
    // While no API server answered, a restored etcd may have passed our version again.
    if (!outcome && outcome.error().fault != Fault::Busy) version_.clear();
    if (Clock::now() - start > 10s) {
      backoff.reset();
      failure.clear();
    }
    if (!outcome && failure.isNew(outcome.error().message))
      log::warning("watching {}: {}", path_, failure.cause());
    co_await sleepFor(std::exchange(retryAfter_, 0s) + backoff.next());
  }
}

Task<> Watch::untilListed() {
  while (!listed_) co_await listing_.wait();
}

Duration Watch::staleness() const {
  const auto now = Clock::now();
  return now - std::min(now, currentUntil_.load());
}

Task<Result<http::Response>> Watch::send(std::string query) {
  http::Request request{.target = fmt::format("{}?{}", path_, query)};
  CO_TRY_ASSIGN(http::Response response, co_await api_.send(std::move(request)));
  retryAfter_ = pauseOf(parseNumber<int64_t>(response.headers.get("retry-after")).value_or(0));
  co_return response;
}

Task<Result<json::Value>> Watch::fetch(std::string query) {
  CO_TRY_ASSIGN(const std::string body,
                co_await withTimeout(kTimeForPage, "the request",
                                     bodyOfSuccess(send(query + selector_), kLargestReply)));
  co_return json::parse(body);
}

Task<Result<>> Watch::checkVersion() {
  CO_TRY_ASSIGN(const json::Value page, co_await fetch("limit=1"));
  if (versionOf(page) >= parseNumber<uint64_t>(version_).value_or(0)) co_return {};
  log::warning("watching {}: the cluster has gone back from version {} to {}; listing again", path_,
               printable(version_), versionOf(page));
  version_.clear();
  co_return {};
}

Task<Result<json::Value>> Watch::fetchPage(std::string cursor) {
  for (int size = kPageSize;; size /= 4) {
    auto page = co_await fetch(fmt::format("limit={}&continue={}", size, percentEncode(cursor)));
    if (!page && page.error().fault == Fault::NotFound && optional_) co_return json::Value();
    // A few huge objects must not make the whole collection unreadable.
    if (page || page.error().fault != Fault::TooLarge || size < 4) co_return page;
  }
}

Task<Result<>> Watch::list() {
  std::set<std::string> missing = keys_;
  json::Value page;
  do {
    CO_TRY_ASSIGN(page, co_await fetchPage(json::text(page, "/metadata/continue")));
    for (const json::Value& object : json::items(page, "/items")) {
      missing.erase(keyOf(object));
      report(object, false);
    }
  } while (!json::text(page, "/metadata/continue").empty());

  for (const std::string& key : missing) {
    keys_.erase(key);
    observer_({key, nullptr, versionOf(page)});
  }
  version_ = json::text(page, "/metadata/resourceVersion");
  listed_ = true;
  listing_.notify();
  co_return {};
}

Task<Result<>> Watch::follow() {
  const std::string from = version_;
  const auto start = Clock::now();
  isVersionInDoubt_ = true;
  CO_TRY_ASSIGN(const http::Response response,
                co_await send(fmt::format(
                    "watch=1&allowWatchBookmarks=1&timeoutSeconds={}&resourceVersion={}{}",
                    length_ / 1s, percentEncode(from), selector_)));
  if (response.status != 200) {
    const auto body = co_await http::readBody(response.body, kLargestReply);
    co_return fail(errorIn(response, body.value_or("")));
  }
  currentUntil_ = Clock::time_point::max();
  const ScopeExit ended([this] { currentUntil_ = Clock::now(); });
  if (!response.body) co_return {};
  const Result<> read = co_await forEachLine(*response.body, kLargestReply,
                                             std::bind_front(&Watch::applyEvent, this));
  // Asking can cost etcd a scan, so a watch that ran its time and moved on is believed.
  isVersionInDoubt_ = version_ == from || Clock::now() - start < length_ - 10s;
  if (read || version_.empty() || read.error().fault == Fault::TooLarge) co_return read;
  // A cut is no outage yet: another API server may go on from here, and spare a fleet its lists.
  log::debug("watching {}: {}", path_, read.error().message);
  co_return {};
}

Result<> Watch::applyEvent(std::string_view line) {
  // Cleared first, so that any failure here leads to a new list and not to the same event again.
  version_.clear();
  TRY_ASSIGN(json::Value event, json::parse(line));
  if (dropsManagedFields_) json::remove(event, {"/object/metadata/managedFields"});
  const std::string type = json::text(event, "/type");
  const json::Value& object = json::at(event, "/object");
  if (type == "ERROR") {
    retryAfter_ = pauseOf(json::number(object, "/details/retryAfterSeconds"));
    return fail(Fault::Unavailable, "{}", json::text(object, "/message"));
  }
  if (type != "BOOKMARK") report(object, type == "DELETED");
  version_ = json::text(object, "/metadata/resourceVersion");
  return {};
}

void Watch::report(const json::Value& object, bool deleted) {
  const std::string key = keyOf(object);
  if (deleted) {
    keys_.erase(key);
  } else {
    keys_.insert(key);
  }
  observer_({key, deleted ? nullptr : &object, versionOf(object), deleted ? &object : nullptr});
}

}  // namespace postern::kube
