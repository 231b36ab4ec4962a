#include "nodes/approval/probe/dial.h"

#include <algorithm>
#include <span>

#include "async/concurrency.h"
#include "base/text.h"
#include "net/socket.h"

namespace postern::probe {
namespace {

constexpr Duration kGatePeriod = 100ms;
constexpr Duration kGateDialLimit = 500ms;
// One lost packet is not a policy.
constexpr int kFailuresThatCloseTheGate = 3;

constexpr Duration kDialLimit = 1s;
constexpr Duration kPauseBetweenRounds = 200ms;
// Well within the usual limit of 1,024 open files.
constexpr size_t kDialsAtOnce = 256;

struct Finding {
  const char* kind;
  Target target;
  bool connected = false;
  std::string error;
};

Task<Result<>> connectOnce(Target target, Duration limit) {
  CO_TRY(co_await withTimeout(limit, "the dial", Socket::connect(target.ip, target.port)));
  co_return {};
}

// Only a dial that connects can end the wait, so a gate that is closed is always found so.
Task<json::Object> watchGate(Target gate, Duration wait) {
  const Clock::time_point start = Clock::now();
  Duration open{};
  int failures = 0;
  for (;;) {
    const Clock::time_point next = Clock::now() + kGatePeriod;
    if (co_await connectOnce(gate, kGateDialLimit)) {
      open = Clock::now() - start;
      failures = 0;
    } else {
      ++failures;
    }
    if (failures == kFailuresThatCloseTheGate || open >= wait) break;
    co_await sleepFor(std::max(next - Clock::now(), Duration::zero()));
  }
  co_return json::Object{
      {"kind", "gate"},
      {"target", gate.text()},
      {"closed", failures > 0},
      {"openMilliseconds", std::chrono::ceil<std::chrono::milliseconds>(open).count()}};
}

// Several of these share one queue.
Task<> dialFrom(std::span<Finding>& queue) {
  while (!queue.empty()) {
    Finding& finding = queue.front();
    queue = queue.subspan(1);
    if (finding.connected) continue;
    const auto outcome = co_await connectOnce(finding.target, kDialLimit);
    finding.connected = outcome.has_value();
    finding.error = outcome ? "" : outcome.error().message;
  }
}

// One try for each that has not connected yet. Returns whether all now have.
Task<bool> dialRound(std::vector<Finding>& findings) {
  std::span<Finding> queue = findings;
  TaskSet dialers;
  while (!queue.empty() && dialers.size() < kDialsAtOnce) dialers.spawn(dialFrom(queue));
  co_await dialers.untilEmpty();
  co_return std::ranges::all_of(findings, &Finding::connected);
}

void addFindings(std::vector<Finding>& findings, const char* kind,
                 const std::vector<Target>& targets) {
  for (const Target& target : targets) findings.push_back({kind, target});
}

Result<> reportEach(const std::vector<Finding>& findings, const Report& report) {
  for (const Finding& finding : findings) {
    TRY(report({{"kind", finding.kind},
                {"target", finding.target.text()},
                {"connected", finding.connected},
                {"error", finding.error}}));
  }
  return {};
}

Task<Result<>> dialTargets(const Plan& plan, const Report& report) {
  std::vector<Finding> open;
  addFindings(open, "open", plan.open);
  const Clock::time_point deadline = Clock::now() + plan.wait;
  while (!co_await dialRound(open) && Clock::now() < deadline) {
    co_await sleepFor(kPauseBetweenRounds);
  }
  CO_TRY(reportEach(open, report));

  std::vector<Finding> others;
  addFindings(others, "control", plan.control);
  addFindings(others, "closed", plan.closed);
  if (!co_await dialRound(others)) {
    co_await sleepFor(kPauseBetweenRounds);
    co_await dialRound(others);
  }
  co_return reportEach(others, report);
}

}  // namespace

Result<Target> Target::parse(const std::string& text) {
  const auto address = HostPort::parse(text);
  const auto ip = address ? address->ip() : std::nullopt;
  if (ip && address->port != 0) return Target{*ip, address->port};
  return fail(Fault::Invalid, "\"{}\" is not IP:PORT; names are not looked up",
              printable(text, 80));
}

Task<Result<>> dial(Plan plan, Report report) {
  bool mayDial = true;
  if (plan.gate) {
    const json::Object gate = co_await watchGate(*plan.gate, plan.wait);
    CO_TRY(report(gate));
    mayDial = gate.at("closed").get_bool();
  }
  if (mayDial) CO_TRY(co_await dialTargets(plan, report));
  co_return report({{"kind", "done"}});
}

}  // namespace postern::probe
