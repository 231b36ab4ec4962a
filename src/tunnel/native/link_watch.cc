#include "tunnel/native/link_watch.h"

#include <utility>

namespace postern::tunnel::native {
namespace {

// For so long after its streams' last byte, a tunnel counts as in use.
constexpr Duration kTimeInUse = 30s;
constexpr Duration kBetweenChecksInUse = 200ms;
constexpr Duration kBetweenIdleChecks = 1s;

Task<> watchWhileStreams(http::Http2Session& session, CountStreams count, Duration patience,
                         const std::function<void(bool)>& report) {
  Stream& link = session.transport();
  uint64_t carried = session.dataCarried();
  auto lastSound = Clock::now();
  auto lastUsed = session.foregroundStreamCount() > 0 ? lastSound : lastSound - kTimeInUse;
  bool isProbing = false;
  bool isReported = false;
  for (bool isInUse = true; (session.*count)() > 0 || isReported;) {
    co_await sleepFor(isInUse ? kBetweenChecksInUse : kBetweenIdleChecks);
    const auto now = Clock::now();
    if (std::exchange(carried, session.dataCarried()) != carried) lastUsed = now;
    isInUse = session.foregroundStreamCount() > 0 && now - lastUsed < kTimeInUse;
    // An end that only receives has no write that could go unanswered.
    if (std::exchange(isProbing, isInUse) != isInUse) link.probeWhenSilent(isInUse);

    if (!link.isStalled()) lastSound = now;
    const bool isStalled = now - lastSound > patience;
    if (std::exchange(isReported, isStalled) != isStalled) report(isStalled);
  }
  if (isProbing) link.probeWhenSilent(false);
}

}  // namespace

Task<> watchLink(http::Http2Session& session, CountStreams count, Duration patience,
                 std::function<void(bool isStalled)> report) {
  for (;;) {
    while ((session.*count)() == 0) co_await session.progressed().wait();
    co_await watchWhileStreams(session, count, patience, report);
  }
}

}  // namespace postern::tunnel::native
