#include "agent/redialer.h"

#include <algorithm>

#include "agent/in_turn.h"

namespace postern::agent {
namespace {

using Dialled = Redialer::Dialled;

// On a sound link, the usual dial is the only one.
constexpr Duration kHeadStartOfUsualDial = 250ms;
// At most, and at least half of it. TCP's own retries come seconds apart.
constexpr Duration kBetweenKnocks = 800ms;
// A longer round trip is left to the usual dial.
constexpr Duration kLifeOfKnock = 2s;
// The rest of the time to connect is the handshake's.
constexpr Duration kTimeToInsist = 10s;

bool isAnswer(const Dialled& dialled) {
  return dialled || dialled.error().cause == Cause::ConnectionRefused;
}

// The usual dial, which looks the name up, and beside it the knocks, which need no name server.
struct Knocks {
  Task<> dialAsUsual(Task<Dialled> dial) {
    Dialled dialled = co_await dial;
    if (!dialled) usualFailure = dialled.error();
    note(std::move(dialled));
  }

  Task<> keepKnocking(const Redialer::Dial& dial, HostPort address) {
    TaskSet open;
    co_await sleepFor(kHeadStartOfUsualDial);
    for (Backoff pace(kBetweenKnocks, kBetweenKnocks); !answer; co_await sleepFor(pace.next())) {
      open.spawn(knock(dial(address)));
    }
    co_await open.untilEmpty();
  }

  Task<> knock(Task<Dialled> dial) {
    note(co_await withTimeout(kLifeOfKnock, "it", std::move(dial)));
  }

  void note(Dialled dialled) {
    if (isAnswer(dialled) && !isConnected()) answer = std::move(dialled);
    changed.notify();
  }

  [[nodiscard]] bool isConnected() const { return answer && answer->has_value(); }

  // A refusal at the address is not the last word, since the name may now lead elsewhere.
  Task<> untilDecided() {
    while (!isConnected() && !(answer && usualFailure)) co_await changed.wait();
  }

  std::optional<Dialled> answer;
  std::optional<Error> usualFailure;
  Signal changed;
};

}  // namespace

Task<Result<>> Redialer::tryServers(std::vector<Server> servers, bool isUrgent, Open open) {
  isUrgent_ = isUrgent;
  hasAnswer_ = false;
  whyVoid_.reset();
  if (isUrgent) {
    const auto isLast = [this](const Server& one) { return one.url.authority == lastServer_; };
    std::ranges::rotate(servers, std::ranges::find_if(servers, isLast));
  }
  Attempt toServer = [&](size_t index) { return open(servers[index]); };
  co_return co_await race(tryInTurn(servers.size(), std::move(toServer)), failOnceVoid());
}

Task<Result<>> Redialer::failOnceVoid() {
  while (!whyVoid_) co_await voided_.wait();
  co_return fail(*whyVoid_);
}

Task<Dialled> Redialer::dial(HostPort server, HostPort firstHop) {
  const bool insists = isUrgent_ && server == lastServer_;
  Task<Dialled> dialling = insists ? insist(std::move(firstHop)) : dial_(std::move(firstHop));
  Dialled dialled = co_await dialling;
  hasAnswer_ = hasAnswer_ || isAnswer(dialled);
  if (insists && !hasAnswer_) startOver(dialled.error());
  co_return dialled;
}

Task<Dialled> Redialer::insist(HostPort firstHop) {
  Knocks knocks;
  TaskSet running;
  running.spawn(knocks.dialAsUsual(dial_(firstHop)));
  running.spawn(knocks.keepKnocking(dial_, lastAddress_));
  co_await race(knocks.untilDecided(), sleepFor(kTimeToInsist));
  if (knocks.answer) co_return *std::move(knocks.answer);
  if (knocks.usualFailure) co_return fail(*knocks.usualFailure);
  co_return fail(Fault::Unreachable, "dial {}: no answer in {}", firstHop.text(),
                 formatDuration(kTimeToInsist));
}

void Redialer::noteTunnel(HostPort server, HostPort address) {
  lastServer_ = std::move(server);
  lastAddress_ = std::move(address);
  if (!connectedSince_) connectedSince_ = Clock::now();
}

void Redialer::startOver(Error why) {
  whyVoid_ = std::move(why);
  voided_.notify();
}

Duration Redialer::nextPause(Duration sound) {
  const auto since = std::exchange(connectedSince_, std::nullopt);
  if (since && Clock::now() - *since >= sound) backoff_.reset();
  return std::exchange(whyVoid_, std::nullopt) ? 0s : backoff_.next();
}

}  // namespace postern::agent
