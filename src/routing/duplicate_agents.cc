#include "routing/duplicate_agents.h"

#include "base/log.h"
#include "tunnel/native/agent_end.h"

namespace postern::routing {
namespace {

// What an agent that reconnects after a dead link loses. A slower answer still counts, later.
constexpr Duration kTimeForFirstAnswer = 1s;
// An agent tries several servers at once, and closes the spare tunnels when one is accepted.
constexpr Duration kTimeToCloseSpare = 250ms;
constexpr Duration kTimeToAskAgain = 5s;
// Longer than a dead link lasts, or by default an agent's drain.
constexpr Duration kLongestOverlap = tunnel::kLongestSilence + 5s;

enum class TunnelUse : uint8_t { InUse, GivenUp, Unknown };

Task<TunnelUse> askIfInUse(tunnel::Tunnel& tunnel, const std::string& node, Duration patience) {
  const tunnel::StreamTag question{std::string(tunnel::native::kInUseQuestion), /*resumes=*/true};
  const HostPort anyPort{node, 1};
  const auto answer = co_await withTimeout(patience, "asking", tunnel.dial(anyPort, question));
  if (answer) co_return TunnelUse::InUse;
  co_return answer.error().fault == Fault::NotFound ? TunnelUse::Unknown : TunnelUse::GivenUp;
}

void noteDuplicate(SharedDirectory& shared, const std::string& node, const std::string& warning) {
  shared.change(
      [node, warning](Directory& directory) { directory.agents.noteDuplicate(node, warning); });
}

Task<Error> refuseDuplicate(SharedDirectory& directory, const std::string& node,
                            const tunnel::Tunnel& first, const HostPort& second) {
  co_await sleepFor(kTimeToCloseSpare);
  noteDuplicate(directory, node,
                fmt::format("a second agent with its key was refused at {}, from {}",
                            formatTime(wallNow()), second.text()));
  co_return Error{Fault::Conflict,
                  fmt::format("another agent is connected as node {}, from {}, with the same key; "
                              "a cloned machine must join under its own name, with an empty data "
                              "directory",
                              node, first.from().text())};
}

}  // namespace

Task<Result<>> vetNewAgent(SharedDirectory& directory, std::string node, HostPort from,
                           uint32_t instance) {
  const std::shared_ptr<tunnel::Tunnel> present = directory.read()->agentOf(node).value_or(nullptr);
  if (!present || (instance != 0 && present->instance == instance)) co_return {};
  if (co_await askIfInUse(*present, node, kTimeForFirstAnswer) != TunnelUse::InUse) co_return {};
  co_return fail(co_await refuseDuplicate(directory, node, *present, from));
}

Task<> checkOlderAgent(SharedDirectory& directory, std::string node,
                       std::shared_ptr<tunnel::Tunnel> accepted) {
  // For the announcement of a tunnel that another server accepted at the same moment.
  co_await sleepFor(kTimeForFirstAnswer);
  const std::shared_ptr<tunnel::Tunnel> older = directory.read()->agentBefore(node, *accepted);
  if (!older) co_return;
  TunnelUse use = co_await askIfInUse(*older, node, tunnel::kLongestSilence);
  // A busy agent may be slow to close a spare, and a clone may doubt its link for a while.
  while (use == TunnelUse::InUse &&
         co_await askIfInUse(*accepted, node, tunnel::kLongestSilence) == TunnelUse::GivenUp) {
    co_await sleepFor(kTimeToAskAgain);
    use = co_await askIfInUse(*older, node, tunnel::kLongestSilence);
  }
  if (use == TunnelUse::InUse) {
    const Error why = co_await refuseDuplicate(directory, node, *older, accepted->from());
    log::warning("ended a tunnel from {}: {}", accepted->from().text(), why.message);
    accepted->hangUp(why.message);
  }
  // An agent keeps its tunnel to a server that it has left.
  const bool hasMoved = older->holder && older->from().host == accepted->from().host;
  if (use != TunnelUse::Unknown || hasMoved) co_return;
  const std::string warning = fmt::format(
      "two agents with its key stay connected, from {} and {}; the second gets the new "
      "streams",
      older->from().text(), accepted->from().text());
  for (bool isLogged = false;; isLogged = true) {
    co_await sleepFor(kLongestOverlap);
    if (directory.read()->agentBefore(node, *accepted) != older) co_return;
    if (!isLogged) log::warning("node {}: {}", node, warning);
    noteDuplicate(directory, node, warning);
  }
}

}  // namespace postern::routing
