#include "nodes/approval/host/inspection.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <future>

#include "base/file.h"
#include "base/text.h"
#include "nodes/approval/host/checks.h"
#include "nodes/approval/host/privilege.h"

namespace postern::host {
namespace {

// Room for 20,000 addresses, twice.
constexpr size_t kLargestRequest = size_t{2} << 20;
constexpr size_t kMostChecks = 256;
constexpr Duration kTimeForRequest = 1min;

Result<> report(std::string_view status, std::string_view detail) {
  const json::Object line{{"status", status}, {"detail", printable(detail, kLongestDetail)}};
  return writeAll(STDOUT_FILENO, json::serialize(line) + "\n");
}

// The caller may keep its end open, so the line's end is the request's.
Result<std::string> readRequestLine() {
  const auto deadline = Clock::now() + kTimeForRequest;
  std::string line;
  for (std::array<char, 8192> chunk{}; line.size() <= kLargestRequest;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    pollfd input{STDIN_FILENO, POLLIN};
    if (left <= 0s || ::poll(&input, 1, static_cast<int>(left.count())) == 0) {
      return fail(Fault::Timeout, "it did not come within {}", formatDuration(kTimeForRequest));
    }
    const ssize_t count = ::read(STDIN_FILENO, chunk.data(), chunk.size());
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (count < 0) return fail(Fault::Broken, "{}", describeErrno(errno));
    const std::string_view part(chunk.data(), static_cast<size_t>(count));
    line += part.substr(0, part.find('\n'));
    if (part.empty() || part.contains('\n')) return line;
  }
  return fail(Fault::TooLarge, "it is longer than {} bytes", kLargestRequest);
}

Result<json::Array> readChecks() {
  TRY_ASSIGN(const std::string line, readRequestLine());
  TRY_ASSIGN(const json::Value request, json::parse(line));
  const json::Array* checks = json::at(request, "/checks").if_array();
  if (checks == nullptr) return fail(Fault::Invalid, "it must be {{\"checks\":[...]}}");
  if (checks->size() > kMostChecks) {
    return fail(Fault::TooLarge, "it has more than {} checks", kMostChecks);
  }
  return *checks;
}

// Before the request is read, so that nothing of the caller's is parsed with privilege.
Result<CheckEnvironment> takeEnvironment(const InspectionOptions& options) {
  CheckEnvironment environment{.wayToRoot = "run it as root", .blackHole = options.blackHole};
  if (!options.kubeletKubeconfig.empty()) {
    environment.agentsKubelet = kube::Kubeconfig::load(options.kubeletKubeconfig);
    environment.wayToRoot = "use --ssh, or run the node's agent as root with --privileged-checks";
  }
  if (options.isUnprivileged) TRY(dropPrivilege());
  environment.isRoot = ::geteuid() == 0;
  return environment;
}

// What the checks so far allow of the next.
class Progress {
 public:
  // Nothing if it may run.
  [[nodiscard]] std::string_view whySkipped(const Check& check) const {
    if (!whyStopped_.empty()) return whyStopped_;
    if (!check.changesHost()) return {};
    if (!isIdentified_) return "it changes the host, and no identity check has passed";
    if (hasFailed_) return "it changes the host, and an earlier check failed";
    return check.whyNeedless();
  }

  void note(const Check& check, bool passed) {
    hasFailed_ |= !passed;
    if (!check.provesIdentity()) return;
    isIdentified_ = passed;
    if (!passed) stop("the identity check failed");
  }

  void stop(std::string_view why) { whyStopped_ = why; }

 private:
  bool isIdentified_ = false;
  bool hasFailed_ = false;
  std::string_view whyStopped_;
};

Result<> runChecks(const json::Array& entries, const CheckEnvironment& environment) {
  Progress progress;
  // A system call on a dead mount cannot be cancelled, so each check has a thread to leave behind.
  std::future<Result<std::string>> running;
  Result<> reported;
  for (const json::Value& entry : entries) {
    if (!reported) break;
    const Check check(entry);
    if (const std::string_view why = progress.whySkipped(check); !why.empty()) {
      reported = report("skipped", why);
      continue;
    }
    running =
        std::async(std::launch::async, [check, &environment] { return check.run(environment); });
    const bool ended = running.wait_for(check.timeLimit()) == std::future_status::ready;
    const Result<std::string> seen =
        ended ? running.get()
              : fail(Fault::Timeout, "it timed out after {}", formatDuration(check.timeLimit()));
    progress.note(check, seen.has_value());
    if (!ended) progress.stop("an earlier check is stuck");
    reported = seen ? report("passed", *seen) : report("failed", seen.error().message);
  }
  if (running.valid()) std::_Exit(reported ? EXIT_SUCCESS : EXIT_FAILURE);
  return reported;
}

// Through an agent, only standard output reaches the caller.
Result<> refuse(const Error& error) {
  TRY(report("failed", error.message));
  return fail(error);
}

}  // namespace

Result<> inspect(const InspectionOptions& options) {
  const Result<CheckEnvironment> environment = takeEnvironment(options);
  if (!environment) return refuse(environment.error());
  const Result<json::Array> checks = readChecks();
  if (!checks) return refuse(checks.error().within("reading the request").error());
  return runChecks(*checks, *environment);
}

}  // namespace postern::host
