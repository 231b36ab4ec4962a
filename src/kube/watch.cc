#include "kube/watch.h"

#include "base/encoding.h"
#include "base/log.h"
#include "base/scope_exit.h"
#include "io/lines.h"
#include "kube/status.h"

namespace postern::kube {
namespace {

// Small pages, since a page is parsed on a loop.
constexpr int kPageSize = 256;
constexpr auto kWatchLength = 300s;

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
  std::string lastComplaint;
  for (;;) {
    const auto start = Clock::now();
    Result<> outcome;
    if (version_.empty()) outcome = co_await list();
    if (outcome && version_.empty()) {
      co_await sleepFor(kWatchLength);  // The cluster has no such collection.
    } else if (outcome) {
      outcome = co_await withTimeout(kWatchLength + 30s, "the watch", follow());
    }
    if (Clock::now() - start > 10s) {
      backoff.reset();
      lastComplaint.clear();
    }
    if (!outcome && outcome.error().message != lastComplaint) {
      lastComplaint = outcome.error().message;
      log::warning("watching {}: {}", path_, lastComplaint);
    }
    co_await sleepFor(backoff.next());
  }
}

Task<> Watch::untilListed() {
  while (!listed_) co_await listing_.wait();
}

Duration Watch::staleness() const {
  const auto now = Clock::now();
  return now - std::min(now, currentUntil_.load());
}

Task<Result<json::Value>> Watch::fetchPage(std::string cursor) {
  for (int size = kPageSize;; size /= 4) {
    auto page = co_await api_.get(
        fmt::format("{}?limit={}&continue={}{}", path_, size, percentEncode(cursor), selector_));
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
  http::Request request{
      .target =
          fmt::format("{}?watch=1&allowWatchBookmarks=1&timeoutSeconds={}&resourceVersion={}{}",
                      path_, kWatchLength.count(), percentEncode(version_), selector_)};
  CO_TRY_ASSIGN(const http::Response response, co_await api_.send(std::move(request)));
  if (response.status != 200) {
    if (response.status == 410) version_.clear();
    const auto body = co_await http::readBody(response.body, kLargestReply);
    co_return fail(errorIn(response, body.value_or("")));
  }
  currentUntil_ = Clock::time_point::max();
  const ScopeExit ended([this] { currentUntil_ = Clock::now(); });
  if (!response.body) co_return {};
  const Result<> read = co_await forEachLine(*response.body, kLargestReply,
                                             std::bind_front(&Watch::applyEvent, this));
  if (!read && read.error().fault == Fault::TooLarge) version_.clear();
  co_return read;
}

Result<> Watch::applyEvent(std::string_view line) {
  // Cleared first, so that any failure here leads to a new list and not to the same event again.
  version_.clear();
  TRY_ASSIGN(const json::Value event, json::parse(line));
  const std::string type = json::text(event, "/type");
  const json::Value& object = json::at(event, "/object");
  if (type == "ERROR") return fail(Fault::Unavailable, "{}", json::text(object, "/message"));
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
  observer_({key, deleted ? nullptr : &object, versionOf(object)});
}

}  // namespace postern::kube
