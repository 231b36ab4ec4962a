#include "async/concurrency.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "nodes/approval/probe/dial.h"
#include "nodes/approval/probe/echo.h"

namespace postern::cli {
namespace {

Task<Result<>> serveEcho(const Settings& settings) {
  constexpr size_t kLongestName = 253;  // As for a Node.
  CO_TRY_ASSIGN(const unsigned port, settings.number("port", 1, UINT16_MAX));
  const std::string name = validUtf8(settings.text("name"));
  if (name.size() > kLongestName) {
    co_return fail(Fault::Invalid, "--name may have at most {} bytes", kLongestName);
  }
  CO_TRY_ASSIGN(const auto listener, Listener::onTcp({"::", static_cast<uint16_t>(port)}));
  log::info("listening on {}", listener->address().text());
  co_await probe::echo(*listener, name);
  co_return {};
}

Result<> runProbeEcho(const Settings& settings) {
  return Loop().run(race(then<Result<>>(untilInterrupted(), {}), serveEcho(settings)));
}

Result<std::vector<probe::Target>> parseProbeTargets(const std::vector<std::string>& texts) {
  std::vector<probe::Target> targets;
  for (const std::string& text : texts) {
    TRY_ASSIGN(targets.emplace_back(), probe::Target::parse(text));
  }
  return targets;
}

Result<probe::Plan> probePlanFrom(const Settings& settings) {
  probe::Plan plan;
  if (settings.given("gate")) {
    TRY_ASSIGN(plan.gate, settings.parsed("gate", probe::Target::parse));
  }
  TRY_ASSIGN(plan.open, settings.parsedList("open", parseProbeTargets));
  TRY_ASSIGN(plan.control, settings.parsedList("control", parseProbeTargets));
  TRY_ASSIGN(plan.closed, settings.parsedList("closed", parseProbeTargets));
  TRY_ASSIGN(plan.wait, settings.parsed("wait", parseTimeLimit));
  const size_t count =
      plan.open.size() + plan.control.size() + plan.closed.size() + (plan.gate ? 1 : 0);
  if (count <= probe::Plan::kMostTargets) return plan;
  return fail(Fault::TooLarge, "{} targets are too many: give at most {}", count,
              probe::Plan::kMostTargets);
}

Result<> runProbeDial(const Settings& settings) {
  TRY_ASSIGN(probe::Plan plan, probePlanFrom(settings));
  const auto printLine = [](const json::Object& line) {
    return print(json::serialize(line) + "\n");
  };
  // A container's first process is deaf to any signal that it does not ask for.
  return Loop().run(race(then<Result<>>(untilInterrupted(), fail(Fault::Broken, "interrupted")),
                         probe::dial(std::move(plan), printLine)));
}

}  // namespace

std::vector<Command> probeCommands() {
  constexpr auto kList = Option::Kind::List;
  return {
      {"probe echo",
       "Answer each connection with a name and the caller's address",
       {},
       {{"port", "Port to listen on, at every address", "7000"}, {"name", "Name to answer with"}},
       runProbeEcho},
      {"probe dial",
       "Say which targets connect, in lines of JSON",
       {},
       {{"gate", "IP:PORT that must stop connecting before the others are dialled"},
        {"open", "IP:PORT to retry until it connects", "", kList},
        {"control", "IP:PORT to try twice, to show that it is up", "", kList},
        {"closed", "IP:PORT to try twice, to show that it is blocked", "", kList},
        {"wait", "How long to wait for the gate, and then for the open targets", "2m"}},
       runProbeDial}};
}

}  // namespace postern::cli
