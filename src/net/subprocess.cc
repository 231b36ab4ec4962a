#include "net/subprocess.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <csignal>
#include <thread>

#include "async/concurrency.h"
#include "base/file.h"
#include "base/text.h"
#include "net/socket.h"

namespace postern {
namespace {

constexpr size_t kOutputKept = 512;
// A killed process is gone at once, unless it is stuck in the kernel.
constexpr Duration kTimeToDie = 1s;
constexpr int kMostStuckPrograms = 8;
std::atomic<int> stuckPrograms = 0;

// What a program's standard stream is joined to this loop by.
struct Channel {
  static Result<Channel> open() {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      return fail(Fault::Internal, "cannot run a program: {}", describeErrno(errno));
    }
    ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
    return Channel{std::make_unique<Socket>(Descriptor(ends[0]), Socket::Kind::Unix),
                   Descriptor(ends[1])};
  }

  std::unique_ptr<Socket> ours;
  Descriptor theirs;
};

// `streams` are its standard input, output and error; -1 is /dev/null.
Result<pid_t> spawnProgram(std::vector<std::string>& arguments, std::array<int, 3> streams,
                           char* const* variables, ProcessGroup group) {
  if (stuckPrograms >= kMostStuckPrograms) {
    return fail(Fault::Busy,
                "cannot run {}: earlier programs are stuck in the kernel, as on a hung mount",
                arguments[0]);
  }
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (int number = 0; const int stream : streams) {
    if (stream < 0) posix_spawn_file_actions_addopen(&files, number, "/dev/null", O_RDONLY, 0);
    if (stream >= 0) posix_spawn_file_actions_adddup2(&files, stream, number);
    ++number;
  }
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

  // It must not inherit the signals that this process ignores.
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, group == ProcessGroup::Own
                                            ? POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP
                                            : POSIX_SPAWN_SETSIGDEF);

  std::vector<char*> words(arguments.size() + 1);
  for (size_t i = 0; i < arguments.size(); ++i) words[i] = arguments[i].data();
  pid_t child = 0;
  const int code = ::posix_spawnp(&child, words[0], &files, &attributes, words.data(), variables);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (code == 0) return child;
  return fail(Fault::Internal, "cannot run {}: {}", arguments[0], describeErrno(code));
}

// A running program, which is killed with this. `complaints` is where it says what went wrong.
class Child {
 public:
  Child(std::string name, pid_t id, std::unique_ptr<Socket> complaints)
      : name_(std::move(name)), id_(id), complaints_(std::move(complaints)) {
    reading_.spawn(keepLastWords());
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  ~Child() {
    if (status_) return;
    const bool isStuck = readFile(fmt::format("/proc/{}/stat", id_)).value_or("").contains(") D ");
    ::kill(-id_, SIGKILL);
    ::kill(id_, SIGKILL);  // It may not lead a group.
    for (const auto limit = Clock::now() + kTimeToDie; !isStuck && Clock::now() < limit;) {
      if (hasEnded()) return;
      std::this_thread::sleep_for(200us);
    }
    ++stuckPrograms;
    std::thread([id = id_] {
      ::waitpid(id, nullptr, 0);
      --stuckPrograms;
    }).detach();
  }

  Task<Result<>> untilEnded() {
    for (Duration pause = 1ms; !hasEnded(); pause = std::min<Duration>(2 * pause, 20ms)) {
      co_await sleepFor(pause);
    }
    const int status = status_.value();
    if (status == 0) co_return {};

    // A child of its own may hold the output open.
    co_await race(reading_.untilEmpty(), sleepFor(100ms));
    co_return fail(Fault::Internal, "{} ended with {} {}{}{}", name_,
                   WIFEXITED(status) ? "status" : "signal",
                   WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status),
                   said_.empty() ? "" : ": ", printable(trim(said_)));
  }

 private:
  bool hasEnded() {
    if (int status = 0; !status_ && ::waitpid(id_, &status, WNOHANG) != 0) status_ = status;
    return status_.has_value();
  }

  Task<> keepLastWords() {
    for (auto bytes = co_await complaints_->read(); bytes && !bytes->empty();
         bytes = co_await complaints_->read()) {
      said_ += bytes->view();
      if (said_.size() > kOutputKept) said_.erase(0, said_.size() - kOutputKept);
    }
  }

  std::string name_;
  pid_t id_;
  std::optional<int> status_;
  std::unique_ptr<Socket> complaints_;
  std::string said_;
  TaskSet reading_;
};

class ProgramStream final : public Stream {
 public:
  ProgramStream(std::string name, pid_t id, Channel input, Channel output, Channel errors)
      : input_(std::move(input.ours)),
        output_(std::move(output.ours)),
        child_(std::move(name), id, std::move(errors.ours)) {}

  Task<Result<Bytes>> read() override {
    CO_TRY_ASSIGN(Bytes bytes, co_await output_->read());
    if (bytes.empty()) CO_TRY(co_await child_.untilEnded());
    co_return bytes;
  }

  Task<Result<>> write(Bytes bytes) override {
    const Result<> written = co_await input_->write(std::move(bytes));
    if (written) co_return {};
    // It has most likely ended, and said why.
    CO_TRY(co_await race(child_.untilEnded(), then<Result<>>(sleepFor(kTimeToDie), {})));
    co_return written;
  }

  Task<Result<>> closeWrite() override { return input_->closeWrite(); }
  Task<Error> untilUnwritable() override { return input_->untilUnwritable(); }

 private:
  std::unique_ptr<Socket> input_;
  std::unique_ptr<Socket> output_;
  Child child_;
};

}  // namespace

Task<Result<>> runProgram(std::vector<std::string> arguments) {
  CO_TRY_ASSIGN(Channel output, Channel::open());
  const std::array streams{-1, output.theirs.get(), output.theirs.get()};
  CO_TRY_ASSIGN(const pid_t id, spawnProgram(arguments, streams, environ, ProcessGroup::Own));
  output.theirs = Descriptor();
  Child child(arguments[0], id, std::move(output.ours));
  co_return co_await child.untilEnded();
}

Result<std::unique_ptr<Stream>> startProgram(std::vector<std::string> arguments,
                                             ProcessGroup group) {
  // They are this process's settings, and one may be a token.
  std::vector<char*> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("POSTERN_")) variables.push_back(*variable);
  }
  variables.push_back(nullptr);

  TRY_ASSIGN(Channel input, Channel::open());
  TRY_ASSIGN(Channel output, Channel::open());
  TRY_ASSIGN(Channel errors, Channel::open());
  const std::array streams{input.theirs.get(), output.theirs.get(), errors.theirs.get()};
  TRY_ASSIGN(const pid_t id, spawnProgram(arguments, streams, variables.data(), group));
  return std::make_unique<ProgramStream>(arguments[0], id, std::move(input), std::move(output),
                                         std::move(errors));
}

}  // namespace postern
