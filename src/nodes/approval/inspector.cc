#include "nodes/approval/inspector.h"

#include "base/text.h"
#include "net/lines.h"

namespace postern::approval {
namespace {

constexpr size_t kLongestAnswer = size_t{16} * 1024;

// The host is what is being judged, so whatever it says that is not a pass or a skip is a failure.
Check readAnswer(const std::string& name, std::string_view line) {
  const json::Value answer = json::parse(line).value_or(nullptr);
  const std::string status = json::text(answer, "/status");
  if (status.empty()) return {name, Status::Failed, "the host said: " + printable(line, 200)};
  const Status taken = status == "passed"    ? Status::Passed
                       : status == "skipped" ? Status::Skipped
                                             : Status::Failed;
  return {name, taken, readable(json::text(answer, "/detail"), 1024)};
}

Task<Result<>> converse(Run& run, const std::string& node, const std::vector<HostCheck>& checks,
                        size_t& answered, Report& report) {
  json::Array requests;
  for (const HostCheck& check : checks) requests.push_back(check.request);
  report.begin(checks.front().name);
  CO_TRY_ASSIGN(const auto stream, co_await run.openInspector(node));
  const std::string request = json::serialize(json::Object{{"checks", std::move(requests)}}) + "\n";
  // If this fails, the read says why.
  std::ignore = co_await stream->write(Bytes(request));
  co_return co_await forEachLine(*stream, kLongestAnswer, [&](std::string_view line) -> Result<> {
    if (answered == checks.size()) return fail(Fault::Invalid, "it said too much");
    report.add(readAnswer(checks[answered++].name, line));
    const bool isAnotherMachine = answered == 1 && report.checks().back().status != Status::Passed;
    if (isAnotherMachine) return fail(Fault::Forbidden, "the machine is not known to be this node");
    if (answered < checks.size()) report.begin(checks[answered].name);
    return {};
  });
}

}  // namespace

HostCheck identityOf(const Member& member) {
  return {"host identity",
          "the machine and boot ids must be its Node's",
          {{"kind", "identity"}, {"machineID", member.machineId}, {"bootID", member.bootId}}};
}

Task<> inspect(Run& run, std::string node, std::vector<HostCheck> checks, Report& report) {
  size_t answered = 0;
  const Result<> ended = co_await converse(run, node, checks, answered, report);
  for (; answered < checks.size(); ++answered) {
    const std::string why = ended ? "the host gave no answer" : ended.error().message;
    const bool isExplained = report.firstFailure() != nullptr;
    report.add({checks[answered].name, isExplained ? Status::Skipped : Status::Failed,
                isExplained ? "it did not run" : why});
  }
}

Task<Check> inspectOne(Run& run, const Member& member, HostCheck check) {
  Report answers;
  std::vector<HostCheck> checks{identityOf(member), check};
  co_await inspect(run, member.name, std::move(checks), answers);
  const Check* failure = answers.firstFailure();
  const Check& outcome = failure != nullptr ? *failure : answers.checks().back();
  co_return Check{check.name, outcome.status, outcome.detail};
}

}  // namespace postern::approval
