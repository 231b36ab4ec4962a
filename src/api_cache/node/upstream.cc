#include "api_cache/node/upstream.h"

#include <utility>

#include "base/scope_exit.h"
#include "kube/status.h"
#include "net/gzip.h"

namespace postern::api_cache {
namespace {

// A tunnel is often replaced within this, and an agent that starts online has its first.
constexpr Duration kTimeToAwaitLink = 3s;
constexpr Duration kTimeToAwaitOthersList = 10s;

class Resumed final : public Source {
 public:
  Resumed(std::string_view first, std::unique_ptr<Source> rest)
      : first_(first), rest_(std::move(rest)) {}

  Task<Result<Bytes>> read() override {
    if (!first_.empty()) co_return std::exchange(first_, {});
    co_return co_await rest_->read();
  }

 private:
  Bytes first_;
  std::unique_ptr<Source> rest_;
};

}  // namespace

void Upstream::bypassChannels(bool bypasses) {
  bypasses_ = bypasses;
  link_.changed().notify();
}

Task<> Upstream::untilOnline() {
  while (!isOnline()) co_await link_.changed().wait();
}

Task<Result<http::Response>> Upstream::send(Credentials credentials, http::Request request) {
  if (const Duration left = link_.lastUp() + kTimeToAwaitLink - Clock::now(); left > 0s)
    co_await race(untilOnline(), sleepFor(left));
  if (!isOnline()) co_return fail(Fault::Unreachable, "the node has no link to a server");
  const bool fits = !request.isUpgrade() && credentials.text.size() <= kLargestCredentials;
  auto response =
      co_await (fits && !bypasses_ ? link_.send(std::move(credentials), std::move(request))
                                   : sendDirectly_(std::move(credentials), std::move(request)));
  if (response || response.error().fault == Fault::Busy ||
      response.error().fault == Fault::Unauthenticated)
    co_return response ? *std::move(response) : kube::statusResponse(response.error());
  co_return response;
}

// A node's programs list the same things at the same moment. In turn, the later ones cost little.
Task<Result<Upstream::Answer>> Upstream::fetch(const Question& question,
                                               const http::Headers& headers) {
  const bool takesDelta =
      question.info.verb == "list" && mayBeCompressed(question.info) &&
      encodingOf(question.accept.substr(0, question.accept.find(','))) == Encoding::Protobuf;
  if (!takesDelta || bypasses_) co_return co_await fetchWith(question, headers, {});
  const std::string resource = question.resourcePrefix();
  const auto deadline = Clock::now() + kTimeToAwaitOthersList;
  while (listing_.contains(resource) && Clock::now() < deadline)
    co_await untilNotified(listed_, deadline - Clock::now());
  listing_.insert(resource);
  const ScopeExit leave([&] {
    listing_.erase(resource);
    listed_.notify();
  });
  const std::vector<SharedItem> items = store_.itemsOf(resource);
  std::vector<HeldItem> held;
  held.reserve(items.size());
  for (const SharedItem& item : items) held.push_back({item->digest, item->bytes});
  auto answer = co_await fetchWith(question, headers, held);
  if (answer || held.empty() || !isOnline()) co_return answer;
  co_return co_await fetchWith(question, headers, {});
}

Task<Result<Upstream::Answer>> Upstream::fetchWith(const Question& question,
                                                   const http::Headers& headers,
                                                   const std::vector<HeldItem>& held) {
  http::Request request{.target = question.target, .headers = headers};
  request.headers.remove("accept-encoding");
  if (!mayBeCompressed(question.info)) request.headers.add("accept-encoding", "gzip");
  if (!held.empty()) request.headers.add(kDeltaHeader, describeHeld(held));
  CO_TRY_ASSIGN(http::Response response,
                co_await send(question.caller.credentials, std::move(request)));
  CO_TRY_ASSIGN(Answer answer, co_await readAnswer(question, std::move(response)));
  if (!answer.response.headers.has(kDeltaHeader)) co_return answer;
  answer.response.headers.remove(kDeltaHeader);
  CO_TRY_ASSIGN(answer.body, applyDelta(answer.body.value_or(""), held, kLargestAnswer));
  if (!question.mayHold(answer.body->size()))
    co_return fail(Fault::Busy, "the list takes too much room");
  co_return answer;
}

Task<Result<Upstream::Answer>> readAnswer(const Question& question, http::Response response) {
  response.headers.remove("content-length");
  if (response.body && response.headers.lists("content-encoding", "gzip")) {
    response.body = gunzipped(std::move(response.body));
    response.headers.remove("content-encoding");
  }
  std::string body;
  while (response.body && body.size() <= kLargestAnswer && question.mayHold(body.size())) {
    CO_TRY_ASSIGN(const Bytes more, co_await response.body->read());
    if (more.empty()) response.body.reset();
    body += more.view();
  }
  if (!response.body) co_return Upstream::Answer{std::move(response), std::move(body)};
  response.body = std::make_unique<Resumed>(body, std::move(response.body));
  co_return Upstream::Answer{std::move(response)};
}

}  // namespace postern::api_cache
