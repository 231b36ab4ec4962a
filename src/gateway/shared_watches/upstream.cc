#include "gateway/shared_watches/upstream.h"

#include <optional>
#include <utility>

#include "async/concurrency.h"
#include "base/encoding.h"
#include "kube/cache/event_reader.h"
#include "kube/status.h"

namespace postern::gateway::shared_watches {
namespace {

namespace cache = kube::cache;

// A page is taken apart on a loop.
constexpr int kItemsOnPage = 1000;
constexpr Duration kTimeToAnswer = 30s;

std::unexpected<Error> noRoom() {
  return fail(Fault::TooLarge, "shared watches are at their limit of {} MiB", Memory::kMost >> 20);
}

cache::Encoding encodingIn(const http::Response& response) {
  return cache::encodingOf(response.headers.get("content-type")).value_or(cache::Encoding::Json);
}

}  // namespace

Task<Result<http::Response>> Upstream::get(std::string query) {
  http::Request request{.target =
                            fmt::format("{}?{}&{}", question_.path, question_.selectors, query)};
  if (!question_.accept.empty()) request.headers.add("accept", question_.accept);
  CO_TRY_ASSIGN(http::Response response,
                co_await withTimeout(kTimeToAnswer, "the request", api_.send(std::move(request))));
  if (response.status != 200) {
    const auto body = co_await http::readBody(response.body, http::kSmallMessage);
    co_return fail(kube::errorIn(response, body.value_or("")));
  }
  if (!cache::encodingOf(response.headers.get("content-type")))
    co_return fail(Fault::Invalid, "the answer is neither JSON nor protobuf");
  if (!response.body) response.body = sourceOf("");
  co_return response;
}

Task<Result<Upstream::Listed>> Upstream::list() {
  Listed listed;
  std::string cursor;
  for (int size = kItemsOnPage;;) {
    CO_TRY_ASSIGN(const http::Response response,
                  co_await get(fmt::format("limit={}&continue={}", size, percentEncode(cursor))));
    const auto body = co_await withTimeout(kTimeToAnswer, "the list",
                                           readAll(*response.body, cache::kLargestAnswer));
    if (!body && body.error().fault == Fault::TooLarge && size >= 10) {
      size /= 10;
      continue;
    }
    if (!body) co_return fail(body.error());
    if (!memory_.hasRoomForNew(body->size())) co_return noRoom();
    CO_TRY_ASSIGN(cache::List page, cache::List::parse(encodingIn(response), *body));
    if (page.version == 0) co_return fail(Fault::Invalid, "its resourceVersion is no number");
    listed.warnings = response.headers.all("warning");
    listed.collection.type = page.type;
    listed.collection.version = page.version;
    for (cache::Object& item : page.items) {
      const std::string key = item.key;
      listed.collection.items[key] = memory_.items.share(std::move(item));
    }
    cursor = page.next;
    if (cursor.empty()) co_return listed;
  }
}

Task<Result<http::Response>> Upstream::watch(uint64_t after, Duration length) {
  return get(fmt::format("watch=1&allowWatchBookmarks=true&resourceVersion={}&timeoutSeconds={}",
                         after, length / 1s));
}

Task<Result<>> Upstream::follow(http::Response watch, Observer observer) {
  const cache::Encoding encoding = encodingIn(watch);
  for (cache::EventReader frames(encoding);;) {
    CO_TRY_ASSIGN(const std::string_view frame, frames.takeFrame());
    if (frame.empty()) {
      CO_TRY_ASSIGN(const Bytes bytes, co_await watch.body->read());
      if (bytes.empty()) co_return {};
      frames.add(bytes.view());
      continue;
    }
    CO_TRY_ASSIGN(cache::Event event, cache::Event::parse(encoding, frame));
    if (event.verb != "ERROR" && event.document.object.version == 0)
      co_return fail(Fault::Invalid, "an event's resourceVersion is no number");
    if (!observer(std::move(event), frame)) co_return {};
  }
}

Task<Result<SharedSnapshot>> Upstream::streamList() {
  CO_TRY_ASSIGN(http::Response response,
                co_await get("watch=1&allowWatchBookmarks=true&sendInitialEvents=true&"
                             "resourceVersionMatch=NotOlderThan"));
  std::string frames;
  Result<uint64_t> version = fail(Fault::Invalid, "the API server gives no streaming list");
  const auto add = [&](const cache::Event& event, std::string_view frame) {
    const bool fits = memory_.hasRoomForSnapshot(frames.size() + frame.size());
    if (!fits) version = noRoom();
    if (!fits || event.verb == "ERROR") return false;
    frames += frame;
    if (event.endsInitialEvents()) version = event.document.object.version;
    return !version;
  };
  CO_TRY(co_await withTimeout(kTimeToAnswer, "the list", follow(std::move(response), add)));
  CO_TRY(version);
  co_return std::make_shared<const Snapshot>(memory_, *version, std::move(frames));
}

}  // namespace postern::gateway::shared_watches
