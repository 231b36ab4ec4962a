#include "reflector.h"

#include <random>
#include <utility>

#include "async/loop.h"
#include "base/scope_exit.h"
#include "kube/cache/event_reader.h"
#include "kube/status.h"

namespace postern::swarm {
namespace {

using kube::cache::Event;
using kube::cache::List;

constexpr Duration kTimeToForgetFailures = 2min;
// A watch that ends sooner with no event counts as failed.
constexpr Duration kShortestWatch = 1s;

int secondsToWatch() {
  thread_local std::minstd_rand random(std::random_device{}());
  return std::uniform_int_distribution(300, 599)(random);
}

}  // namespace

Reflector::Reflector(const kube::Api::Sender& send, std::string_view path, std::string selectors,
                     kube::cache::Encoding encoding, Tally& tally)
    : send_(send),
      path_(path),
      selectors_(std::move(selectors)),
      encoding_(encoding),
      tally_(tally) {
  enterTally();
}

Reflector::~Reflector() { leaveTally(); }

Task<> Reflector::run() {
  for (;; co_await backOff()) {
    for (Result<> going = co_await list(); going;) going = co_await watch();
  }
}

Task<Result<http::Response>> Reflector::get(std::string_view query) {
  http::Request request{.target = fmt::format("{}?{}{}", path_, selectors_, query)};
  request.headers.add("accept", fmt::format("{}, */*", contentTypeOf(encoding_)));
  request.headers.add("user-agent", "postern-swarm");
  return send_(std::move(request));
}

// The first takes any version, and a later one any that is no older than the last.
Task<Result<>> Reflector::list() {
  std::string query = fmt::format("resourceVersion={}", version_);
  if (version_ == 0) query.insert(0, "limit=500&");
  if (isVersionUnavailable_) query.clear();
  CO_TRY_ASSIGN(const http::Response response, co_await get(query));
  // The second is for a version that is too new.
  if (response.status == 410 || response.status == 504) isVersionUnavailable_ = true;
  if (response.status != 200) co_return fail(kube::errorIn(response, ""));
  CO_TRY_ASSIGN(const std::string body,
                co_await http::readBody(response.body, kube::cache::kLargestAnswer));
  CO_TRY_ASSIGN(const List listed, List::parse(encoding_, body));
  for (const auto& item : listed.items) noteObject(item.version);
  version_ = listed.version;
  isVersionUnavailable_ = false;
  ++tally_.lists;
  co_return {};
}

Task<Result<>> Reflector::watch() {
  const int seconds = secondsToWatch();
  const auto response = co_await get(fmt::format(
      "allowWatchBookmarks=true&resourceVersion={}&timeout={}m{}s&timeoutSeconds={}&watch=true",
      version_, seconds / 60, seconds % 60, seconds));
  if (response ? response->status == 429 : response.error().fault == Fault::Unreachable) {
    co_await backOff();
    co_return {};
  }
  if (!response) co_return fail(response.error());
  if (response->status != 200 || !response->body) co_return fail(kube::errorIn(*response, ""));
  const auto began = Clock::now();
  const uint64_t from = version_;
  CO_TRY(co_await readEvents(*response->body));
  if (version_ == from && Clock::now() - began < kShortestWatch)
    co_return fail(Fault::Broken, "the watch ended at once");
  co_return {};
}

// A cut is no failure, as in client-go.
Task<Result<>> Reflector::readEvents(Source& body) {
  ++tally_.watches;
  const ScopeExit uncount([this] { --tally_.watches; });
  for (kube::cache::EventReader reader(encoding_);;) {
    const Result<Bytes> more = co_await body.read();
    if (!more || more->empty()) co_return {};
    reader.add(more->view());
    for (;;) {
      CO_TRY_ASSIGN(const std::string_view frame, reader.takeFrame());
      if (frame.empty()) break;
      CO_TRY(apply(frame));
    }
  }
}

Result<> Reflector::apply(std::string_view frame) {
  TRY_ASSIGN(const Event event, Event::parse(encoding_, frame));
  if (event.verb == "ERROR") return fail(Fault::Broken, "the watch cannot go on");
  const uint64_t version = event.document.object.version;
  if (event.verb != "BOOKMARK") {
    if (version <= version_) ++tally_.misordered;
    noteObject(version);
  }
  version_ = version;
  return {};
}

Task<> Reflector::backOff() {
  if (Clock::now() - lastBackOff_ > kTimeToForgetFailures) backoff_.reset();
  lastBackOff_ = Clock::now();
  return sleepFor(backoff_.next());
}

void Reflector::noteObject(uint64_t version) {
  if (version <= newestObject_) return;
  leaveTally();
  newestObject_ = version;
  enterTally();
}

void Reflector::enterTally() {
  if (path_ == kServicesPath) ++tally_.serviceWatchersByVersion[newestObject_];
}

void Reflector::leaveTally() {
  if (path_ == kServicesPath && --tally_.serviceWatchersByVersion[newestObject_] == 0)
    tally_.serviceWatchersByVersion.erase(newestObject_);
}

}  // namespace postern::swarm
