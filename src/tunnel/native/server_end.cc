#include "tunnel/native/server_end.h"

#include "async/concurrency.h"
#include "base/scope_exit.h"
#include "base/text.h"
#include "kube/status.h"
#include "net/http/http2_exchange.h"
#include "tunnel/clock_skew.h"
#include "tunnel/native/link_watch.h"

namespace postern::tunnel::native {
namespace {

// The agent suspects a link sooner. By now it has had time to open another tunnel, if it can.
constexpr Duration kPatienceWithStall = 3s;

Task<Result<>> untilSettings(http::Http2Session& session) {
  while (!session.ownSettingOfPeer()) co_await session.progressed().wait();
  co_return {};
}

}  // namespace

Task<Result<>> ServerEnd::untilIntroduced() {
  return withTimeout(kLimits.silence, "waiting for the agent's settings", untilSettings(session_));
}

void ServerEnd::watchForStalls(std::function<void(bool isStalled)> report) {
  background_.spawn(watchLink(session_, &http::Http2Session::foregroundStreamCount,
                              kPatienceWithStall, [this, tell = std::move(report)](bool isStalled) {
                                tell(isStalled);
                                if (isStalled) stalled_.notify();
                              }));
}

Task<> ServerEnd::sendHello(std::string hello) {
  http::Request request{.method = "POST", .target = std::string(kHelloPath), .authority = "agent"};
  request.setBody("application/json", hello);
  const auto answer = co_await withTimeout(
      kLimits.silence, "it",
      kube::bodyOfSuccess(http::exchangeHttp2(session_, std::move(request)), kLargestMessage));
  if (!answer) hangUp("greeting the agent: " + answer.error().message);
  if (answer && reportVersion_)
    std::exchange(reportVersion_,
                  {})(json::text(json::parse(*answer).value_or(nullptr), "/version"));
}

void ServerEnd::watchAgent(std::function<void(std::string)> version,
                           std::function<void(std::chrono::seconds)> clockAhead) {
  reportVersion_ = std::move(version);
  background_.spawn(watchClock(std::move(clockAhead)));
}

Task<> ServerEnd::watchClock(std::function<void(std::chrono::seconds)> report) {
  for (std::chrono::seconds told{};; co_await session_.progressed().wait()) {
    const std::chrono::seconds ahead = session_.clockOfPeerAhead();
    const bool isRight = std::chrono::abs(ahead) < kNoticeableSkew;
    if (isRight ? told == 0s : std::chrono::abs(ahead - told) < kNoticeableSkew) continue;
    report(told = isRight ? 0s : ahead);
    co_await sleepFor(5s);  // Or an agent could keep the control loop busy.
  }
}

Task<> ServerEnd::carryPackets(CarryPackets carry) {
  const http::Headers headers{{"capsule-protocol", "?1"}};
  const auto opened = session_.open({"POST", kPacketsPath, "agent", headers}, /*last=*/false);
  if (!opened) co_return;
  packets_ = opened->get();
  const ScopeExit close([this] { packets_ = nullptr; });
  http::Http2Stream& stream = **opened;
  if (!co_await stream.untilHead() || stream.takeHead().get(":status") != "200") co_return;
  const Result<> carried = co_await carry(stream);
  if (!carried && carried.error().fault == Fault::Invalid)
    hangUp("on the packet stream: " + carried.error().message);
}

Task<Result<ServerEnd::Channel>> ServerEnd::openChannel(std::string_view path) {
  CO_TRY_ASSIGN(auto stream, session_.open({"POST", path, "agent", {}}, /*last=*/false));
  stream->moveToBackground();
  CO_TRY(co_await stream->untilHead());
  http::Headers head = stream->takeHead();
  const int status = parseNumber<int>(head.get(":status")).value_or(0);
  if (status != 200) co_return fail(http::faultOf(status), "the agent answered {}", status);
  co_return Channel{std::move(stream), std::move(head)};
}

Task<DialResult> ServerEnd::dialTagged(HostPort target, StreamTag tag) {
  http::Request request{.method = "CONNECT", .target = target.text()};
  addTag(request.headers, tag);
  auto answer = co_await Unless(stalled_, http::exchangeHttp2(session_, std::move(request)));
  if (!answer) co_return fail(Fault::Broken, "{}", kStalledLink);
  CO_TRY_ASSIGN(http::Response response, *std::move(answer));
  if (response.switched) co_return std::move(response.switched);
  const auto body = co_await http::readBody(response.body, kLargestMessage);
  const Error refusal = kube::errorIn(response, body.value_or(""));
  // An agent may choose its words, but not make the server answer 401, say.
  const bool fitting = refusal.fault == Fault::Forbidden || refusal.fault == Fault::Timeout ||
                       (tag.resumes && refusal.fault == Fault::NotFound);
  co_return fail(fitting ? refusal : refusal.as(Fault::Unreachable));
}

Dialer::Health ServerEnd::health() const {
  const uint64_t packets = packets_ != nullptr ? packets_->carried() : 0;
  return {session_.foregroundStreamCount() - (packets_ != nullptr ? 1 : 0),
          session_.roundTrip(),
          {session_.transport().ipBytes(), session_.dataCarried() - packets, packets,
           session_.backgroundCarried()}};
}

}  // namespace postern::tunnel::native
