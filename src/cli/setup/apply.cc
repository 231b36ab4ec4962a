#include "cli/setup/apply.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <optional>
#include <thread>
#include <utility>

#include "agent/node_files.h"
#include "async/concurrency.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/setup/progress.h"
#include "cli/setup/runtime.h"
#include "cli/setup/survey.h"
#include "kube/api.h"
#include "kube/kubeconfig.h"
#include "net/subprocess.h"
#include "nodes/approval/host/program.h"
#include "podnet/node/machine/machine.h"

namespace postern::setup {
namespace {

// More than systemd gives a unit to stop, and then to start.
constexpr Duration kTimeForCommand = 200s;
constexpr Duration kPollInterval = 500ms;
// A program that refuses its settings does so at once.
constexpr Duration kTimeToProveSteady = 3s;

Result<> outcomeOf(const std::error_code& problem) {
  if (!problem) return {};
  return fail(Fault::Internal, "{}", describeErrno(problem.value()));
}

Result<> makeOpenFolder(const std::string& path) {
  std::error_code problem;
  std::filesystem::create_directories(path, problem);
  return outcomeOf(problem);
}

// A file that the user has closed to others stays so.
Result<> writeKeepingMode(const std::string& path, std::string_view text) {
  struct stat status{};
  const mode_t mode = ::stat(path.c_str(), &status) == 0 ? status.st_mode & 0777 : 0644;
  TRY(makeOpenFolder(parentOf(path)));
  TRY(writeFile(path, text));
  ::chmod(path.c_str(), mode);
  return {};
}

// For the end of an error.
std::string lastWordsOf(const std::string& unit) {
  if (unit.empty()) return "";
  const std::string log = host::outputOf({"journalctl", "--quiet", "--output=cat", "--lines=1",
                                          "--unit", unit, "_TRANSPORT=stdout"})
                              .value_or("");
  const auto lines = splitList(log, '\n');
  if (lines.empty()) return fmt::format("; see `journalctl -u {}`", unit);
  return fmt::format("; `journalctl -u {}` ends: {}", unit, lines.back());
}

Result<> runCommand(const std::vector<std::string>& command) {
  const auto ran = BlockingProgram{.arguments = command, .timeLimit = kTimeForCommand}.run();
  if (ran) return {};
  const bool startsUnit = command.size() == 3 && command[1] == "restart";
  return fail(ran.error().fault, "{}{}", ran.error().message,
              startsUnit ? lastWordsOf(command[2]) : "");
}

Task<Result<json::Value>> fetchOwnNode(std::string name) {
  CO_TRY_ASSIGN(const kube::Kubeconfig kubeconfig,
                kube::Kubeconfig::load(agent::NodeFiles(kDataDir).kubeletKubeconfig()));
  CO_TRY_ASSIGN(http::Endpoint endpoint, kubeconfig.endpoint());
  Network network;
  kube::Api api(network, std::move(endpoint));
  co_return co_await withTimeout(10s, "asking", api.get("/api/v1/nodes/" + name));
}

class Executor {
 public:
  Executor(const Waiting& waiting, const std::function<void(std::string_view)>& say)
      : waiting_(waiting), say_(say) {}

  Result<> make(const Change& change) {
    using enum Change::Kind;
    std::error_code problem;
    switch (change.kind) {
      case MakeFolder: return makeOpenFolder(change.path);
      case Write: return writeKeepingMode(change.path, change.text);
      case WriteSecret: return writeFile(change.path, change.text);
      case Remove: std::filesystem::remove(change.path, problem); return outcomeOf(problem);
      case RemoveIfEmpty: ::rmdir(change.path.c_str()); return {};
      case RemoveTree: std::filesystem::remove_all(change.path, problem); return outcomeOf(problem);
      case Run: return runCommand(change.command);
      case TryToRun: return reported(runCommand(change.command));
      case RemovePods: return reported(removePods(change.path));
      case RemovePodNetwork: return podnet::undoSetUp(change.path);
      case AwaitTunnel: return waitFor([] { return progressOfAgent(surveyUnit(kAgentUnit)); });
      case AwaitReady: return waitFor([this] { return observeNode(); });
    }
    return {};
  }

 private:
  // For what would fail again at every try, and must not hold the rest up for ever.
  [[nodiscard]] Result<> reported(const Result<>& outcome) const {
    if (!outcome) say_("  that failed, so see to it yourself: " + outcome.error().message);
    return {};
  }

  Result<> waitFor(const std::function<Progress()>& observe) {
    if (!deadline_) deadline_ = Clock::now() + waiting_.limit;
    for (std::string said;; std::this_thread::sleep_for(kPollInterval)) {
      const Progress progress = observe();
      if (std::exchange(said, progress.text) != progress.text) say_("  " + progress.text);
      if (progress.isDone) return {};
      if (Clock::now() < *deadline_) continue;
      return fail(Fault::Timeout, "gave up after {}, though the units go on trying: {}{}",
                  formatDuration(waiting_.limit), progress.text, lastWordsOf(progress.unit));
    }
  }

  // A Node stays Ready for a while after its kubelet has failed, and never tells of kube-proxy.
  Progress observeNode() {
    std::string processes;
    for (const std::string name : {kKubeletUnit, kKubeProxyUnit}) {
      if (name == kKubeProxyUnit && !waiting_.request.runsKubeProxy) continue;
      const Unit unit = surveyUnit(name);
      if (!unit.isActive) return {false, name + " is not running", name};
      processes += unit.process + " ";
    }
    if (std::exchange(processes_, processes) != processes) steadySince_ = Clock::now();
    Progress progress =
        progressOfNode(Loop().run(fetchOwnNode(waiting_.request.node)), waiting_.cluster);
    if (!progress.isDone || Clock::now() - steadySince_ >= kTimeToProveSteady) return progress;
    return {false, "seeing that the units keep running", kKubeletUnit};
  }

  const Waiting& waiting_;
  const std::function<void(std::string_view)>& say_;
  std::optional<Clock::time_point> deadline_;
  std::string processes_;
  Clock::time_point steadySince_;
};

}  // namespace

Result<> carryOut(const Plan& plan, const Waiting& waiting,
                  const std::function<void(std::string_view)>& say) {
  Executor executor(waiting, say);
  for (const Change& change : plan.changes) {
    say(change.summary());
    const Result<> made = executor.make(change);
    if (!made && made.error().fault == Fault::Timeout) return made;
    if (!made) return made.error().within("cannot {}", change.summary());
  }
  return {};
}

}  // namespace postern::setup
