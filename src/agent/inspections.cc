#include "agent/inspections.h"

#include "agent/node_files.h"
#include "async/concurrency.h"
#include "base/log.h"
#include "base/scope_exit.h"
#include "net/subprocess.h"

namespace postern::agent {
namespace {

// One for the node's own approval, and one for another's that changes this firewall's peers.
constexpr int kMostInspections = 2;

}  // namespace

class Inspections::Run final : public Stream {
 public:
  Run(Inspections& owner, std::unique_ptr<Stream> program)
      : owner_(owner), program_(std::move(program)) {
    ++owner_.running_;
    timing_.spawn(killInTime());
  }
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run() override {
    if (program_) --owner_.running_;
  }

  Task<Result<Bytes>> read() override {
    auto bytes =
        co_await inTime<Result<Bytes>>([this] { return program_->read(); }, fail(overdue()));
    // The server sees only a cut.
    if (!bytes) log::warning("host checks: {}", bytes.error().message);
    co_return bytes;
  }
  Task<Result<>> write(Bytes bytes) override {
    auto call = [this, held = std::move(bytes)]() mutable {
      return program_->write(std::move(held));
    };
    return inTime<Result<>>(std::move(call), fail(overdue()));
  }
  Task<Result<>> closeWrite() override {
    return inTime<Result<>>([this] { return program_->closeWrite(); }, fail(overdue()));
  }
  Task<Error> untilUnwritable() override {
    return inTime<Error>([this] { return program_->untilUnwritable(); }, overdue());
  }

 private:
  [[nodiscard]] Error overdue() const {
    return {Fault::Timeout, "they did not end within " + formatDuration(owner_.longest_)};
  }

  template <typename T, typename Call>
  Task<T> inTime(Call call, T otherwise) {
    if (!program_) co_return otherwise;
    calls_.enter();
    const ScopeExit leave([this] { calls_.leave(); });
    auto late = then<T>(timeIsUp_.wait(), std::move(otherwise));
    co_return co_await race(std::move(late), call());
  }

  Task<> killInTime() {
    co_await sleepFor(owner_.longest_);
    timeIsUp_.open();
    co_await calls_.untilNone();
    program_.reset();
    --owner_.running_;
  }

  Inspections& owner_;
  std::unique_ptr<Stream> program_;  // Null once its time is up.
  Latch timeIsUp_;
  WaitGroup calls_;
  TaskSet timing_;
};

tunnel::DialResult Inspections::start(const Config& config) {
  const std::string kubeconfig =
      config.kubeconfig.empty() ? NodeFiles(config.dataDir).kubeletKubeconfig() : config.kubeconfig;
  std::vector<std::string> command{"/proc/self/exe", "node", "inspect",
                                   "--kubelet-kubeconfig=" + kubeconfig};
  if (!config.runsPrivilegedChecks) command.emplace_back("--unprivileged");
  if (!blackHole_.empty()) command.push_back("--black-hole=" + blackHole_);
  TRY_ASSIGN(auto run, start(std::move(command)));
  log::info("running host checks for the server, {}",
            config.runsPrivilegedChecks ? "with privilege" : "without privilege");
  return run;
}

tunnel::DialResult Inspections::start(std::vector<std::string> command) {
  if (running_ == kMostInspections) {
    return fail(Fault::Busy, "its agent is already running {} sets of host checks; try again",
                kMostInspections);
  }
  TRY_ASSIGN(auto program, startProgram(std::move(command)));
  return std::make_unique<Run>(*this, std::move(program));
}

}  // namespace postern::agent
